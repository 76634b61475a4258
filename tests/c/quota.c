/* Prints how many threads a model uses on eight cores. Linked with --wrap, so that the files that
 * describe its cgroup are those under the folder that the argument names. */
#define _DEFAULT_SOURCE
#include "tasks.h"

static const char *root;

FILE *__real_fopen(const char *, const char *);
FILE *__wrap_fopen(const char *path, const char *mode) {
    char moved[8192];
    snprintf(moved, sizeof moved, "%s%s", root, path);
    return __real_fopen(moved, mode);
}

int __wrap_sched_getaffinity(int process, size_t bytes, unsigned char *mask) {
    memset(mask, process, bytes);
    mask[0] = 0xff;
    return 0;
}

int main(int count, char **arguments) {
    ticks_model *model;
    root = arguments[count - 1];
    CHECK(ticks_create(NULL, &model) == OPSMITH_OK && tick(model) == 1);
    printf("%d", count_threads());
    return 0;
}
