/* Sums and products of int8 tensors, which broadcast. */
#ifndef NODESTEP_MICRO_ARITHMETIC_H
#define NODESTEP_MICRO_ARITHMETIC_H

#include "reference/broadcast.h"
#include "reference/checks.h"
#include "tuned/micro/requantize.h"

enum { BYTE_VALUES = 256 };

static inline bool is_valid(const ns_call *call, uint32_t inputs) {
    const ns_dsp_binary_params *params = call->params;
    return ns_has_signature(call, inputs, 1, sizeof *params) &&
           ns_broadcast_is_valid(call, NS_DTYPE_INT8, NS_DTYPE_INT8) &&
           ns_dsp_channel_is_valid(&params->scale) && ns_output_fits_s8(&params->output) &&
           ns_fits_s8(params->a_zero_point) && ns_fits_s8(params->b_zero_point);
}

static inline ns_status run(const ns_call *call, ns_binary_function function) {
    const ns_dsp_binary_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    ns_broadcast(call, function);
    ns_dsp_clamp(&output, params->output.range);
    return NS_OK;
}

/* The host has rescaled all 256 values of each input, which leaves one multiplier. */
static inline void add(const ns_binary_span *span, const void *untyped_params) {
    const ns_dsp_binary_params *params = untyped_params;
    const uint8_t *a = span->a, *b = span->b;
    const uint32_t *a_values = ns_input(span->call, 2).data, *b_values = a_values + BYTE_VALUES;
    const size_t a_step = span->a_step, b_step = span->b_step;
    const ns_dsp_channel scale = params->scale;
    const int32_t offset = rounding_offset(&params->output);
    for (int8_t *out = span->output, *end = out + span->count; out != end; out++) {
        *out = requantize((int32_t)(a_values[*a] + b_values[*b]), &scale, offset);
        a += a_step;
        b += b_step;
    }
}

static inline bool check_add(const ns_call *call) {
    const ns_tensor table = ns_input(call, 2);
    return is_valid(call, 3) && ns_is_table(&table, NS_DTYPE_INT32, 2 * BYTE_VALUES);
}

static inline ns_status run_add(const ns_call *call) {
    return run(call, add);
}

static inline void multiply(const ns_binary_span *span, const void *untyped_params) {
    const ns_dsp_binary_params params = *(const ns_dsp_binary_params *)untyped_params;
    const int8_t *a = span->a, *b = span->b;
    const size_t a_step = span->a_step, b_step = span->b_step;
    const int32_t offset = rounding_offset(&params.output);
    for (int8_t *out = span->output, *end = out + span->count; out != end; out++) {
        const int32_t product = (*a - params.a_zero_point) * (*b - params.b_zero_point);
        *out = requantize(product, &params.scale, offset);
        a += a_step;
        b += b_step;
    }
}

static inline bool check_mul(const ns_call *call) {
    return is_valid(call, 2);
}

static inline ns_status run_mul(const ns_call *call) {
    return run(call, multiply);
}

#endif
