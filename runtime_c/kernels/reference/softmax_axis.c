/* Float softmax along any axis, or its logarithm. */
#include <math.h>

#include "params/softmax_axis.h"
#include "reference/checks.h"
#include "reference/sum.h"

static void softmax_line(const float *x, float *y, const ns_softmax_axis_params *params) {
    const uint32_t step = params->step;
    const uint32_t end = params->depth * step;
    uint32_t peak = 0;
    for (uint32_t i = 0; i < end; i += step) {
        peak = x[i] > x[peak] ? i : peak;
    }
    /* Leaving out the peak's term, which is 1, keeps a logarithm near 0 precise. */
    const float largest = x[peak];
    ns_sum sum = {0};
    for (uint32_t i = 0; i < end; i += step) {
        y[i] = expf(x[i] - largest);
        ns_sum_add(&sum, i == peak ? 0.0f : y[i]);
    }
    const float others = ns_sum_value(&sum);
    const float total = y[peak] + others; /* A NaN if the peak is infinite. */
    const float log_sum = log1pf(others);
    for (uint32_t i = 0; i < end; i += step) {
        y[i] = params->logarithm ? x[i] - largest - log_sum : y[i] / total;
    }
}

static bool check_softmax_axis(const ns_call *call) {
    const ns_softmax_axis_params *params = call->params;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor y = ns_output(call, 0);
    return ns_has_signature(call, 1, 1, sizeof *params) && x.dtype == NS_DTYPE_FLOAT32 &&
           y.dtype == NS_DTYPE_FLOAT32 && x.count == y.count && params->depth > 0 &&
           params->step > 0 && x.count % params->depth == 0 &&
           x.count / params->depth % params->step == 0;
}

static ns_status run_softmax_axis(const ns_call *call) {
    const ns_softmax_axis_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t block = 0; block < input.count; block += params->depth * params->step) {
        for (uint32_t first = block; first < block + params->step; first++) {
            softmax_line(x + first, y + first, params);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, softmax_axis_f32, check_softmax_axis, run_softmax_axis);
