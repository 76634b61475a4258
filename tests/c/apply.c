/* Runs `model` on ROWS by DEPTH floats from the file `x`, and writes its ROWS by COLUMNS to `y`. */
#include "check.h"
#include "model.h"

int main(void) {
    static float x[ROWS * DEPTH], y[ROWS * COLUMNS];
    int64_t shapes[2][2] = {{ROWS, DEPTH}, {ROWS, COLUMNS}};
    DLTensor input = TENSOR(x, FLOAT32, 2, shapes[0]), output = TENSOR(y, FLOAT32, 2, shapes[1]);
    model_model *model;
    read_file("x", x, sizeof x);
    CHECK(model_create(NULL, &model) == OPSMITH_OK);
    CHECK(model_run(model, &input, &output) == OPSMITH_OK);
    model_destroy(model);
    FILE *file = fopen("y", "wb");
    CHECK(file && fwrite(y, sizeof y, 1, file) == 1 && fclose(file) == 0);
}
