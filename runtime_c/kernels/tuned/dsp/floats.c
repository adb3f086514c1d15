/* Float layers with their sums in the FPU's registers. They give the reference kernels' bits. */
#include "params/dsp.h"
#include "tuned/dsp/instructions.h"

#define EACH_OF_GROUP(c) _Pragma("GCC unroll 8") for (int32_t c = 0; c < NS_DSP_FLOAT_GROUP; c++)

typedef struct {
    float of[NS_DSP_FLOAT_GROUP];
} group_sums;

NS_DSP_INLINE group_sums no_sums(void) {
    group_sums sums;
    EACH_OF_GROUP(c) sums.of[c] = 0.0f;
    return sums;
}

NS_DSP_INLINE void accumulate(group_sums *sums, const float *x, const float *w, int32_t count) {
    for (const float *end = x + count; x != end; x++, w += NS_DSP_FLOAT_GROUP) {
        EACH_OF_GROUP(c) sums->of[c] += *x * w[c];
    }
}

NS_DSP_INLINE void accumulate_each(group_sums *sums, const float *x, const float *w) {
    EACH_OF_GROUP(c) sums->of[c] += x[c] * w[c];
}

NS_DSP_INLINE float sum_of(const group_sums *sums, int32_t c) {
    return sums->of[c];
}

#include "tuned/micro/floats.h"

NS_KERNEL(dsp, conv_f32, check_conv, run_conv);
NS_KERNEL(dsp, depthwise_f32, check_depthwise, run_depthwise);
NS_KERNEL(dsp, dense_f32, check_dense, run_dense);
