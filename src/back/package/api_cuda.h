
/* This model runs on the CUDA device that is current when it is made, or else on the first. It does
 * not run in a forked child.
 *
 * Each input and output may be in CPU memory, or on that device if its `device` says so. There an
 * input must be dense and row-major, and an output with NULL `data` gets memory that you then own
 * and pass to cudaFree() or cuMemFree().
 *
 * This is $NAME_session_run on a CUstream or cudaStream_t, for which NULL is the legacy default
 * stream. It returns once the work is queued, unless it must wait: for a tensor in CPU memory, for
 * the model's state, or to read a value or a check's verdict. The other calls use the thread's
 * default stream, and always wait. */
opsmith_status $NAME_session_run_on($NAME_session *session, int64_t entry, void *stream,
                                    const DLTensor *inputs, DLTensor *outputs);
