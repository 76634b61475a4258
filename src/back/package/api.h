/* To use DLPack's own header, include it before this one. */
#if !defined(DLPACK_DLPACK_H_) && !defined(OPSMITH_DLPACK)
#define OPSMITH_DLPACK
typedef enum { kDLCPU = 1, kDLCUDA = 2 } DLDeviceType;
typedef enum {
  kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLComplex = 5, kDLBool = 6,
  kDLFloat8_e4m3fn = 10, kDLFloat8_e4m3fnuz = 11, kDLFloat8_e5m2 = 12, kDLFloat8_e5m2fnuz = 13
} DLDataTypeCode;
typedef struct { DLDeviceType device_type; int32_t device_id; } DLDevice;
typedef struct { uint8_t code; uint8_t bits; uint16_t lanes; } DLDataType;
typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL means dense and row-major */
    uint64_t byte_offset;
} DLTensor;
#endif

#ifndef OPSMITH_ABI_VERSION
#define OPSMITH_ABI_VERSION 1

typedef enum {
    OPSMITH_OK = 0,
    OPSMITH_INVALID_ARGUMENT = 1, /* an option, or a tensor's dtype, shape or memory */
    OPSMITH_OUTPUT_TOO_SMALL = 2, /* a result does not fit the memory given for it */
    OPSMITH_CHECK_FAILED = 3,     /* a value, such as an index out of range */
    OPSMITH_OUT_OF_MEMORY = 4,
    OPSMITH_UNSUPPORTED_CPU = 5,
    OPSMITH_BAD_WEIGHTS = 6,
    OPSMITH_BAD_SESSION = 7,      /* saved bytes that are damaged, or are another model's */
    OPSMITH_DEVICE_ERROR = 8,     /* a GPU or its driver is missing, or has failed */
    OPSMITH_OTHER_INPUTS = 9      /* the code for an ONNX model assumed what these inputs deny */
} opsmith_status;

typedef void opsmith_task(void *arguments, int64_t begin, int64_t end, int64_t thread);

/* Calls `task` on ranges that cover 0..count once, and returns when all have ended. `thread` must
 * be below the option `threads`, and differ among those of its tasks that run at the same time. */
typedef void opsmith_parallel_for(void *user, opsmith_task *task, void *arguments, int64_t count);

/* Zero is the default of each field. */
typedef struct {
    int64_t threads;                    /* by default, all the cores that the process may use */
    opsmith_parallel_for *parallel_for; /* runs the work on your threads; needs `threads` */
    void *user;                         /* passed to `parallel_for` */
    const char *weights;                /* the path of the weights file, if there is one */
} opsmith_options;

#elif OPSMITH_ABI_VERSION != 1
#error "these models were compiled for different versions of opsmith's C API"
#endif

/* Code, weights and threads, and a default session. */
typedef struct $NAME_model $NAME_model;

/* One user's state and random stream. The sessions of a model run at the same time. */
typedef struct $NAME_session $NAME_session;

/* Makes a model, or sets `*model` to NULL. `options` may be NULL. */
opsmith_status $NAME_create(const opsmith_options *options, $NAME_model **model);

/* Restarts the default session's random numbers, so that the same calls draw the same again.
 * Without this, each session and forked child takes a seed from the system. NULL is ignored. */
void $NAME_seed($NAME_model *model, uint64_t seed);

/* Runs the first entry in the default session. Any number of threads may call this at once, and
 * so may a forked child. If the model has state, the calls of one session take turns.
 *
 * Inputs may have any strides. Each output's `shape` points to room for its rank, and so does its
 * `strides` unless that is NULL. Its `data` is one of:
 *  - dense memory that the rest of the tensor describes, which the result must fit;
 *  - NULL, and the call fills the tensor in with memory that you then own and pass to free().
 * A call that succeeds writes each result's shape. A call that fails changes no DLTensor, no
 * input and no state. */
opsmith_status $NAME_run($NAME_model *model, const DLTensor *inputs, DLTensor *outputs);

/* Gives up a model whose default session no call is using. It is freed with the last of its other
 * sessions. NULL is ignored. */
void $NAME_destroy($NAME_model *model);

/* The number of the entry called `name`, or -1. */
int64_t $NAME_entry(const char *name);

/* The session that $NAME_run uses. It is the model's to destroy. */
$NAME_session *$NAME_default_session($NAME_model *model);

/* Makes a session whose buffers have their first values, or sets `*session` to NULL. */
opsmith_status $NAME_session_create($NAME_model *model, $NAME_session **session);

/* Makes a session that goes on from the state of `session`, and from its random stream if that was
 * seeded. On failure it sets `*copy` to NULL. */
opsmith_status $NAME_session_copy($NAME_session *session, $NAME_session **copy);

/* As $NAME_run, for any session and entry. */
opsmith_status $NAME_session_run($NAME_session *session, int64_t entry, const DLTensor *inputs,
                                 DLTensor *outputs);

/* As $NAME_seed, for any session. */
void $NAME_session_seed($NAME_session *session, uint64_t seed);

/* Gives the buffers their first values. Random numbers start from the last seed, or a new one. */
void $NAME_session_reset($NAME_session *session);

/* Frees the memory that calls have kept for later ones. The state stays. */
void $NAME_session_release($NAME_session *session);

/* How many bytes a saved session takes. */
int64_t $NAME_session_size(void);

/* Writes the state and the random stream to the start of `bytes`, which has room for `size`. */
opsmith_status $NAME_session_save($NAME_session *session, void *bytes, int64_t size);

/* Goes on from the `size` bytes that were saved from a model with the same buffers. A failure
 * changes nothing. */
opsmith_status $NAME_session_restore($NAME_session *session, const void *bytes, int64_t size);

/* Frees a session that no call is using. NULL and a default session are ignored. */
void $NAME_session_destroy($NAME_session *session);

/* Why this thread's latest failed call failed. */
const char *$NAME_last_error(void);
