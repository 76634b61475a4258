/* The default API: create a model, run it on DLPack tensors, and destroy it. */
#include "common.h"
#include "libclassify.h"

int main(void) {
    float pixels[3 * 12 * 12], scores[3 * 5];
    fill(pixels, 3 * 12 * 12);
    int64_t input_shape[] = {3, 1, 12, 12}, output_shape[] = {3, 5}, output_strides[] = {5, 1};
    DLDevice cpu = {kDLCPU, 0};
    DLDataType float32 = {kDLFloat, 32, 1};
    DLTensor input = {pixels, cpu, 4, float32, input_shape, NULL, 0};
    DLTensor output = {scores, cpu, 2, float32, output_shape, output_strides, 0};

    classify_model *model;
    opsmith_status status = classify_create(NULL, &model);
    if (status == OPSMITH_OK) status = classify_run(model, &input, &output);
    classify_destroy(model);
    if (status != OPSMITH_OK) {
        fprintf(stderr, "%s\n", classify_last_error());
        return 1;
    }
    print_matrix(scores, output_shape, output_strides);
    return 0;
}
