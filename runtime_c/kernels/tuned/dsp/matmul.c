/* Matrix products, four columns at a time. Neither factor need be a constant, so none is packed. */
#include "params/dsp.h"
#include "reference/factors.h"
#include "reference/fixed_point.h"

enum { COLUMNS = NS_DSP_MATMUL_COLUMNS };

#define EACH_COLUMN(c) _Pragma("GCC unroll 4") for (uint32_t c = 0; c < COLUMNS; c++)

/* The last group starts early and repeats some columns, so that none is partial. */
static uint32_t group_at(uint32_t column, uint32_t columns) {
    return columns - column < COLUMNS ? columns - COLUMNS : column;
}

static bool check_f32(const ns_call *call) {
    const ns_matmul_params *params = call->params;
    return ns_matmul_f32_is_valid(call) && params->columns >= COLUMNS;
}

static ns_status run_f32(const ns_call *call) {
    const ns_matmul_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    const float *a = ns_input(call, 0).data, *b = ns_input(call, 1).data;
    const uint32_t columns = params->columns, depth = params->depth;
    for (uint32_t row = 0; row < output.count / columns; row++) {
        const ns_factors at = ns_factors_of(params, row);
        for (uint32_t column = 0; column < columns; column += COLUMNS) {
            const uint32_t first = group_at(column, columns);
            const float *w = b + at.b + first * at.column_step;
            float sums[COLUMNS] = {0}, *y = (float *)output.data + row * columns + first;
            for (uint32_t k = 0; k < depth; k++) {
                const float x = a[at.a + k * at.a_step];
                EACH_COLUMN(c) sums[c] += x * w[k * at.b_step + c * at.column_step];
            }
            EACH_COLUMN(c) y[c] = sums[c];
        }
    }
    return NS_OK;
}

NS_KERNEL(dsp, matmul_f32, check_f32, run_f32);

static bool check_s8(const ns_call *call) {
    const ns_matmul_quantized_params *params = call->params;
    return ns_matmul_quantized_is_valid(call) && ns_output(call, 0).dtype == NS_DTYPE_INT8 &&
           params->shape.columns >= COLUMNS;
}

static ns_status run_s8(const ns_call *call) {
    const ns_matmul_quantized_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    const int8_t *a = ns_input(call, 0).data, *b = ns_input(call, 1).data;
    const uint32_t columns = params->shape.columns, depth = params->shape.depth;
    const int32_t a_zero_point = params->a_zero_point;
    for (uint32_t row = 0; row < output.count / columns; row++) {
        const ns_factors at = ns_factors_of(&params->shape, row);
        /* b's zero point subtracts the same amount from every column. Sums wrap, as the reference's
         * do. */
        uint32_t start = 0;
        for (uint32_t k = 0; k < depth; k++) {
            start -= (uint32_t)((a[at.a + k * at.a_step] - a_zero_point) * params->b_zero_point);
        }
        for (uint32_t column = 0; column < columns; column += COLUMNS) {
            const uint32_t first = group_at(column, columns);
            const int8_t *w = b + at.b + first * at.column_step;
            int8_t *y = (int8_t *)output.data + row * columns + first;
            uint32_t sums[COLUMNS] = {start, start, start, start};
            for (uint32_t k = 0; k < depth; k++) {
                const int32_t x = a[at.a + k * at.a_step] - a_zero_point;
                EACH_COLUMN(c) sums[c] += (uint32_t)(x * w[k * at.b_step + c * at.column_step]);
            }
            EACH_COLUMN(c) {
                y[c] = (int8_t)ns_requantize((int32_t)sums[c], params->multiplier, &params->output);
            }
        }
    }
    return NS_OK;
}

NS_KERNEL(dsp, matmul_s8, check_s8, run_s8);
