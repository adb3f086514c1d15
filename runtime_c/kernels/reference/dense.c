/* Fully connected layers. */
#include "params/dense.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/fixed_point.h"
#include "reference/floating_point.h"
#include "reference/weighted.h"

static bool shapes_are_valid(const ns_weighted *operands, ns_dtype dtype, ns_dtype weights_dtype) {
    if (!ns_is_filled(&operands->weights, weights_dtype, 2) || operands->input.dtype != dtype ||
        operands->output.dtype != dtype) {
        return false;
    }
    const uint32_t units = (uint32_t)operands->weights.shape[0];
    const uint32_t depth = (uint32_t)operands->weights.shape[1];
    return operands->input.count % depth == 0 && operands->output.count % units == 0 &&
           operands->input.count / depth == operands->output.count / units;
}

static bool check_dense_s8(const ns_call *call) {
    const ns_dense_quantized_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    return ns_has_signature(call, NS_WEIGHTED_QUANTIZED_INPUTS, 1, sizeof *params) &&
           shapes_are_valid(&operands, NS_DTYPE_INT8, NS_DTYPE_INT8) &&
           ns_bias_is_valid(&operands.bias, NS_DTYPE_INT32, operands.weights.shape[0]) &&
           ns_multipliers_are_valid(&operands.multipliers, operands.weights.shape[0]) &&
           ns_fits_s8(params->input_zero_point) && ns_output_fits_s8(&params->output);
}

