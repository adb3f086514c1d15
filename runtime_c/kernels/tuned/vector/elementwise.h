/* Element-wise arithmetic and selection. Each gives the same bits as its reference. */
#ifndef NODESTEP_VECTOR_ELEMENTWISE_H
#define NODESTEP_VECTOR_ELEMENTWISE_H

#include "params/binary.h"
#include "params/unary.h"
#include "reference/checks.h"
#include "tuned/vector/byte_results.h"
#include "tuned/vector/mapping.h"
#include "tuned/vector/same_operands.h"

INLINE vf combine(uint32_t operation, vf a, vf b) {
    switch (operation) {
    case NS_BINARY_ADD:
        return a + b;
    case NS_BINARY_SUB:
        return a - b;
    case NS_BINARY_MUL:
        return a * b;
    case NS_BINARY_DIV:
        return a / b;
    case NS_BINARY_MAXIMUM:
        return vf_select(a != a, a, vf_max(a, b));
    case NS_BINARY_MINIMUM:
        return vf_select(a != a, a, vf_min(a, b));
    case NS_BINARY_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    default:
        return vf_select(a >= 0.0f, a, a * b);
    }
}

INLINE void combine_float_area(area p, uint32_t operation, ns_float_range range) {
    const float_bounds bounds = float_bounds_of(range);
    float *y = (void *)p.output;
    for (int32_t row = 0; row < p.rows; row++, y += p.columns) {
        for (int32_t at = 0, left = p.columns; left > 0; at += LANES, left -= LANES) {
            const vf result = combine(operation, floats_at(p.inputs[0], row, at, left),
                                      floats_at(p.inputs[1], row, at, left));
            fetch_ahead(y + at);
            vf_store_part(y + at, clamp_float(result, &bounds), left);
        }
    }
}

TARGET static void add_floats(const area *p) {
    const ns_binary_float_params *params = p->call->params;
    combine_float_area(*p, NS_BINARY_ADD, params->range);
}

static bool check_add_f32(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_add_f32);
}

static ns_status run_add_f32(const ns_call *call) {
    return map(call, 2, add_floats);
}

TARGET static void combine_floats(const area *p) {
    const ns_arithmetic_float_params *params = p->call->params;
    if (params->operation == NS_BINARY_MUL) {
        combine_float_area(*p, NS_BINARY_MUL, params->range);
    } else {
        combine_float_area(*p, params->operation, params->range);
    }
}

static bool check_arithmetic_f32(const ns_call *call) {
    const ns_arithmetic_float_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_arithmetic_f32) &&
           params->operation != NS_BINARY_FLOOR_DIV && params->operation != NS_BINARY_FLOOR_MOD &&
           params->operation != NS_BINARY_POW;
}

static ns_status run_arithmetic_f32(const ns_call *call) {
    return map(call, 2, combine_floats);
}

TARGET static void clamp_floats(const area *p) {
    const ns_clamp_float_params *params = p->call->params;
    const float_bounds bounds = float_bounds_of(params->range);
    const float *x = (const void *)p->inputs[0].data;
    float *y = (void *)p->output;
    for (int32_t at = 0, left = p->columns; left > 0; at += LANES, left -= LANES) {
        fetch_ahead(x + at);
        fetch_ahead(y + at);
        vf_store_part(y + at, clamp_float(vf_load_part(x + at, left), &bounds), left);
    }
}

static bool check_clamp_f32(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_clamp_f32);
}

static ns_status run_clamp_f32(const ns_call *call) {
    return map(call, 1, clamp_floats);
}

/* The inputs' multipliers have no left shift of their own, so they take over the common one. */
INLINE multipliers to_common_scale(const ns_addend *addend, int32_t left_shift) {
    multipliers by = multipliers_of(addend->multiplier);
    by.left_shift = (vu)vi_splat(left_shift);
    return by;
}

/* A sum takes three roundings to get exactly, but a * a_factor + b * b_factor is nearly always
 * close enough to decide it. Only a vector with an estimate next to a tie needs the exact way. */
enum { ESTIMATE_BITS = 20, LARGEST_FACTORS = 7 << ESTIMATE_BITS };

typedef struct {
    int32_t a_factor;
    int32_t b_factor;
    int32_t margin; /* The most by which the estimate and the reference's value can differ. */
} sum_estimate;

static double real_of(ns_multiplier multiplier) {
    return multiplier.mantissa * 0x1p-31 / (double)(UINT32_C(1) << -multiplier.shift);
}

