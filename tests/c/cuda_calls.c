/* Libraries for CUDA on the stand-in driver, which runs no kernel: what they ask of it, and when. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "cnn.h"
#include "history.h"
#include "poke.h"

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuDevicePrimaryCtxRelease_v2(int);
int cuCtxSetCurrent(void *), cuCtxGetCurrent(void **), cuMemAlloc_v2(char **, size_t), cuMemFree_v2(void *);
int stand_in_calls(const char *name);
extern void *stand_in_last_stream;

/* How often `call` calls the driver's function `name`. It must succeed. */
#define COUNT(name, call) (counted = stand_in_calls(name), CHECK((call) == OPSMITH_OK), stand_in_calls(name) - counted)
static int counted;

static DLTensor on_gpu(DLTensor tensor) {
    tensor.device.device_type = kDLCUDA;
    return tensor;
}

static void check_tensors_and_streams(char *memory) {
    static float images[1 << 12], scores[10];
    int64_t shape[] = {IMAGE_SHAPE}, result[] = {2, 5}, strides[] = {1, 1, 1, 1};
    DLTensor input = TENSOR(images, FLOAT32, 4, shape), output = TENSOR(scores, FLOAT32, 2, result);
    DLTensor there = on_gpu(TENSOR(memory, FLOAT32, 4, shape)), room = on_gpu(TENSOR(memory + 32768, FLOAT32, 2, result));
    void *stream = &counted, *other = &stream;
    cnn_model *model;
    CHECK(cnn_create(NULL, &model) == OPSMITH_OK);
    cnn_session *session = cnn_default_session(model);

    /* The second call makes a graph, and later ones only start it. */
    CHECK(COUNT("cuLaunchKernel", cnn_run(model, &input, &output)) > 0);
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OK && cnn_run(model, &input, &output) == OPSMITH_OK);
    CHECK(COUNT("cuGraphLaunch", cnn_run(model, &input, &output)) == 1);
    CHECK(COUNT("cuLaunchKernel", cnn_run(model, &input, &output)) == 0);
    CHECK(COUNT("cuMemAlloc_v2", cnn_run(model, &input, &output)) == 0);
    CHECK(COUNT("cuGraphExecKernelNodeSetParams", cnn_run(model, &input, &output)) == 0);
    CHECK(COUNT("cuStreamSynchronize", cnn_session_run_on(session, 0, stream, &input, &output)) == 1);

    /* Tensors on the device are used where they lie, and nothing waits until the stream changes. */
    CHECK(COUNT("cuGraphExecKernelNodeSetParams", cnn_session_run_on(session, 0, stream, &there, &room)) == 2);
    CHECK(COUNT("cuMemcpyAsync", cnn_session_run_on(session, 0, stream, &there, &room)) == 0);
    CHECK(COUNT("cuStreamSynchronize", cnn_session_run_on(session, 0, stream, &there, &room)) == 0);
    CHECK(stand_in_last_stream == stream);
    CHECK(COUNT("cuCtxSynchronize", cnn_session_run_on(session, 0, other, &there, &room)) == 1);
    CHECK(COUNT("cuStreamSynchronize", cnn_run(model, &there, &room)) == 1);
    there.byte_offset = room.byte_offset = 4;
    CHECK(COUNT("cuMemcpyAsync", cnn_run(model, &there, &room)) == 2);

    DLTensor made = on_gpu(TENSOR(NULL, FLOAT32, 2, result));
    CHECK(cnn_run(model, &there, &made) == OPSMITH_OK && made.device.device_type == kDLCUDA);
    cuMemFree_v2(made.data);

    DLTensor strided = there, elsewhere = there, misplaced = on_gpu(TENSOR(NULL, FLOAT32, 2, result));
    strided.strides = strides;
    elsewhere.device.device_id = misplaced.device.device_id = 1;
    CHECK(cnn_run(model, &strided, &output) == OPSMITH_INVALID_ARGUMENT && strstr(cnn_last_error(), "dense"));
    CHECK(cnn_run(model, &elsewhere, &output) == OPSMITH_INVALID_ARGUMENT && strstr(cnn_last_error(), "CUDA device"));
    CHECK(cnn_run(model, &input, &misplaced) == OPSMITH_INVALID_ARGUMENT && strstr(cnn_last_error(), "another"));
    result[0] = 1;
    CHECK(cnn_run(model, &input, &room) == OPSMITH_OUTPUT_TOO_SMALL);
    result[0] = 2;

    setenv("STAND_IN_FAIL", "cuGraphLaunch:4321", 1);
    CHECK(cnn_run(model, &input, &output) == OPSMITH_DEVICE_ERROR && strstr(cnn_last_error(), "status 4321"));
    setenv("STAND_IN_FAIL", "cuMemAlloc_v2:2", 1);
    cnn_session_release(session);
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OUT_OF_MEMORY && strstr(cnn_last_error(), "out of memory"));
    unsetenv("STAND_IN_FAIL");
    CHECK(cnn_run(model, &input, &output) == OPSMITH_OK);

    pid_t child = fork();
    if (child == 0) {
        int is_refused = cnn_run(model, &input, &output) == OPSMITH_DEVICE_ERROR && strstr(cnn_last_error(), "forked");
        cnn_destroy(model);
        _exit(!is_refused);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    cnn_destroy(model);
}

