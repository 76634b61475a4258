/* Calls ticks.mlir, and counts this process's threads. */
#include <dirent.h>

#include "check.h"
#include "ticks.h"

/* The counters move together, so a difference means that a call wrote only some of them. */
static inline float tick(ticks_model *model) {
    float ends[2];
    int64_t room[] = {2};
    DLTensor output = TENSOR(ends, FLOAT32, 1, room);
    CHECK(ticks_run(model, NULL, &output) == OPSMITH_OK && ends[0] == ends[1]);
    return ends[0];
}

static inline int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int threads = 0;
    for (struct dirent *task; (task = readdir(tasks));) threads += task->d_name[0] != '.';
    closedir(tasks);
    return threads;
}
