/* What main.c needs of opsmith.c or onnxruntime.c. A failure ends the program. */
#include <stdint.h>
#include <stdio.h>

enum { MAX_RANK = 16 };

void load(const char *path, int threads, float *data, int64_t *shape, int rank);
void run(void);
void write_output(FILE *file);
