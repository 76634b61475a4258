#include <stdlib.h>

#include "engine.h"
#include "libmodel.h"

static forward_model *model;
static int64_t output_shape[MAX_RANK];
/* The first call allocates the output, and the others reuse it. */
static DLTensor input, output = {.shape = output_shape};

static void check(opsmith_status status) {
    if (status != OPSMITH_OK) fprintf(stderr, "%s\n", forward_last_error()), exit(1);
}

/* `path` is the weights file, or empty. */
void load(const char *path, int threads, float *data, int64_t *shape, int rank) {
    opsmith_options options = {.threads = threads, .weights = *path ? path : NULL};
    check(forward_create(&options, &model));
    input = (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
}

void run(void) { check(forward_run(model, &input, &output)); }

void write_output(FILE *file) {
    size_t elements = 1;
    for (int axis = 0; axis < output.ndim; axis++) elements *= output_shape[axis];
    fwrite(output.data, sizeof(float), elements, file);
}
