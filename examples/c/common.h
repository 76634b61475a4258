/* Input and output for the examples. */
#include <stdint.h>
#include <stdio.h>

/* Fills `data` with a fixed pattern in -1..1. */
static void fill(float *data, int count) {
    for (int i = 0; i < count; i++) data[i] = (float)(i * 37 % 64) / 32 - 1;
}

static void print_matrix(const float *data, const int64_t sizes[2], const int64_t strides[2]) {
    for (int64_t row = 0; row < sizes[0]; row++)
        for (int64_t column = 0; column < sizes[1]; column++)
            printf("%.6f%c", data[row * strides[0] + column * strides[1]],
                   column + 1 < sizes[1] ? ' ' : '\n');
}