static void check_state_and_writes(char *memory) {
    float row[2] = {0}, found[2];
    int64_t indices[3] = {0}, pair[] = {1, 2}, one[] = {1}, three[] = {3}, table[] = {100, 2};
    DLTensor inputs[] = {TENSOR(row, FLOAT32, 2, pair), TENSOR(indices, INT64, 1, one)};
    DLTensor output = TENSOR(found, FLOAT32, 2, pair);
    history_model *model;
    history_session *session, *copy;
    CHECK(history_create(NULL, &model) == OPSMITH_OK && history_session_create(model, &session) == OPSMITH_OK);
    CHECK(history_session_run(session, 0, inputs, &output) == OPSMITH_OK);
    /* Two inputs, one status word for both checks, and one result. The state stays. */
    CHECK(COUNT("cuMemcpyAsync", history_session_run(session, 0, inputs, &output)) == 4);
    CHECK(COUNT("cuMemcpyAsync", history_session_copy(session, &copy)) == 2);
    history_session_reset(session);
    history_destroy(model);
    CHECK(history_session_run(copy, 0, inputs, &output) == OPSMITH_OK);
    history_session_destroy(session);
    history_session_destroy(copy);

    DLTensor written[] = {on_gpu(TENSOR(memory, FLOAT32, 2, table)), TENSOR(indices, INT64, 1, three), inputs[1]};
    poke_model *poker;
    CHECK(poke_create(NULL, &poker) == OPSMITH_OK);
    CHECK(COUNT("cuMemcpyAsync", poke_run(poker, written, &output)) == 5);
    poke_destroy(poker);
}

static void check_failures_to_start(void) {
    const char *failures[][2] = {
        {"cuInit:100", "no CUDA device"},
        {"cuDevicePrimaryCtxRetain:46", "status 46"},
        {"cuModuleLoadDataEx:218", "the stand-in's log"},
        {"cuModuleGetFunction:500", "cannot load the kernels"},
        {"cuMemcpyAsync:700", "cannot copy"},
    };
    for (int at = 0; at < 5; at++) {
        cnn_model *model;
        setenv("STAND_IN_FAIL", failures[at][0], 1);
        CHECK(cnn_create(NULL, &model) == OPSMITH_DEVICE_ERROR && !model && strstr(cnn_last_error(), failures[at][1]));
    }
    unsetenv("STAND_IN_FAIL");
}

int main(void) {
    void *context;
    char *memory;
    check_failures_to_start();
    cuCtxGetCurrent(&context);
    CHECK(!context);
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuMemAlloc_v2(&memory, 65536);
    check_tensors_and_streams(memory);
    check_state_and_writes(memory);
    cuMemFree_v2(memory);
    cuDevicePrimaryCtxRelease_v2(0);
}
