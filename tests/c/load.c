/* Loads examples/small_cnn with the weights file that the argument names, and prints the verdict.
 * With a second argument, it empties that file before it runs the model. */
#include "check.h"
#include "cnn.h"

int main(int count, char **arguments) {
    cnn_model *model;
    opsmith_options options = {.weights = count > 1 ? arguments[1] : NULL};
    opsmith_status status = cnn_create(&options, &model);
    if (status != OPSMITH_OK) {
        CHECK(!model);
        printf("%d %s\n", status, cnn_last_error());
        return 0;
    }
    if (count > 2) CHECK(fclose(fopen(arguments[2], "w")) == 0);
    float images[2 * 144], expected[10], scores[10];
    int64_t shape[] = {2, 1, 12, 12}, room[] = {2, 5};
    read_file("images", images, sizeof images);
    read_file("expected", expected, sizeof expected);
    DLTensor input = TENSOR(images, FLOAT32, 4, shape), output = TENSOR(scores, FLOAT32, 2, room);
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OK && is_near(scores, expected, 10));
    cnn_destroy(model);
    puts("matches");
    return 0;
}
