/* A stand-in for NVIDIA's driver library. It runs no kernel, but ends the program at any call that
 * the real one could refuse, and at any launch that does not suit its PTX entry.
 *
 * STAND_IN_FAIL=NAME:STATUS makes one function fail. `stand_in_calls` counts the calls of one. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "stand-in driver: %s: %s\n", __func__, #condition), abort()))
#define MOST 4096

typedef struct {
    char name[32], is_pointer[512];
    unsigned parameters, threads, shared_limit;
    int has_shared;
} Kernel;

typedef struct {
    Kernel *kernels;
    int count;
} Module;

/* CUDA_KERNEL_NODE_PARAMS_v1. */
typedef struct {
    Kernel *kernel;
    unsigned grid[3], block[3], shared;
    void **arguments, **extra;
} Launch;

typedef struct Node {
    Launch launch;
    uint64_t words[512];
    struct Node *before;
} Node;

typedef struct {
    Node *last;
} Graph;

/* The host cannot touch `address`, as it cannot a GPU's memory. The contents are in `shadow`. */
static struct {
    char *address, *shadow;
    size_t bytes;
} allocations[MOST];

static struct {
    const char *name;
    int count;
} calls[64];

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static __thread void *current;
static char context;
static int is_initialised, retained, modules, graphs, instances;
void *stand_in_last_stream;

