/* Convolution over depth, height and width. */
#include "params/conv_3d.h"
#include "reference/checks.h"
#include "reference/sum.h"

static bool check_conv_3d_f32(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor weights = ns_input(call, 1);
    const ns_tensor bias = ns_input(call, 2);
    const ns_tensor y = ns_output(call, 0);
    return ns_has_signature(call, 3, 1, sizeof(ns_conv_3d_params)) &&
           ns_is_filled(&x, NS_DTYPE_FLOAT32, 5) && ns_is_filled(&weights, NS_DTYPE_FLOAT32, 5) &&
           ns_is_filled(&y, NS_DTYPE_FLOAT32, 5) && x.shape[0] == y.shape[0] &&
           x.shape[4] == weights.shape[3] && y.shape[4] == weights.shape[4] &&
           (bias.dtype == NS_DTYPE_NONE ||
            (bias.dtype == NS_DTYPE_FLOAT32 && bias.count == (uint32_t)y.shape[4]));
}

/* The input pixel under one tap of one output pixel's window, or -1 if that is padding. */
static int32_t pixel_under(const ns_window_axis *axes, const int32_t *input, const int32_t *window,
                           const int32_t *output, int32_t pixel, int32_t tap) {
    int32_t found = 0;
    int32_t stride = 1;
    for (int32_t axis = 2; axis >= 0; axis--) {
        const int64_t position = (int64_t)(pixel % output[axis]) * axes[axis].stride +
                                 (int64_t)(tap % window[axis]) * axes[axis].dilation -
                                 axes[axis].padding;
        if (position < 0 || position >= input[axis]) {
            return -1;
        }
        found += (int32_t)position * stride;
        stride *= input[axis];
        pixel /= output[axis];
        tap /= window[axis];
    }
    return found + pixel * stride;
}

static ns_status run_conv_3d_f32(const ns_call *call) {
    const ns_conv_3d_params *params = call->params;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor weights = ns_input(call, 1);
    const float *bias = ns_input(call, 2).data;
    const ns_tensor y = ns_output(call, 0);
    const int32_t taps = weights.shape[0] * weights.shape[1] * weights.shape[2];
    const int32_t depth = weights.shape[3];
    const int32_t channels = weights.shape[4];
    for (int32_t i = 0; i < (int32_t)y.count; i++) {
        const float *filter = (const float *)weights.data + i % channels;
        ns_sum sum = {0};
        for (int32_t tap = 0; tap < taps; tap++) {
            const int32_t pixel = pixel_under(params->axes, x.shape + 1, weights.shape, y.shape + 1,
                                              i / channels, tap);
            for (int32_t k = 0; pixel >= 0 && k < depth; k++) {
                const float value = ((const float *)x.data)[pixel * depth + k];
                ns_sum_add(&sum, value * filter[(tap * depth + k) * channels]);
            }
        }
        const float total = ns_sum_value(&sum) + (bias ? bias[i % channels] : 0.0f);
        ((float *)y.data)[i] = ns_clamp_float(total, params->range);
    }
    return NS_OK;
}

NS_KERNEL(reference, conv_3d_f32, check_conv_3d_f32, run_conv_3d_f32);
