/* --abi memref: passes pointers to whole descriptors, the result's first. */
#include <stdlib.h>

#include "common.h"
#include "libmnist.h"

int main(void) {
    float pixels[28 * 28];
    fill(pixels, 28 * 28);
    opsmith_memref_float32_3d digit = {pixels, pixels, 0, {1, 28, 28}, {28 * 28, 28, 1}};
    opsmith_memref_float32_2d scores;
    _mlir_ciface_mnist(&scores, &digit);
    if (!scores.allocated) {
        fprintf(stderr, "%s\n", mnist_last_error());
        return 1;
    }
    print_matrix(scores.aligned + scores.offset, scores.sizes, scores.strides);
    free(scores.allocated);
    return 0;
}
