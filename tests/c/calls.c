/* The rules of a call, on two models in one program: examples/small_cnn and counter.mlir. */
#include "check.h"
#include "cnn.h"
#include "counter.h"

static float images[2 * 144], expected[2 * 5];

static void refuse(cnn_model *model, DLTensor input, DLTensor output, opsmith_status status,
                   const char *cause) {
    DLTensor before = output;
    CHECK(cnn_run(model, &input, &output) == status);
    if (!strstr(cnn_last_error(), cause)) puts(cnn_last_error()), CHECK(!"the cause");
    CHECK(output.data == before.data && output.ndim == before.ndim);
}

static void bad_calls(cnn_model *model) {
    float scores[10];
    int64_t shape[] = {2, 1, 12, 12}, wrong[] = {2, 1, 6, 24}, negative[] = {-2, 1, 12, 12};
    int64_t room[] = {2, 5}, small[] = {1, 5}, columns[] = {1, 2};
    DLTensor input = TENSOR(images, FLOAT32, 4, shape), output = TENSOR(scores, FLOAT32, 2, room);
    DLTensor on_gpu = input, by_columns = output;
    on_gpu.device.device_type = (DLDeviceType)2;
    by_columns.strides = columns;
    const opsmith_status invalid = OPSMITH_INVALID_ARGUMENT;
    refuse(model, TENSOR(images, FLOAT32, 4, wrong), output, invalid, "`images`: dimension 2 must be 12");
    refuse(model, TENSOR(images, INT64, 4, shape), output, invalid, "must be float32");
    refuse(model, TENSOR(images, FLOAT32, 3, shape), output, invalid, "must have rank 4");
    refuse(model, TENSOR(images, FLOAT32, 4, negative), output, invalid, "valid sizes");
    refuse(model, TENSOR(images, FLOAT32, 4, NULL), output, invalid, "valid sizes");
    refuse(model, TENSOR(NULL, FLOAT32, 4, shape), output, invalid, "data unless it is empty");
    refuse(model, on_gpu, output, invalid, "CPU memory");
    refuse(model, input, TENSOR(NULL, FLOAT32, 2, NULL), invalid, "output 0: must have room");
    refuse(model, input, TENSOR(scores, INT64, 2, room), invalid, "float32 data of rank 2");
    refuse(model, input, by_columns, invalid, "dense");
    refuse(model, input, TENSOR(images + 278, FLOAT32, 2, room), invalid, "overlap");
    refuse(model, input, TENSOR(scores, FLOAT32, 2, small), OPSMITH_OUTPUT_TOO_SMALL, "output 0");
    CHECK(small[0] == 1);
    refuse(NULL, input, output, invalid, "the model is NULL");
    CHECK(cnn_run(model, NULL, &output) == invalid && cnn_run(model, &input, NULL) == invalid);
}

static void layouts(cnn_model *model) {
    /* The model allocates the output. */
    int64_t shape[] = {2, 1, 12, 12}, sizes[2], strides[2];
    DLTensor input = TENSOR(images, FLOAT32, 4, shape), output = {.shape = sizes, .strides = strides};
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OK);
    CHECK(output.ndim == 2 && output.dtype.bits == 32 && sizes[0] == 2 && sizes[1] == 5);
    CHECK(strides[0] == 5 && strides[1] == 1 && is_near(output.data, expected, 10));

    /* The batch backwards, into the same memory. */
    int64_t backwards[] = {-144, 0, 12, 1};
    float *scores = output.data;
    input.strides = backwards;
    input.byte_offset = 144 * sizeof(float);
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OK && output.data == scores);
    CHECK(is_near(scores, expected + 5, 5) && is_near(scores + 5, expected, 5));
    free(scores);

    /* A misaligned input, and more room than the result needs. */
    char *shifted = malloc(1 + sizeof images);
    float spacious[20];
    int64_t room[] = {4, 5};
    memcpy(shifted + 1, images, sizeof images);
    input = TENSOR(shifted + 1, FLOAT32, 4, shape);
    output = TENSOR(spacious, FLOAT32, 2, room);
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OK);
    CHECK(room[0] == 2 && is_near(spacious, expected, 10));
    free(shifted);
}

static void writes(void) {
    counter_model *models[2];
    for (int i = 0; i < 2; i++) CHECK(counter_create(NULL, &models[i]) == OPSMITH_OK);
    /* x is [[1, 3], [4, 6]]: the outer columns of a 2x3 matrix. */
    float x[] = {1, 2, 3, 4, 5, 6}, row[2], total[2];
    int64_t index = 1, x_shape[] = {2, 2}, x_strides[] = {3, 2}, one[] = {1}, a[] = {1, 2}, b[] = {1, 2};
    DLTensor inputs[] = {TENSOR(x, FLOAT32, 2, x_shape), TENSOR(&index, INT64, 1, one)};
    DLTensor outputs[] = {TENSOR(row, FLOAT32, 2, a), TENSOR(total, FLOAT32, 2, b)};
    inputs[0].strides = x_strides;
    CHECK(counter_run(models[0], inputs, outputs) == OPSMITH_OK);
    CHECK(is_near(x, (float[]){2, 2, 6, 8, 5, 12}, 6) && is_near(total, (float[]){104, 206}, 2));

    /* No kind of failure changes the input or the state. */
    index = 2;
    CHECK(counter_run(models[0], inputs, outputs) == OPSMITH_CHECK_FAILED);
    CHECK(strstr(counter_last_error(), "index_select"));
    index = 0, b[1] = 1;
    CHECK(counter_run(models[0], inputs, outputs) == OPSMITH_OUTPUT_TOO_SMALL);
    b[1] = 2, x_strides[0] = 0, x_strides[1] = 1;
    CHECK(counter_run(models[0], inputs, outputs) == OPSMITH_INVALID_ARGUMENT);
    CHECK(strstr(counter_last_error(), "x */ \\\"\\\\\\n?\?/ \xe5\x9b\xbe"));
    x_strides[0] = 3, x_strides[1] = 2;
    CHECK(counter_run(models[0], inputs, outputs) == OPSMITH_OK);
    CHECK(is_near(row, (float[]){2, 6}, 2) && is_near(total, (float[]){106, 212}, 2));

    /* Each model has its own state. */
    CHECK(counter_run(models[1], inputs, outputs) == OPSMITH_OK);
    CHECK(is_near(total, (float[]){104, 212}, 2));
    for (int i = 0; i < 2; i++) counter_destroy(models[i]);
}

int main(void) {
    read_file("images", images, sizeof images);
    read_file("expected", expected, sizeof expected);
    cnn_model *model;
    CHECK(cnn_create(&(opsmith_options){.threads = -1}, &model) == OPSMITH_INVALID_ARGUMENT && !model);
    CHECK(cnn_create(NULL, NULL) == OPSMITH_INVALID_ARGUMENT);
    CHECK(cnn_create(&(opsmith_options){.threads = 2}, &model) == OPSMITH_OK);
    bad_calls(model);
    layouts(model);
    writes();
    cnn_destroy(model);
    cnn_destroy(NULL);
    return 0;
}
