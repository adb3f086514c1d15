/* Between floats and int8 or uint8, with one scale. Each gives the same bits as its reference. */
#ifndef NODESTEP_VECTOR_QUANTIZE_H
#define NODESTEP_VECTOR_QUANTIZE_H

#include "params/unary.h"
#include "reference/bytes.h"
#include "tuned/vector/curves.h"
#include "tuned/vector/mapping.h"
#include "tuned/vector/results.h"
#include "tuned/vector/same_operands.h"

/* Beyond this many steps every result saturates, given a zero point that fits a byte. */
#define MOST_STEPS 512.0f

/* TFLite's rule: ties go away from zero, and a NaN gives 0. */
INLINE vi round_half_away(vf steps) {
    const vf magnitude = vf_min(vf_abs(steps), vf_splat(MOST_STEPS));
    const vi halves = __builtin_convertvector(magnitude + magnitude, vi);
    const vi rounded = (halves + 1) >> 1 & (steps == steps);
    const vi negative = (vi)steps >> 31;
    return (rounded ^ negative) - negative;
}

/* ONNX's rule: ties go to the even number, and a NaN gives the least. */
INLINE vi round_half_even(vf steps) {
    const vf limited = vf_min(vf_max(steps, vf_splat(-MOST_STEPS)), vf_splat(MOST_STEPS));
    return (vi)(limited + ROUNDER) - (vi)vf_splat(ROUNDER);
}

INLINE void quantize_row(const area *p, ns_affine_params params, bool ties_to_even) {
    const int_bounds bounds = int_bounds_of(params.stored);
    const float *x = (const void *)p->inputs[0].data;
    int8_t *y = (int8_t *)p->output;
    for (int32_t at = 0, left = p->columns; left > 0; at += LANES, left -= LANES) {
        const vf steps = vf_load_part(x + at, left) / params.scale;
        const vi whole = ties_to_even ? round_half_even(steps) : round_half_away(steps);
        const vi stored = clamp_int(whole + bounds.zero_point, &bounds);
        /* A uint8 goes as the int8 with the same bits. */
        vi_store_s8(y + at, (vi)((vu)stored << 24) >> 24, left);
    }
}

TARGET static void dequantize_row(const area *p, ns_affine_params params) {
    const int32_t kept_bits = ns_input(p->call, 0).dtype == NS_DTYPE_UINT8 ? UINT8_MAX : -1;
    const int8_t *x = (const int8_t *)p->inputs[0].data;
    float *y = (void *)p->output;
    for (int32_t at = 0, left = p->columns; left > 0; at += LANES, left -= LANES) {
        const vi steps = (vi_load_s8(x + at, left) & kept_bits) - params.stored.zero_point;
        vf_store_part(y + at, __builtin_convertvector(steps, vf) * params.scale, left);
    }
}

static bool suits_bytes(const ns_call *call, ns_dtype dtype) {
    const int32_t zero_point = ((const ns_affine_params *)call->params)->stored.zero_point;
    return ns_is_byte(dtype) && zero_point >= INT8_MIN && zero_point <= UINT8_MAX;
}

TARGET static void quantize_area(const area *p) {
    quantize_row(p, *(const ns_affine_params *)p->call->params, false);
}

static bool check_quantize(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_quantize) &&
           suits_bytes(call, ns_output(call, 0).dtype);
}

static ns_status run_quantize(const ns_call *call) {
    return map(call, 1, quantize_area);
}

static void dequantize_area(const area *p) {
    dequantize_row(p, *(const ns_affine_params *)p->call->params);
}

static bool check_dequantize(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_dequantize) &&
           suits_bytes(call, ns_input(call, 0).dtype);
}

static ns_status run_dequantize(const ns_call *call) {
    return map(call, 1, dequantize_area);
}

/* ONNX has the scale and the zero point as operands. */
static ns_affine_params linear_params(const ns_call *call, ns_dtype dtype) {
    const ns_tensor zero_point = ns_input(call, 2);
    const int32_t lowest = dtype == NS_DTYPE_INT8 ? INT8_MIN : 0;
    return (ns_affine_params){*(const float *)ns_input(call, 1).data,
                              {zero_point.dtype == NS_DTYPE_NONE ? 0 : ns_byte_at(&zero_point, 0),
                               {lowest, lowest + UINT8_MAX}}};
}

TARGET static void quantize_linear_area(const area *p) {
    quantize_row(p, linear_params(p->call, ns_output(p->call, 0).dtype), true);
}

static bool check_quantize_linear(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_quantize_linear) &&
           ns_is_byte(ns_output(call, 0).dtype) && ns_input(call, 1).count == 1;
}

static ns_status run_quantize_linear(const ns_call *call) {
    return map(call, 1, quantize_linear_area);
}

static void dequantize_linear_area(const area *p) {
    dequantize_row(p, linear_params(p->call, ns_input(p->call, 0).dtype));
}

static bool check_dequantize_linear(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_dequantize_linear) &&
           ns_is_byte(ns_input(call, 0).dtype) && ns_input(call, 1).count == 1;
}

static ns_status run_dequantize_linear(const ns_call *call) {
    return map(call, 1, dequantize_linear_area);
}

#endif
