/* Quantized operators that LiteRT computes in floats. */
#include <math.h>

#include "params/unary.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/floating_point.h"

static bool check_sqrt_s16(const ns_call *call) {
    return ns_has_signature(call, 1, 1, sizeof(ns_sqrt_s16_params)) &&
           ns_maps(call, NS_DTYPE_INT16, NS_DTYPE_INT16);
}

static ns_status run_sqrt_s16(const ns_call *call) {
    const ns_sqrt_s16_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const int16_t *x = input.data;
    int16_t *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        const float root = x[i] < 0 ? 0.0f : sqrtf(params->input_scale * (float)x[i]);
        y[i] = (int16_t)ns_truncate(root / params->output_scale, NS_DTYPE_INT16);
    }
    return NS_OK;
}

NS_KERNEL(reference, sqrt_s16, check_sqrt_s16, run_sqrt_s16);

static bool check_quantize_channels(const ns_call *call) {
    const ns_quantize_channels_params *params = call->params;
    const ns_tensor scales = ns_input(call, 1);
    const ns_tensor zero_points = ns_input(call, 2);
    const ns_dtype to = ns_output(call, 0).dtype;
    return ns_has_signature(call, 3, 1, sizeof *params) && params->run > 0 && ns_is_integer(to) &&
           ns_maps(call, NS_DTYPE_FLOAT32, to) && ns_is_filled(&scales, NS_DTYPE_FLOAT32, 1) &&
           ns_is_table(&zero_points, to, scales.count);
}

static ns_status run_quantize_channels(const ns_call *call) {
    const ns_quantize_channels_params *params = call->params;
    const float *x = ns_input(call, 0).data;
    const ns_tensor scales = ns_input(call, 1);
    const void *zero_points = ns_input(call, 2).data;
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < output.count; i++) {
        const uint32_t channel = i / params->run % scales.count;
        const float steps = roundf(x[i] / ((const float *)scales.data)[channel]);
        const float zero_point = (float)ns_load_int(zero_points, output.dtype, channel);
        const float stored = ns_is_nan(steps) ? zero_point : steps + zero_point;
        ns_store_int(output.data, output.dtype, i, ns_truncate(stored, output.dtype));
    }
    return NS_OK;
}

NS_KERNEL(reference, quantize_channels, check_quantize_channels, run_quantize_channels);
