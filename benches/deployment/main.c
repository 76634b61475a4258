/* Usage: PROGRAM MODEL THREADS RUNS INPUT OUTPUT SIZE...
 *
 * Loads a model of one float32 input and output, and runs it once and then RUNS times more. Prints
 * the clock and the peak memory at the first result, and then each later run's milliseconds. */
#include <stdlib.h>
#include <time.h>

#include "engine.h"

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static long peak_kilobytes(void) {
    char line[256];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

int main(int count, char **arguments) {
    int64_t shape[MAX_RANK], elements = 1;
    int rank = count - 6;
    for (int axis = 0; axis < rank; axis++) elements *= shape[axis] = atol(arguments[6 + axis]);
    float *input = aligned_alloc(64, (elements * sizeof(float) + 63) / 64 * 64);
    FILE *file = fopen(arguments[4], "rb");
    if (!file || fread(input, sizeof(float), elements, file) != (size_t)elements) return 1;
    fclose(file);

    load(arguments[1], atoi(arguments[2]), input, shape, rank);
    run();
    double first = seconds();
    printf("%.6f %ld\n", first, peak_kilobytes());
    for (int left = atoi(arguments[3]); left > 0; left--) {
        double start = seconds();
        run();
        printf("%.6f\n", 1e3 * (seconds() - start));
    }
    file = fopen(arguments[5], "wb");
    write_output(file);
    return fclose(file);
}
