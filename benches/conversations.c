/* Prints resident memory as conversations are added. conversations.py builds and runs it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEPTH = 512, PIECE = 128 };

/* `DLTensor` and `opsmith_options`. */
typedef struct {
  void *data;
  int32_t device[2], rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides, offset;
} tensor;
typedef struct {
  int64_t threads;
  void *parallel_for, *user;
  const char *weights;
} options;

int forward_create(const options *, void **);
int forward_session_create(void *, void **);
int forward_session_run(void *, int64_t, const tensor *, tensor *);
const char *forward_last_error(void);

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", forward_last_error());
  exit(1);
}

static double resident_megabytes(void) {
  long kibibytes = 0;
  char line[256];
  FILE *status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status)) sscanf(line, "VmRSS: %ld", &kibibytes);
  if (status) fclose(status);
  return kibibytes * 1024 / 1e6;
}

int main(int count, char **arguments) {
  void *model, *session;
  check(forward_create(&(options){.threads = 1, .weights = arguments[count - 1]}, &model));
  printf("loaded: %.1f MB\n", resident_megabytes());
  for (int conversations = 1; conversations <= 3; conversations++) {
    check(forward_session_create(model, &session));
    for (int64_t start = 0; start < DEPTH; start += PIECE) {
      int64_t tokens[PIECE] = {0}, shape[] = {1, PIECE}, sizes[2];
      tensor inputs[] = {{tokens, {1, 0}, 2, 0, 64, 1, shape}, {&start, {1, 0}, 0, 0, 64, 1}};
      tensor logits = {.shape = sizes};
      check(forward_session_run(session, 0, inputs, &logits));
      free(logits.data);
    }
    printf("%d of %d tokens: %.1f MB\n", conversations, DEPTH, resident_megabytes());
  }
  return 0;
}
