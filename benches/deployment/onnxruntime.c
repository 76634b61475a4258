#include <onnxruntime_c_api.h>
#include <stdlib.h>

#include "engine.h"

static const OrtApi *api;
static OrtSession *session;
static OrtValue *input, *output;
static char *input_name, *output_name;

static void check(OrtStatus *status) {
    if (status) fprintf(stderr, "%s\n", api->GetErrorMessage(status)), exit(1);
}

void load(const char *path, int threads, float *data, int64_t *shape, int rank) {
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtAllocator *allocator;
    OrtMemoryInfo *memory;
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < rank; axis++) bytes *= shape[axis];
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "compare", &environment));
    check(api->DisableTelemetryEvents(environment));
    check(api->CreateSessionOptions(&options));
    check(api->SetIntraOpNumThreads(options, threads));
    check(api->CreateSession(environment, path, options, &session));
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    check(api->SessionGetInputName(session, 0, allocator, &input_name));
    check(api->SessionGetOutputName(session, 0, allocator, &output_name));
    check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(api->CreateTensorWithDataAsOrtValue(memory, data, bytes, shape, rank,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
}

void run(void) {
    check(api->Run(session, NULL, (const char *const *)&input_name, (const OrtValue *const *)&input,
                   1, (const char *const *)&output_name, 1, &output));
}

void write_output(FILE *file) {
    OrtTensorTypeAndShapeInfo *type;
    size_t elements;
    void *data;
    check(api->GetTensorTypeAndShape(output, &type));
    check(api->GetTensorShapeElementCount(type, &elements));
    check(api->GetTensorMutableData(output, &data));
    fwrite(data, sizeof(float), elements, file);
}