static ns_status run_dense_s8(const ns_call *call) {
    const ns_dense_quantized_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    const int32_t units = operands.weights.shape[0];
    const int32_t depth = operands.weights.shape[1];
    const int32_t rows = (int32_t)operands.input.count / depth;
    int8_t *output = operands.output.data;
    for (int32_t row = 0; row < rows; row++) {
        const int8_t *x = (const int8_t *)operands.input.data + row * depth;
        for (int32_t unit = 0; unit < units; unit++) {
            const int8_t *w = (const int8_t *)operands.weights.data + unit * depth;
            int32_t sum = ns_bias_s32(&operands.bias, unit);
            for (int32_t i = 0; i < depth; i++) {
                sum = ns_wrapping_add(sum, (x[i] - params->input_zero_point) * w[i]);
            }
            const ns_multiplier multiplier = ns_multiplier_at(&operands.multipliers, unit);
            *output++ = (int8_t)ns_requantize(sum, multiplier, &params->output);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, dense_s8, check_dense_s8, run_dense_s8);

static bool check_dense_s16(const ns_call *call) {
    const ns_dense_quantized_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    return ns_has_signature(call, NS_WEIGHTED_QUANTIZED_INPUTS, 1, sizeof *params) &&
           shapes_are_valid(&operands, NS_DTYPE_INT16, NS_DTYPE_INT8) &&
           ns_weighted_s16_is_valid(&operands, operands.weights.shape[0]) &&
           params->input_zero_point == 0;
}

static ns_status run_dense_s16(const ns_call *call) {
    const ns_dense_quantized_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    const int32_t units = operands.weights.shape[0];
    const int32_t depth = operands.weights.shape[1];
    int16_t *output = operands.output.data;
    for (int32_t start = 0; start < (int32_t)operands.input.count; start += depth) {
        const int16_t *x = (const int16_t *)operands.input.data + start;
        for (int32_t unit = 0; unit < units; unit++) {
            const int8_t *w = (const int8_t *)operands.weights.data + unit * depth;
            int64_t sum = 0;
            for (int32_t i = 0; i < depth; i++) {
                sum += x[i] * w[i];
            }
            *output++ = ns_finish_s16(&operands, sum, unit, &params->output);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, dense_s16, check_dense_s16, run_dense_s16);

static bool check_dense_offset(const ns_call *call) {
    const ns_dense_offset_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    return ns_has_signature(call, NS_WEIGHTED_QUANTIZED_INPUTS, 1, sizeof *params) &&
           ns_is_narrow(operands.input.dtype) && ns_is_narrow(operands.weights.dtype) &&
           shapes_are_valid(&operands, operands.input.dtype, operands.weights.dtype) &&
           (ns_bias_is_valid(&operands.bias, NS_DTYPE_INT32, operands.weights.shape[0]) ||
            ns_bias_is_valid(&operands.bias, NS_DTYPE_INT64, operands.weights.shape[0])) &&
           ns_multipliers_are_valid(&operands.multipliers, operands.weights.shape[0]) &&
           ns_fits_s8(params->input_zero_point) && ns_fits_s8(params->weights_zero_point);
}

/* int16 weights always have sums of 64 bits. */
static int32_t finish_offset(const ns_weighted *operands, int64_t sum, int32_t unit,
                             const ns_quantized_output *output) {
    const ns_tensor *bias = &operands->bias;
    const ns_multiplier multiplier = ns_multiplier_at(&operands->multipliers, unit);
    if (operands->input.dtype == NS_DTYPE_INT16 && operands->weights.dtype == NS_DTYPE_INT8) {
        return ns_finish_s16(operands, sum, unit, output);
    }
    if (bias->dtype != NS_DTYPE_NONE) {
        const int64_t offset = ns_load_int(bias->data, bias->dtype, (uint32_t)unit);
        sum = (int64_t)((uint64_t)sum + (uint64_t)offset);
    }
    return operands->input.dtype == NS_DTYPE_INT8 ? ns_requantize((int32_t)sum, multiplier, output)
                                                  : ns_requantize_wide(sum, multiplier, output);
}

static ns_status run_dense_offset(const ns_call *call) {
    const ns_dense_offset_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    const ns_tensor *x = &operands.input;
    const ns_tensor *w = &operands.weights;
    const uint32_t units = (uint32_t)w->shape[0];
    const uint32_t depth = (uint32_t)w->shape[1];
    for (uint32_t index = 0; index < operands.output.count; index++) {
        const uint32_t row = index / units;
        const uint32_t unit = index % units;
        int64_t sum = 0;
        for (uint32_t i = 0; i < depth; i++) {
            const int32_t value = ns_load_narrow(x->data, x->dtype, row * depth + i);
            const int32_t weight = ns_load_narrow(w->data, w->dtype, unit * depth + i);
            sum += (value - params->input_zero_point) * (weight - params->weights_zero_point);
        }
        ns_store_narrow(operands.output.data, x->dtype, index,
                        finish_offset(&operands, sum, (int32_t)unit, &params->output));
    }
    return NS_OK;
}

NS_KERNEL(reference, dense_offset, check_dense_offset, run_dense_offset);

static bool check_dense_f32(const ns_call *call) {
    const ns_weighted operands = ns_weighted_operands(call);
    return ns_has_signature(call, NS_WEIGHTED_FLOAT_INPUTS, 1, sizeof(ns_dense_float_params)) &&
           shapes_are_valid(&operands, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT32) &&
           ns_bias_is_valid(&operands.bias, NS_DTYPE_FLOAT32, operands.weights.shape[0]);
}

static ns_status run_dense_f32(const ns_call *call) {
    const ns_dense_float_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    const int32_t units = operands.weights.shape[0];
    const int32_t depth = operands.weights.shape[1];
    const int32_t rows = (int32_t)operands.input.count / depth;
    float *output = operands.output.data;
    for (int32_t row = 0; row < rows; row++) {
        const float *x = (const float *)operands.input.data + row * depth;
        for (int32_t unit = 0; unit < units; unit++) {
            const float *w = (const float *)operands.weights.data + unit * depth;
            float sum = 0.0f;
            for (int32_t i = 0; i < depth; i++) {
                sum += x[i] * w[i];
            }
            *output++ = ns_clamp_float(sum + ns_bias_f32(&operands.bias, unit), params->range);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, dense_f32, check_dense_f32, run_dense_f32);