static sum_estimate estimate_of(const ns_add_quantized_params *params, uint32_t operation) {
    const sum_estimate never_sure = {0, 0, 1 << ESTIMATE_BITS};
    if (params->output_multiplier.shift > 0 || params->left_shift > NS_MAX_ADD_S8_LEFT_SHIFT ||
        !ns_fits_s8(params->a.zero_point) || !ns_fits_s8(params->b.zero_point)) {
        return never_sure;
    }
    const double to_output = real_of(params->output_multiplier) *
                             (double)(INT64_C(1) << (params->left_shift + ESTIMATE_BITS));
    const double a = real_of(params->a.multiplier) * to_output + 0.5;
    const double b = real_of(params->b.multiplier) * to_output + 0.5;
    if (a + b > LARGEST_FACTORS) {
        return never_sure;
    }
    /* Each factor is off by half a unit, times at most 255. Before its last shift the reference is
     * off by 1 for each input, and by a half for its own product. */
    const int32_t margin = 256 + (3 << ESTIMATE_BITS >> -params->output_multiplier.shift);
    return (sum_estimate){(int32_t)a, operation == NS_BINARY_SUB ? -(int32_t)b : (int32_t)b,
                          margin};
}

typedef struct {
    int32_t a_zero_point;
    int32_t b_zero_point;
    multipliers a;
    multipliers b;
    multipliers output;
    int_bounds bounds;
    sum_estimate estimate;
} int_scaling;

INLINE vi combine_exactly(uint32_t operation, vi a, vi b, const int_scaling *by) {
    if (operation == NS_BINARY_MUL) {
        return rescale((vi)((vu)a * (vu)b), &by->output);
    }
    const vu first = (vu)rescale(a, &by->a);
    const vu second = (vu)rescale(b, &by->b);
    const vu sum = operation == NS_BINARY_ADD ? first + second : first - second;
    return rescale((vi)(operation == NS_BINARY_SQUARED_DIFFERENCE ? sum * sum : sum), &by->output);
}

INLINE vi sum_of_ints(uint32_t operation, vi a, vi b, const int_scaling *by) {
    const int32_t one = 1 << ESTIMATE_BITS;
    const sum_estimate e = by->estimate;
    const vi highest = a * e.a_factor + b * e.b_factor + (one / 2 + e.margin);
    if (__builtin_expect(vi_any((highest & (one - 1)) <= 2 * e.margin), 0)) {
        return combine_exactly(operation, a, b, by);
    }
    return highest >> ESTIMATE_BITS;
}

INLINE vi combine_int_vectors(uint32_t operation, bool is_sum, vi a, vi b, const int_scaling *by) {
    a -= by->a_zero_point;
    b -= by->b_zero_point;
    const vi steps =
        is_sum ? sum_of_ints(operation, a, b, by) : combine_exactly(operation, a, b, by);
    return clamp_int(vi_wrapping_add(steps, by->bounds.zero_point), &by->bounds);
}

enum { PRODUCTS_AT_ONCE = 8 };

/* The quicker way for the start of a row. Returns how many columns it has left. */
INLINE int32_t multiply_whole_vectors(const area *p, int32_t row, int8_t *y, const int_scaling *by,
                                      const byte_bounds *bounds) {
    int32_t left = p->columns;
    for (; left >= PRODUCTS_AT_ONCE * LANES; left -= PRODUCTS_AT_ONCE * LANES) {
        const int32_t at = p->columns - left;
        vi products[PRODUCTS_AT_ONCE];
        UNROLLED for (int32_t i = 0; i < PRODUCTS_AT_ONCE; i++) {
            const vi a = ints_at(p->inputs[0], row, at + i * LANES, LANES) - by->a_zero_point;
            const vi b = ints_at(p->inputs[1], row, at + i * LANES, LANES) - by->b_zero_point;
            products[i] = (vi)((vu)a * (vu)b);
        }
        store_doubled(y + at, LANES, LANES, products, PRODUCTS_AT_ONCE, PRODUCTS_AT_ONCE,
                      &by->output, bounds);
    }
    return left;
}

INLINE void combine_int_area(area p, uint32_t operation, bool is_sum,
                             const ns_add_quantized_params *params) {
    const int_scaling by = {.a_zero_point = params->a.zero_point,
                            .b_zero_point = params->b.zero_point,
                            .a = to_common_scale(&params->a, params->left_shift),
                            .b = to_common_scale(&params->b, params->left_shift),
                            .output = multipliers_of(params->output_multiplier),
                            .bounds = int_bounds_of(params->output),
                            .estimate =
                                is_sum ? estimate_of(params, operation) : (sum_estimate){0}};
    const bool can_double =
        !is_sum && operation == NS_BINARY_MUL && !vi_any(cannot_double(&by.output));
    const byte_bounds bounds = byte_bounds_of(params->output);
    int8_t *y = (int8_t *)p.output;
    for (int32_t row = 0; row < p.rows; row++, y += p.columns) {
        int32_t left = can_double ? multiply_whole_vectors(&p, row, y, &by, &bounds) : p.columns;
        for (; left > 0; left -= LANES) {
            const int32_t at = p.columns - left;
            const vi result =
                combine_int_vectors(operation, is_sum, ints_at(p.inputs[0], row, at, left),
                                    ints_at(p.inputs[1], row, at, left), &by);
            vi_store_s8(y + at, result, left);
        }
    }
}

