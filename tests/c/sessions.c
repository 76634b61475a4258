/* Sessions, entries, and writes in place that a failure takes back. */
#include <pthread.h>

#include "check.h"
#include "history.h"
#include "poke.h"

enum { THREADS = 8, CALLS = 20 };

static opsmith_status append(history_session *session, float value, int64_t index, int64_t room) {
    float row[2] = {value, 1}, found[2];
    int64_t shape[2] = {1, 2}, one[1] = {1}, result[2] = {room, 2};
    DLTensor inputs[2] = {TENSOR(row, FLOAT32, 2, shape), TENSOR(&index, INT64, 1, one)};
    return history_session_run(session, history_entry("append"), inputs, &TENSOR(found, FLOAT32, 2, result));
}

static int has_total(history_session *session, float sum, float count) {
    float total[2];
    int64_t shape[1] = {2};
    CHECK(history_session_run(session, history_entry("total"), NULL, &TENSOR(total, FLOAT32, 1, shape)) == OPSMITH_OK);
    return total[0] == sum && total[1] == count;
}

typedef struct { history_session *session; float value; pthread_t thread; } user;

static void *converse(void *argument) {
    user *self = argument;
    for (int call = 1; call <= CALLS; call++) {
        CHECK(append(self->session, self->value, 0, 1) == OPSMITH_OK);
        CHECK(append(self->session, 1000, 4096, 1) == OPSMITH_CHECK_FAILED);
        CHECK(append(self->session, 1000, 0, 0) == OPSMITH_OUTPUT_TOO_SMALL);
        CHECK(has_total(self->session, self->value * call, call));
    }
    return NULL;
}

static void sessions(void) {
    history_model *model;
    user users[THREADS];
    CHECK(history_create(NULL, &model) == OPSMITH_OK);
    CHECK(history_entry("total") == 1 && history_entry("tota") == -1 && history_entry(NULL) == -1);
    for (int i = 0; i < THREADS; i++) {
        users[i].value = i;
        CHECK(history_session_create(model, &users[i].session) == OPSMITH_OK);
        CHECK(pthread_create(&users[i].thread, NULL, converse, &users[i]) == 0);
    }
    history_session_destroy(history_default_session(model));
    CHECK(has_total(history_default_session(model), 0, 0));
    history_destroy(model);
    for (int i = 0; i < THREADS; i++) pthread_join(users[i].thread, NULL);

    history_session *first = users[1].session, *second = users[2].session, *copy;
    int64_t size = history_session_size();
    char *memory = malloc(size + 1), *saved = memory + 1;
    CHECK(history_session_save(first, saved, size - 1) == OPSMITH_OUTPUT_TOO_SMALL);
    CHECK(history_session_save(first, saved, size) == OPSMITH_OK);
    CHECK(history_session_copy(first, &copy) == OPSMITH_OK);
    history_session_reset(first);
    history_session_release(copy);
    CHECK(append(copy, 5, 0, 1) == OPSMITH_OK);
    CHECK(has_total(first, 0, 0) && has_total(copy, CALLS + 5, CALLS + 1));
    CHECK(history_session_restore(second, saved, size - 8) == OPSMITH_BAD_SESSION);
    saved[size / 2] ^= 1;
    CHECK(history_session_restore(second, saved, size) == OPSMITH_BAD_SESSION);
    CHECK(strstr(history_last_error(), "damaged") && has_total(second, 2 * CALLS, CALLS));
    saved[size / 2] ^= 1;
    CHECK(history_session_restore(second, saved, size) == OPSMITH_OK && has_total(second, CALLS, CALLS));

    CHECK(history_session_run(copy, 2, NULL, NULL) == OPSMITH_INVALID_ARGUMENT);
    CHECK(history_session_run(NULL, 0, NULL, NULL) == OPSMITH_INVALID_ARGUMENT);
    history_session_destroy(copy);
    CHECK(history_session_copy(NULL, &copy) == OPSMITH_INVALID_ARGUMENT && !copy);
    for (int i = 0; i < THREADS; i++) history_session_destroy(users[i].session);
    free(memory);
}

/* Runs on three rows of `data` with these strides, and puts the result at `found`. */
static opsmith_status poke(poke_model *model, float *data, int64_t down, int64_t across, int64_t index, float *found) {
    int64_t rows[3] = {2, 0, 2}, shape[2] = {3, 2}, strides[2] = {down, across};
    int64_t three[1] = {3}, one[1] = {1}, result[2] = {1, 2};
    DLTensor inputs[3] = {TENSOR(data, FLOAT32, 2, shape), TENSOR(rows, INT64, 1, three), TENSOR(&index, INT64, 1, one)};
    inputs[0].strides = strides;
    return poke_run(model, inputs, &TENSOR(found, FLOAT32, 2, result));
}

static void inputs_in_place(void) {
    poke_model *model;
    CHECK(poke_create(NULL, &model) == OPSMITH_OK);
    /* Dense, transposed, with gaps, and with axes that interleave but never meet. */
    const int64_t layouts[4][2] = {{2, 1}, {1, 3}, {4, 1}, {2, 3}};
    for (int i = 0; i < 4; i++) {
        float data[12] = {0}, expected[12] = {0}, found[2];
        int64_t down = layouts[i][0], across = layouts[i][1];
        CHECK(poke(model, data, down, across, 3, found) == OPSMITH_CHECK_FAILED);
        CHECK(is_near(data, expected, 12));
        CHECK(poke(model, data, down, across, 2, found) == OPSMITH_OK && found[0] == 2);
        expected[0] = expected[across] = 1;
        expected[2 * down] = expected[2 * down + across] = 2;
        CHECK(is_near(data, expected, 12));
    }
    float data[16] = {0}, found[2];
    CHECK(poke(model, data, 4, 4, 0, found) == OPSMITH_INVALID_ARGUMENT);
    CHECK(poke(model, data, 4, 1, 0, data + 3) == OPSMITH_INVALID_ARGUMENT);
    CHECK(poke(model, data, 4, 1, 0, data + 2) == OPSMITH_OK && data[2] == 1);
    poke_destroy(model);
}

int main(void) {
    sessions();
    inputs_in_place();
    return 0;
}
