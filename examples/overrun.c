/* An int8 max pool that writes one byte too many, for nodestep to find:
 *
 *     nodestep run examples/digits/digits.tflite --kernels examples/overrun.c --check-memory
 *
 * Its own output is right, so only a memory check is sure to notice.
 */
#include <string.h>

#include "nodestep/user_kernel.h"

/* Pools 2x2 blocks of one image whose height and width are even. */
static ns_status max_pool(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0), output = ns_output(call, 0);
    const int32_t height = input.shape[1], width = input.shape[2], depth = input.shape[3];
    const int8_t *value = input.data;
    int8_t *pooled = output.data;

    memset(pooled, INT8_MIN, output.bytes + 1); /* The bug. */
    for (int32_t y = 0; y < height; y++) {
        for (int32_t x = 0; x < width; x++) {
            int8_t *largest = pooled + (y / 2 * (width / 2) + x / 2) * depth;
            for (int32_t channel = 0; channel < depth; channel++, value++) {
                if (*value > largest[channel]) {
                    largest[channel] = *value;
                }
            }
        }
    }
    return NS_OK;
}
NS_USER_KERNEL(max_pool, .node = "max_pool");
