/* What the C tests share. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

#define FLOAT32 ((DLDataType){kDLFloat, 32, 1})
#define INT64 ((DLDataType){kDLInt, 64, 1})
#define TENSOR(data, dtype, rank, shape) ((DLTensor){data, {kDLCPU, 0}, rank, dtype, shape, NULL, 0})

static inline void read_file(const char *path, void *data, size_t bytes) {
    FILE *file = fopen(path, "rb");
    CHECK(file && fread(data, bytes, 1, file) == 1);
    fclose(file);
}

static inline int is_near(const float *found, const float *expected, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - expected[i]) <= 1e-6f + 1e-5f * fabsf(expected[i]))) return 0;
    return 1;
}
