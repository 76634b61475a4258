/* Draws from noise.mlir, which is linked once for each ABI. */
#define _DEFAULT_SOURCE
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "noise.h"
#include "shared_noise.h"

#define FLOAT64 ((DLDataType){kDLFloat, 64, 1})

/* Without a model, this calls the memref function. */
static double draw(noise_model *model) {
    double x[4] = {0}, y[4];
    if (!model) {
        opsmith_memref_float64_1d result = shared_noise(x, x, 0, 4, 1);
        CHECK(result.aligned);
        y[0] = result.aligned[0];
        free(result.allocated);
        return y[0];
    }
    int64_t shape[] = {4}, room[] = {4};
    DLTensor input = TENSOR(x, FLOAT64, 1, shape), output = TENSOR(y, FLOAT64, 1, room);
    CHECK(noise_run(model, &input, &output) == OPSMITH_OK);
    return y[0];
}

static void seed(noise_model *model, uint64_t number) {
    if (model) noise_seed(model, number);
    else shared_noise_seed(number);
}

static double draw_in_child(noise_model *model) {
    int ends[2], status;
    double number;
    CHECK(pipe(ends) == 0);
    if (fork() == 0) {
        number = draw(model);
        _exit(write(ends[1], &number, sizeof number) != sizeof number);
    }
    CHECK(wait(&status) > 0 && status == 0 && read(ends[0], &number, sizeof number) == sizeof number);
    return number;
}

int main(void) {
    noise_model *first, *second;
    CHECK(noise_create(NULL, &first) == OPSMITH_OK && noise_create(NULL, &second) == OPSMITH_OK);
    CHECK(strstr(noise_signature(), "\"random\":true"));
    CHECK(draw(first) != draw(second));
    noise_model *models[] = {first, NULL};
    for (int i = 0; i < 2; i++) {
        noise_model *model = models[i];
        printf("%a\n", draw(model));
        double elder = draw_in_child(model), younger = draw_in_child(model), own = draw(model);
        CHECK(elder != younger && elder != own && younger != own);

        seed(model, 1);
        double one = draw(model), two = draw(model);
        seed(model, 2);
        double other = draw(model);
        CHECK(one != two && other != one && other != two);
        seed(model, 1);
        noise_seed(second, 1);
        CHECK(draw(model) == one && draw(second) == one);
        CHECK(draw_in_child(model) == two && draw(model) == two);
    }
    noise_seed(NULL, 1);
    noise_destroy(first);
    noise_destroy(second);
    return 0;
}
