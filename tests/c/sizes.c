/* Calls a model of two vectors, with the lengths that the arguments give, and prints why it fails.
 * The first is 1, 0, 1, 0 and so on. The result has room for one number. */
#include "check.h"
#include "model.h"

int main(int count, char **arguments) {
    CHECK(count == 3);
    float data[64], result;
    for (int i = 0; i < 64; i++) data[i] = (float)(1 - i % 2);
    int64_t first[] = {atoi(arguments[1])}, second[] = {atoi(arguments[2])}, room[] = {1};
    DLTensor inputs[] = {TENSOR(data, FLOAT32, 1, first), TENSOR(data, FLOAT32, 1, second)};
    DLTensor output = TENSOR(&result, FLOAT32, 1, room);
    model_model *model;
    CHECK(model_create(NULL, &model) == OPSMITH_OK && model_run(model, inputs, &output) != OPSMITH_OK);
    printf("%s", model_last_error());
    model_destroy(model);
    return 0;
}
