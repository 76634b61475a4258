/* Eight threads share examples/small_cnn. Linked with --wrap, to count what the model allocates. */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"
#include "cnn.h"

enum { CALLERS = 8, CALLS = 10000, LARGEST = 64 };

static float images[LARGEST * 144], expected[LARGEST * 5];
static atomic_long allocations, shared_kernels;

void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_aligned_alloc(size_t, size_t);
static void *counted(void *memory) {
    allocations++;
    return memory;
}

void *__wrap_malloc(size_t bytes) { return counted(__real_malloc(bytes)); }
void *__wrap_calloc(size_t count, size_t size) { return counted(__real_calloc(count, size)); }
void *__wrap_aligned_alloc(size_t to, size_t bytes) { return counted(__real_aligned_alloc(to, bytes)); }

/* Starts at image `first`, so that calls which overlap in time have different answers. */
static void call(cnn_model *model, int64_t first, int64_t batch) {
    float scores[LARGEST * 5];
    int64_t shape[] = {batch, 1, 12, 12}, room[] = {LARGEST, 5};
    DLTensor input = TENSOR(images + first * 144, FLOAT32, 4, shape);
    DLTensor output = TENSOR(scores, FLOAT32, 2, room);
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OK);
    CHECK(room[0] == batch && is_near(scores, expected + first * 5, batch * 5));
}

static void *caller(void *model) {
    for (int i = 0; i < CALLS; i++) call(model, i % 16 ? i % 2 : 0, i % 16 ? 2 : LARGEST);
    return NULL;
}

typedef struct { opsmith_task *task; void *arguments; int64_t begin, end; } Share;

static void *helper(void *address) {
    Share *share = address;
    share->task(share->arguments, share->begin, share->end, 1);
    return NULL;
}

static void in_halves(void *user, opsmith_task *task, void *arguments, int64_t count) {
    pthread_t thread;
    Share share = {task, arguments, count / 2, count};
    CHECK(user == &shared_kernels && pthread_create(&thread, NULL, helper, &share) == 0);
    task(arguments, 0, count / 2, 0);
    pthread_join(thread, NULL);
    shared_kernels++;
}

int main(void) {
    for (int i = 0; i < LARGEST; i += 2) {
        read_file("images", images + i * 144, 2 * 144 * sizeof(float));
        read_file("expected", expected + i * 5, 2 * 5 * sizeof(float));
    }
    cnn_model *model;
    opsmith_options options = {.parallel_for = in_halves, .user = &shared_kernels};
    CHECK(cnn_create(&options, &model) == OPSMITH_INVALID_ARGUMENT);
    options.threads = 2;
    CHECK(cnn_create(&options, &model) == OPSMITH_OK);
    call(model, 0, LARGEST);
    CHECK(shared_kernels > 0);
    cnn_destroy(model);

    /* A context allocates when it meets a larger batch than before, and never otherwise. */
    CHECK(cnn_create(&(opsmith_options){.threads = 3}, &model) == OPSMITH_OK);
    allocations = 0;
    call(model, 0, 2);
    call(model, 0, LARGEST);
    long for_one_context = allocations;
    for (int batch = 2; batch <= LARGEST; batch++) call(model, 0, batch);
    CHECK(for_one_context > 0 && allocations == for_one_context);

    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) CHECK(pthread_create(&threads[i], NULL, caller, model) == 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    printf("%ld allocations in %d calls\n", (long)allocations, CALLERS * CALLS);
    CHECK(allocations <= CALLERS * for_one_context);
    cnn_destroy(model);
    return 0;
}
