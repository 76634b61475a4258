/* --abi memref: passes each field of the descriptor as an argument, and gets a descriptor back. */
#include <stdlib.h>

#include "common.h"
#include "libsample.h"

static int print_and_free(opsmith_memref_float32_2d result) {
    if (!result.allocated) {
        fprintf(stderr, "%s\n", sample_model_last_error());
        return 1;
    }
    print_matrix(result.aligned + result.offset, result.sizes, result.strides);
    free(result.allocated);
    return 0;
}

int main(void) {
    float x[12];
    fill(x, 12);
    /* A 3x4 matrix by rows, and then the same memory by columns. */
    return print_and_free(sample_model(x, x, 0, 3, 4, 4, 1)) ||
           print_and_free(sample_model(x, x, 0, 3, 4, 1, 3));
}
