/* The memref ABI beyond the examples: several results, rank 0, 16-bit floats, and a failure. */
#include "check.h"
#include "counter.h"
#include "narrow.h"

int main(void) {
    float x[] = {9, 1, 2, 3, 4};
    int64_t index = 1;
    counter_results results = counter(x, x, 1, 2, 2, 1, 2, &index, &index, 0, 1, 1);
    CHECK(!*counter_last_error() && is_near(x, (float[]){9, 2, 4, 6, 8}, 5));
    CHECK(is_near(results.output_0.aligned, (float[]){2, 4}, 2));
    CHECK(is_near(results.output_1.aligned, (float[]){102, 204}, 2));
    CHECK(results.output_1.sizes[1] == 2 && results.output_1.strides[0] == 2);
    free(results.output_0.allocated);
    free(results.output_1.allocated);

    results = counter(x, x, 0, 1, 3, 3, 1, &index, &index, 0, 1, 1);
    CHECK(!results.output_0.allocated && !results.output_1.aligned && !results.output_0.sizes[0]);
    CHECK(strstr(counter_last_error(), "dimension 1 must be 2"));

    double number = -2.5;
    opsmith_memref_bfloat16_0d rounded = narrow(&number, &number, 0);
    CHECK(rounded.aligned && rounded.aligned[rounded.offset] == 0xc020);
    free(rounded.allocated);
    return 0;
}
