/* --abi memref, with a dynamic batch: an offset and strides crop three 16x16 images to 12x12. */
#include <stdlib.h>

#include "common.h"
#include "libcnn.h"

int main(void) {
    float pixels[3 * 16 * 16];
    fill(pixels, 3 * 16 * 16);
    opsmith_memref_float32_4d crops = {pixels, pixels, 2 * 16 + 2, {3, 1, 12, 12}, {256, 256, 16, 1}};
    opsmith_memref_float32_2d scores;
    _mlir_ciface_cnn(&scores, &crops);
    if (!scores.allocated) {
        fprintf(stderr, "%s\n", cnn_last_error());
        return 1;
    }
    print_matrix(scores.aligned + scores.offset, scores.sizes, scores.strides);
    free(scores.allocated);
    return 0;
}
