/* Calls examples/small_cnn through the compiled ABI: once with a wrong shape, then properly. */
#include <stdint.h>
#include <stdio.h>

typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

extern void *cnn_weights[], *cnn_state[];
void *cnn_create_pool(int64_t threads, void *host, void *user);
void cnn_destroy_pool(void *pool);
void *cnn_create_context(void *pool, void **weights, void **state);
void cnn_destroy_context(void *context);
int32_t cnn(void *context, const DLTensor *inputs, DLTensor *outputs);
const char *cnn_message(int32_t status);

int main(void) {
    static float images[2 * 12 * 12];
    FILE *file = fopen("images", "rb");
    if (!file || fread(images, sizeof images, 1, file) != 1) return 1;
    fclose(file);

    int64_t shape[] = {2, 1, 6, 24}, strides[] = {144, 144, 12, 1}, result_shape[2];
    DLTensor input = {images, 1, 0, 4, 2, 32, 1, shape, NULL, 0};
    DLTensor output = {.shape = result_shape};
    void *pool = cnn_create_pool(2, NULL, NULL);
    void *context = cnn_create_context(pool, cnn_weights, cnn_state);
    puts(cnn_message(cnn(context, &input, &output)));

    shape[2] = shape[3] = 12;
    input.strides = strides;
    if (cnn(context, &input, &output) != 0) return 2;
    for (int i = 0; i < result_shape[0] * result_shape[1]; i++)
        printf("%.9g\n", ((float *)output.data)[i]);

    strides[2] = 1, strides[3] = 12;
    if (cnn(context, &input, &output) == 0) return 3;
    cnn_destroy_context(context);
    cnn_destroy_pool(pool);
    return 0;
}
