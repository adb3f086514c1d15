/* Float layers with their sums in two vectors.
 *
 * Products are rounded before they are added, so the bits are the reference kernels', except that
 * Helium always takes a subnormal number for zero.
 */
#include "tuned/helium/instructions.h"

typedef struct {
    floats low, high;
} group_sums;

NS_DSP_INLINE group_sums no_sums(void) {
    const group_sums sums = {{0}, {0}};
    return sums;
}

NS_DSP_INLINE void accumulate(group_sums *sums, const float *x, const float *w, int32_t count) {
    for (const float *end = x + count; x != end; x++) {
        sums->low = add_floats(sums->low, scale_floats(next_floats(&w), *x));
        sums->high = add_floats(sums->high, scale_floats(next_floats(&w), *x));
    }
}

NS_DSP_INLINE void accumulate_each(group_sums *sums, const float *x, const float *w) {
    sums->low = add_floats(sums->low, multiply_floats(next_floats(&x), next_floats(&w)));
    sums->high = add_floats(sums->high, multiply_floats(next_floats(&x), next_floats(&w)));
}

NS_DSP_INLINE float sum_of(const group_sums *sums, int32_t c) {
    return c < LANES ? sums->low[c % LANES] : sums->high[c % LANES];
}

#include "tuned/micro/floats.h"

NS_KERNEL(helium, conv_f32, check_conv, run_conv);
NS_KERNEL(helium, depthwise_f32, check_depthwise, run_depthwise);
NS_KERNEL(helium, dense_f32, check_dense, run_dense);