static void unlock(int *unused) {
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

/* Counts a call, and gives the status that it should fail with, if any. */
static int begin(const char *name) {
    pthread_mutex_lock(&mutex);
    int at = 0;
    while (calls[at].name && calls[at].name != name) at++;
    calls[at].name = name;
    calls[at].count++;
    const char *failing = getenv("STAND_IN_FAIL");
    size_t length = strlen(name);
    return failing && !strncmp(failing, name, length) && failing[length] == ':' ? atoi(failing + length + 1) : 0;
}

#define BEGIN \
    __attribute__((cleanup(unlock))) int failure = begin(__func__); \
    if (failure) return failure
#define BEGIN_IN_CONTEXT \
    BEGIN; \
    REQUIRE(current == &context && retained > 0)

int stand_in_calls(const char *name) {
    for (int at = 0; calls[at].name; at++)
        if (!strcmp(calls[at].name, name)) return calls[at].count;
    return 0;
}

/* The allocation that holds `bytes` at `address`, or -1 if that is the host's memory. */
static int find(const char *address, size_t bytes) {
    for (int at = 0; at < MOST; at++) {
        const char *start = allocations[at].address;
        if (start && start <= address && address < start + allocations[at].bytes) {
            REQUIRE(address + bytes <= start + allocations[at].bytes);
            return at;
        }
    }
    return -1;
}

__attribute__((destructor)) static void nothing_is_left(void) {
    REQUIRE(retained == 0 && modules == 0 && graphs == 0 && instances == 0);
    for (int at = 0; at < MOST; at++) REQUIRE(!allocations[at].address);
}

int cuGetErrorName(int status, const char **text) {
    *text = status == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return !*text;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == 2 ? "out of memory" : NULL;
    return !*text;
}

int cuInit(unsigned flags) {
    BEGIN;
    is_initialised = flags == 0;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    BEGIN;
    REQUIRE(is_initialised && ordinal == 0);
    *device = 0;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    BEGIN;
    REQUIRE(device == 0 && (attribute == 75 || attribute == 76));
    *value = attribute == 75 ? 8 : 6;
    return 0;
}

int cuDeviceGetName(char *name, int room, int device) {
    BEGIN;
    snprintf(name, room, "stand-in %d", device);
    return 0;
}

int cuDevicePrimaryCtxRetain(void **result, int device) {
    BEGIN;
    REQUIRE(is_initialised && device == 0);
    *result = &context;
    retained++;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    BEGIN;
    REQUIRE(device == 0 && retained-- > 0);
    return 0;
}

int cuCtxGetCurrent(void **result) {
    BEGIN;
    *result = current;
    return 0;
}

int cuCtxSetCurrent(void *wanted) {
    BEGIN;
    REQUIRE(!wanted || wanted == &context);
    current = wanted;
    return 0;
}

int cuCtxGetDevice(int *device) {
    BEGIN_IN_CONTEXT;
    *device = 0;
    return 0;
}

static void read_entry(Kernel *kernel, const char *entry) {
    const char *body = strchr(entry, '{'), *next = strstr(body, ".entry ");
    const char *threads = strstr(entry, ".maxntid "), *shared = strstr(body, " shared");
    REQUIRE(sscanf(entry, ".entry %31[^(]", kernel->name) == 1 && threads && threads < body);
    kernel->threads = atoi(threads + strlen(".maxntid "));
    kernel->has_shared = shared && (!next || shared < next);
    kernel->shared_limit = 48 << 10;
    for (const char *at = entry; (at = strstr(at + 1, ".param ")) && at < body;) {
        REQUIRE(!strncmp(at, ".param .u64 ", 12) && 8 * (kernel->parameters + 1) <= 4096);
        kernel->is_pointer[kernel->parameters++] = !strncmp(at + 12, ".ptr", 4);
    }
}

int cuModuleLoadDataEx(Module **result, const char *ptx, unsigned count, int *options, void **values) {
    REQUIRE(count == 2 && options[0] == 5 && options[1] == 6);
    snprintf(values[0], (size_t)values[1], "ptxas application ptx input, line 1; the stand-in's log");
    BEGIN_IN_CONTEXT;
    const char *target = strstr(ptx, ".target sm_");
    REQUIRE(!strstr(ptx, ".extern .func") && target && atoi(target + strlen(".target sm_")) <= 86);
    Module *module = *result = calloc(1, sizeof(Module));
    for (const char *at = ptx; (at = strstr(at + 1, ".entry "));) {
        module->kernels = realloc(module->kernels, ++module->count * sizeof(Kernel));
        read_entry(memset(&module->kernels[module->count - 1], 0, sizeof(Kernel)), at);
    }
    modules++;
    return 0;
}

int cuModuleGetFunction(Kernel **result, Module *module, const char *name) {
    BEGIN_IN_CONTEXT;
    int at = 0;
    while (at < module->count && strcmp(module->kernels[at].name, name)) at++;
    REQUIRE(at < module->count);
    *result = &module->kernels[at];
    return 0;
}

int cuFuncSetAttribute(Kernel *kernel, int attribute, int value) {
    BEGIN_IN_CONTEXT;
    REQUIRE(attribute == 8 && value <= 99 << 10);
    kernel->shared_limit = value;
    return 0;
}

int cuModuleUnload(Module *module) {
    BEGIN_IN_CONTEXT;
    free(module->kernels);
    free(module);
    modules--;
    return 0;
}

int cuMemAlloc_v2(char **result, size_t bytes) {
    BEGIN_IN_CONTEXT;
    int at = 0, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    while (at < MOST && allocations[at].address) at++;
    REQUIRE(bytes > 0 && at < MOST);
    if (bytes > (size_t)16 << 30) return 2;
    *result = allocations[at].address = mmap(NULL, bytes, PROT_NONE, flags, -1, 0);
    allocations[at].shadow = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    allocations[at].bytes = bytes;
    return 0;
}

/* The address is never given out again, so that a stale one is always found. */
int cuMemFree_v2(char *address) {
    BEGIN_IN_CONTEXT;
    int at = find(address, 1);
    REQUIRE(at >= 0 && allocations[at].address == address);
    munmap(allocations[at].shadow, allocations[at].bytes);
    allocations[at].address = NULL;
    return 0;
}

int cuMemcpyAsync(char *to, char *from, size_t bytes, void *stream) {
    BEGIN_IN_CONTEXT;
    int target = find(to, bytes), source = find(from, bytes);
    REQUIRE(target >= 0 || source >= 0);
    if (target >= 0) to = allocations[target].shadow + (to - allocations[target].address);
    if (source >= 0) from = allocations[source].shadow + (from - allocations[source].address);
    memcpy(to, from, bytes);
    stand_in_last_stream = stream;
    return 0;
}

int cuStreamSynchronize(void *stream) {
    BEGIN_IN_CONTEXT;
    REQUIRE(stream);
    return 0;
}

int cuCtxSynchronize(void) {
    BEGIN_IN_CONTEXT;
    return 0;
}

/* Checks a launch, but for its pointers, and keeps its arguments. opsmith ends their list with NULL. */
static void record(Node *node, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    const unsigned *grid = launch->grid, *block = launch->block;
    REQUIRE(1 <= grid[0] && grid[0] <= INT32_MAX && 1 <= grid[1] && grid[1] <= 65535 && grid[2] == 1);
    REQUIRE(block[0] == kernel->threads && block[1] == 1 && block[2] == 1 && !launch->extra);
    REQUIRE(launch->shared <= kernel->shared_limit && (launch->shared > 0 || !kernel->has_shared));
    for (unsigned at = 0; at < kernel->parameters; at++) {
        REQUIRE(launch->arguments[at]);
        memcpy(&node->words[at], launch->arguments[at], 8);
    }
    REQUIRE(!launch->arguments[kernel->parameters]);
    node->launch = *launch;
}

static void start(const Node *node, void *stream) {
    for (unsigned at = 0; at < node->launch.kernel->parameters; at++) {
        char *address = (char *)node->words[at];
        if (node->launch.kernel->is_pointer[at]) REQUIRE(find(address, 1) >= 0 && node->words[at] % 16 == 0);
    }
    stand_in_last_stream = stream;
}

int cuLaunchKernel(Kernel *kernel, unsigned width, unsigned height, unsigned depth, unsigned x, unsigned y,
                   unsigned z, unsigned shared, void *stream, void **arguments, void **extra) {
    BEGIN_IN_CONTEXT;
    Node node;
    record(&node, &(Launch){kernel, {width, height, depth}, {x, y, z}, shared, arguments, extra});
    start(&node, stream);
    return 0;
}

int cuGraphCreate(Graph **result, unsigned flags) {
    BEGIN_IN_CONTEXT;
    REQUIRE(flags == 0);
    *result = calloc(1, sizeof(Graph));
    graphs++;
    return 0;
}

/* Kernels must run in order, so each node waits for the one before. */
int cuGraphAddKernelNode(Node **result, Graph *graph, Node **before, size_t count, const Launch *launch) {
    BEGIN_IN_CONTEXT;
    REQUIRE(graph->last ? count == 1 && *before == graph->last : count == 0);
    Node *node = *result = calloc(1, sizeof(Node));
    record(node, launch);
    node->before = graph->last;
    graph->last = node;
    return 0;
}

/* An instance shares its graph's nodes, which is all that one that is updated through them needs. */
int cuGraphInstantiateWithFlags(Graph **result, Graph *graph, uint64_t flags) {
    BEGIN_IN_CONTEXT;
    REQUIRE(flags == 0);
    *result = graph;
    instances++;
    return 0;
}

int cuGraphExecKernelNodeSetParams(Graph *instance, Node *node, const Launch *launch) {
    BEGIN_IN_CONTEXT;
    Node *own = instance->last;
    while (own && own != node) own = own->before;
    REQUIRE(own && own->launch.kernel == launch->kernel);
    record(own, launch);
    return 0;
}

int cuGraphLaunch(Graph *instance, void *stream) {
    BEGIN_IN_CONTEXT;
    for (Node *node = instance->last; node; node = node->before) start(node, stream);
    return 0;
}

int cuGraphExecDestroy(Graph *instance) {
    BEGIN_IN_CONTEXT;
    REQUIRE(instance && instances-- > 0);
    return 0;
}

int cuGraphDestroy(Graph *graph) {
    BEGIN_IN_CONTEXT;
    for (Node *node = graph->last, *before; node; node = before) {
        before = node->before;
        free(node);
    }
    free(graph);
    graphs--;
    return 0;
}
