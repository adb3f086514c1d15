/* Quantization with scales that are operands, and ONNX's rounding. */
#include <math.h>

#include "params/linear_quantization.h"
#include "reference/checks.h"

/* The values of a quantized type. It is empty for any other type. */
static ns_int_range range_of(ns_dtype dtype) {
    switch (dtype) {
    case NS_DTYPE_INT8:
        return (ns_int_range){INT8_MIN, INT8_MAX};
    case NS_DTYPE_UINT8:
        return (ns_int_range){0, UINT8_MAX};
    case NS_DTYPE_INT16:
        return (ns_int_range){INT16_MIN, INT16_MAX};
    case NS_DTYPE_UINT16:
        return (ns_int_range){0, UINT16_MAX};
    default:
        return (ns_int_range){0, -1};
    }
}

/* An absent tensor holds zeros. */
static int32_t load(const ns_tensor *tensor, uint32_t index) {
    switch (tensor->dtype) {
    case NS_DTYPE_INT8:
        return ((const int8_t *)tensor->data)[index];
    case NS_DTYPE_UINT8:
        return ((const uint8_t *)tensor->data)[index];
    case NS_DTYPE_INT16:
        return ((const int16_t *)tensor->data)[index];
    case NS_DTYPE_UINT16:
        return ((const uint16_t *)tensor->data)[index];
    default:
        return 0;
    }
}

static bool operands_are_valid(const ns_call *call, ns_tensor real, ns_tensor stored) {
    const ns_linear_quantization_params *params = call->params;
    const ns_tensor scales = ns_input(call, 1);
    const ns_tensor zero_points = ns_input(call, 2);
    return ns_has_signature(call, 3, 1, sizeof *params) && params->run > 0 &&
           real.dtype == NS_DTYPE_FLOAT32 && range_of(stored.dtype).max > 0 &&
           real.count == stored.count && real.count % params->run == 0 &&
           scales.dtype == NS_DTYPE_FLOAT32 && scales.count > 0 &&
           (zero_points.dtype == NS_DTYPE_NONE ||
            (zero_points.dtype == stored.dtype && zero_points.count == scales.count));
}

static bool check_quantize_linear(const ns_call *call) {
    return operands_are_valid(call, ns_input(call, 0), ns_output(call, 0));
}

static void quantize_within(const ns_call *call, ns_int_range range) {
    const uint32_t run = ((const ns_linear_quantization_params *)call->params)->run;
    const float *x = ns_input(call, 0).data;
    const ns_tensor scales = ns_input(call, 1);
    const ns_tensor zero_points = ns_input(call, 2);
    const ns_tensor y = ns_output(call, 0);
    for (uint32_t start = 0; start < y.count; start += run) {
        const uint32_t channel = start / run % scales.count;
        const float scale = ((const float *)scales.data)[channel];
        const float zero_point = (float)load(&zero_points, channel);
        for (uint32_t i = start; i < start + run; i++) {
            const float rounded = rintf(x[i] / scale) + zero_point;
            const int32_t value = rounded >= (float)range.max  ? range.max
                                  : rounded > (float)range.min ? (int32_t)rounded
                                                               : range.min;
            if (y.bytes == y.count) {
                ((uint8_t *)y.data)[i] = (uint8_t)value;
            } else {
                ((uint16_t *)y.data)[i] = (uint16_t)value;
            }
        }
    }
}

static ns_status run_quantize_linear(const ns_call *call) {
    quantize_within(call, range_of(ns_output(call, 0).dtype));
    return NS_OK;
}

NS_KERNEL(reference, quantize_linear, check_quantize_linear, run_quantize_linear);

/* Each value takes a whole element of the output. */
static ns_status run_quantize_linear_4_bits(const ns_call *call) {
    const bool is_signed = range_of(ns_output(call, 0).dtype).min < 0;
    quantize_within(call, is_signed ? (ns_int_range){-8, 7} : (ns_int_range){0, 15});
    return NS_OK;
}

NS_KERNEL(reference, quantize_linear_4_bits, check_quantize_linear, run_quantize_linear_4_bits);

static bool check_dequantize_linear(const ns_call *call) {
    return operands_are_valid(call, ns_output(call, 0), ns_input(call, 0));
}

static ns_status run_dequantize_linear(const ns_call *call) {
    const uint32_t run = ((const ns_linear_quantization_params *)call->params)->run;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor scales = ns_input(call, 1);
    const ns_tensor zero_points = ns_input(call, 2);
    float *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < x.count; start += run) {
        const uint32_t channel = start / run % scales.count;
        const float scale = ((const float *)scales.data)[channel];
        const int32_t zero_point = load(&zero_points, channel);
        for (uint32_t i = start; i < start + run; i++) {
            y[i] = (float)(load(&x, i) - zero_point) * scale;
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, dequantize_linear, check_dequantize_linear, run_dequantize_linear);
