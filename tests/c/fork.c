/* Forks while the workers sleep, and then again and again while another thread makes calls. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared_ticks.h"
#include "tasks.h"

static const opsmith_options three = {.threads = 3};
static atomic_int is_over;

static void tick_shared(void) {
    opsmith_memref_float32_1d ends = shared_ticks();
    CHECK(ends.aligned && ends.aligned[0] == ends.aligned[1]);
    free(ends.allocated);
}

static void *keep_calling(void *model) {
    while (!is_over) {
        if (model) tick(model);
        else tick_shared();
    }
    return NULL;
}

static void use(ticks_model *model) {
    float first = tick(model);
    CHECK(tick(model) == first + 1 && count_threads() == 3);
    ticks_destroy(model);
    CHECK(ticks_create(&three, &model) == OPSMITH_OK && tick(model) == 1);
    ticks_destroy(model);
    tick_shared();
}

static void in_child(void work(ticks_model *), ticks_model *model) {
    int status;
    if (fork() == 0) {
        alarm(120);
        work(model);
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static void in_grandchild(ticks_model *model) {
    tick(model);
    in_child(use, model);
}

int main(void) {
    ticks_model *model;
    CHECK(ticks_create(&three, &model) == OPSMITH_OK && tick(model) == 1);
    tick_shared();
    usleep(100000);
    in_child(ticks_destroy, model);
    in_child(use, model);
    in_child(in_grandchild, model);
    CHECK(tick(model) == 2);

    pthread_t callers[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&callers[i], NULL, keep_calling, i ? model : NULL) == 0);
    for (int round = 0; round < 40; round++) in_child(round % 8 ? use : ticks_destroy, model);
    is_over = 1;
    for (int i = 0; i < 2; i++) pthread_join(callers[i], NULL);
    ticks_destroy(model);
    return 0;
}