TARGET static void add_ints(const area *p) {
    combine_int_area(*p, NS_BINARY_ADD, true, p->call->params);
}

static bool check_add_s8(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_add_s8);
}

static ns_status run_add_s8(const ns_call *call) {
    return map(call, 2, add_ints);
}

TARGET static void combine_ints(const area *p) {
    const ns_arithmetic_quantized_params *params = p->call->params;
    if (params->operation == NS_BINARY_MUL) {
        combine_int_area(*p, NS_BINARY_MUL, false, &params->scaling);
    } else if (params->operation == NS_BINARY_SQUARED_DIFFERENCE) {
        combine_int_area(*p, NS_BINARY_SQUARED_DIFFERENCE, false, &params->scaling);
    } else {
        combine_int_area(*p, params->operation, true, &params->scaling);
    }
}

static bool check_arithmetic_s8(const ns_call *call) {
    const ns_arithmetic_quantized_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_arithmetic_quantized) &&
           ns_broadcast_is_valid(call, NS_DTYPE_INT8, NS_DTYPE_INT8) &&
           (params->operation <= NS_BINARY_MUL ||
            params->operation == NS_BINARY_SQUARED_DIFFERENCE) &&
           params->scaling.a.multiplier.shift <= 0 && params->scaling.b.multiplier.shift <= 0 &&
           ns_output_fits_s8(&params->scaling.output);
}

static ns_status run_arithmetic_s8(const ns_call *call) {
    return map(call, 2, combine_ints);
}

TARGET static void pick_extreme_ints(const area *whole) {
    const area p = *whole;
    const ns_arithmetic_int_params *params = p.call->params;
    const bool is_maximum = params->operation == NS_BINARY_MAXIMUM;
    int8_t *y = (int8_t *)p.output;
    for (int32_t row = 0; row < p.rows; row++, y += p.columns) {
        for (int32_t left = p.columns; left > 0; left -= LANES) {
            const int32_t at = p.columns - left;
            const vi a = ints_at(p.inputs[0], row, at, left);
            const vi b = ints_at(p.inputs[1], row, at, left);
            vi_store_s8(y + at, is_maximum ? vi_max(a, b) : vi_min(a, b), left);
        }
    }
}

static bool check_extreme_s8(const ns_call *call) {
    const ns_arithmetic_int_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_arithmetic_int) &&
           ns_output(call, 0).dtype == NS_DTYPE_INT8 && !params->clamps &&
           (params->operation == NS_BINARY_MAXIMUM || params->operation == NS_BINARY_MINIMUM);
}

static ns_status run_extreme_s8(const ns_call *call) {
    return map(call, 2, pick_extreme_ints);
}

/* Elements of four bytes move as floats, and those of one as int8 values. */
TARGET static void select_elements(const area *whole) {
    const area p = *whole;
    const bool is_wide = ns_dtype_bytes(ns_output(p.call, 0).dtype) == sizeof(float);
    for (int32_t row = 0; row < p.rows; row++) {
        for (int32_t left = p.columns; left > 0; left -= LANES) {
            const int32_t at = p.columns - left;
            const vi holds = ints_at(p.inputs[0], row, at, left) != 0;
            if (is_wide) {
                const vf chosen = vf_select(holds, floats_at(p.inputs[1], row, at, left),
                                            floats_at(p.inputs[2], row, at, left));
                vf_store_part((float *)(void *)p.output + row * p.columns + at, chosen, left);
            } else {
                const vi chosen = (ints_at(p.inputs[1], row, at, left) & holds) |
                                  (ints_at(p.inputs[2], row, at, left) & ~holds);
                vi_store_s8((int8_t *)p.output + row * p.columns + at, chosen, left);
            }
        }
    }
}

static bool check_select(const ns_call *call) {
    const uint32_t bytes = ns_dtype_bytes(ns_output(call, 0).dtype);
    return runs_here(call, &ns_kernel_reference_select) && (bytes == 1 || bytes == sizeof(float));
}

static ns_status run_select(const ns_call *call) {
    return map(call, 3, select_elements);
}

#endif
