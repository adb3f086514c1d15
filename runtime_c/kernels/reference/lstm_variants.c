/* An LSTM with coupled gates, peepholes, layer normalization or a projection, as LiteRT has it. */
#include "params/lstm_variants.h"

#include <math.h>

#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/fixed_point.h"
#include "reference/fixed_point_functions.h"
#include "reference/floating_point.h"
#include "reference/gate_curves.h"
#include "reference/walk.h"

enum { INPUT_COUNT = NS_VARIANT_GATES + NS_GATE_COUNT * NS_GATE_OPERANDS };

/* One step of one batch. The scratch holds each gate's value for each cell. */
typedef struct {
    const ns_call *call;
    uint32_t depth;
    uint32_t cells;
    uint32_t width;
    const void *input;
    void *hidden;
    void *cell;
} lstm_step;

static ns_tensor operand_of(const ns_call *call, uint32_t gate, uint32_t operand) {
    return ns_input(call, NS_VARIANT_GATES + gate * NS_GATE_OPERANDS + operand);
}

static bool is_absent(ns_tensor tensor) {
    return tensor.dtype == NS_DTYPE_NONE;
}

/* NULL for an operand that is absent. */
static const void *data_of(ns_tensor tensor) {
    return is_absent(tensor) ? NULL : tensor.data;
}

static bool is_coupled(const ns_call *call) {
    return is_absent(operand_of(call, NS_GATE_INPUT, NS_GATE_BIAS));
}

/* Each cell then sees only its own output. */
static bool is_diagonal(ns_tensor recurrent_weights) {
    return recurrent_weights.rank == 1;
}

static lstm_step sizes_of(const ns_call *call) {
    return (lstm_step){.call = call,
                       .depth = (uint32_t)ns_input(call, NS_VARIANT_INPUT).shape[2],
                       .cells = operand_of(call, NS_GATE_FORGET, NS_GATE_BIAS).count,
                       .width = (uint32_t)ns_output(call, 0).shape[2]};
}

static bool holds(ns_tensor tensor, ns_dtype dtype, uint32_t rows, uint32_t columns) {
    return tensor.dtype == dtype && ns_has_count(&tensor, rows, columns, 1);
}

static bool may_hold(ns_tensor tensor, ns_dtype dtype, uint32_t count) {
    return is_absent(tensor) || holds(tensor, dtype, count, 1);
}

static bool operands_are_valid(const ns_call *call, uint32_t time_major, ns_dtype dtype,
                               ns_dtype bias_dtype, ns_dtype cell_dtype) {
    const ns_tensor input = ns_input(call, NS_VARIANT_INPUT);
    const ns_tensor hidden = ns_input(call, NS_VARIANT_HIDDEN);
    const ns_tensor cell = ns_input(call, NS_VARIANT_CELL);
    const ns_tensor projection = ns_input(call, NS_VARIANT_PROJECTION);
    const ns_tensor output = ns_output(call, 0);
    if (!ns_is_filled(&input, dtype, 3) || !ns_is_filled(&output, dtype, 3) ||
        input.shape[0] != output.shape[0] || input.shape[1] != output.shape[1]) {
        return false;
    }
    const lstm_step sizes = sizes_of(call);
    const uint32_t cells = sizes.cells;
    const uint32_t batches = (uint32_t)input.shape[time_major ? 1 : 0];
    for (uint32_t gate = is_coupled(call) ? NS_GATE_FORGET : 0; gate < NS_GATE_COUNT; gate++) {
        const ns_tensor recurrent = operand_of(call, gate, NS_GATE_RECURRENT_WEIGHTS);
        const bool may_be_diagonal = dtype == NS_DTYPE_FLOAT32 && sizes.width == cells;
        if (!holds(operand_of(call, gate, NS_GATE_INPUT_WEIGHTS), dtype, cells, sizes.depth) ||
            !(is_diagonal(recurrent) ? may_be_diagonal && holds(recurrent, dtype, cells, 1)
                                     : holds(recurrent, dtype, cells, sizes.width)) ||
            !holds(operand_of(call, gate, NS_GATE_BIAS), bias_dtype, cells, 1) ||
            !may_hold(operand_of(call, gate, NS_GATE_PEEPHOLE), cell_dtype, cells) ||
            !may_hold(operand_of(call, gate, NS_GATE_NORM), cell_dtype, cells)) {
            return false;
        }
    }
    return cells > 0 && cells <= call->scratch_bytes / NS_VARIANT_BYTES_PER_CELL &&
           (is_absent(projection) ? sizes.width == cells
                                  : holds(projection, dtype, sizes.width, cells)) &&
           may_hold(ns_input(call, NS_VARIANT_PROJECTION_BIAS), bias_dtype, sizes.width) &&
           hidden.role == NS_ROLE_STATE && holds(hidden, dtype, batches, sizes.width) &&
           cell.role == NS_ROLE_STATE && holds(cell, cell_dtype, batches, cells);
}

/* `advance` updates the cell and the hidden state. */
static ns_status run_sequence(const ns_call *call, uint32_t time_major,
                              void (*advance)(const lstm_step *step)) {
    const ns_tensor input = ns_input(call, NS_VARIANT_INPUT);
    const ns_tensor hidden = ns_input(call, NS_VARIANT_HIDDEN);
    const ns_tensor cell = ns_input(call, NS_VARIANT_CELL);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t inner = (uint32_t)input.shape[1];
    lstm_step step = sizes_of(call);
    for (uint32_t row = 0; row < input.count / step.depth; row++) {
        const uint32_t batch = time_major ? row % inner : row / inner;
        step.input = ns_element_at(&input, row * step.depth);
        step.hidden = ns_element_at(&hidden, batch * step.width);
        step.cell = ns_element_at(&cell, batch * step.cells);
        advance(&step);
        memcpy(ns_element_at(&output, row * step.width), step.hidden,
               step.width * ns_dtype_bytes(output.dtype));
    }
    return NS_OK;
}

static float row_times_f32(const float *matrix, uint32_t row, const float *x, uint32_t count) {
    float sum = 0.0f;
    for (uint32_t i = 0; i < count; i++) {
        sum += matrix[row * count + i] * x[i];
    }
    return sum;
}

static void normalize_f32(float *sums, const float *weights, uint32_t count) {
    float total = 0.0f;
    for (uint32_t i = 0; i < count; i++) {
        total += sums[i];
    }
    for (uint32_t i = 0; i < count; i++) {
        sums[i] -= total / (float)count;
    }
    const float spread = sqrtf(row_times_f32(sums, 0, sums, count) / (float)count + 1e-8f);
    for (uint32_t i = 0; i < count; i++) {
        sums[i] = sums[i] / spread * weights[i];
    }
}

static float activate_f32(const ns_lstm_variant_float_params *params, float x) {
    return params->uses_tanh ? tanhf(x) : ns_clamp_float(x, params->activation_range);
}

static float *gate_f32(const lstm_step *step, uint32_t gate) {
    const ns_call *call = step->call;
    const float *from_input = operand_of(call, gate, NS_GATE_INPUT_WEIGHTS).data;
    const ns_tensor recurrent = operand_of(call, gate, NS_GATE_RECURRENT_WEIGHTS);
    const float *from_hidden = recurrent.data;
    const float *hidden = step->hidden;
    const float *bias = operand_of(call, gate, NS_GATE_BIAS).data;
    const float *peephole = data_of(operand_of(call, gate, NS_GATE_PEEPHOLE));
    const float *norm = data_of(operand_of(call, gate, NS_GATE_NORM));
    float *values = (float *)call->scratch + gate * step->cells;
    for (uint32_t i = 0; i < step->cells; i++) {
        values[i] = row_times_f32(from_input, i, step->input, step->depth) +
                    (is_diagonal(recurrent) ? from_hidden[i] * hidden[i]
                                            : row_times_f32(from_hidden, i, hidden, step->width)) +
                    (peephole ? peephole[i] * ((const float *)step->cell)[i] : 0.0f);
    }
    if (norm) {
        normalize_f32(values, norm, step->cells);
    }
    for (uint32_t i = 0; i < step->cells; i++) {
        const float sum = values[i] + bias[i];
        values[i] =
            gate == NS_GATE_CELL ? activate_f32(call->params, sum) : 1.0f / (1.0f + expf(-sum));
    }
    return values;
}

static void advance_f32(const lstm_step *step) {
    const ns_lstm_variant_float_params *params = step->call->params;
    const float *admit = is_coupled(step->call) ? NULL : gate_f32(step, NS_GATE_INPUT);
    const float *keep = gate_f32(step, NS_GATE_FORGET);
    const float *candidate = gate_f32(step, NS_GATE_CELL);
    float *cell = step->cell;
    for (uint32_t i = 0; i < step->cells; i++) {
        const float added = candidate[i] * (admit ? admit[i] : 1.0f - keep[i]);
        cell[i] = ns_clamp_float(keep[i] * cell[i] + added, params->cell_range);
    }
    /* The output gate's peephole sees the new cell. */
    float *shown = gate_f32(step, NS_GATE_OUTPUT);
    for (uint32_t i = 0; i < step->cells; i++) {
        shown[i] *= activate_f32(params, cell[i]);
    }
    const float *projection = data_of(ns_input(step->call, NS_VARIANT_PROJECTION));
    const float *bias = data_of(ns_input(step->call, NS_VARIANT_PROJECTION_BIAS));
    float *hidden = step->hidden;
    for (uint32_t i = 0; i < step->width; i++) {
        if (projection) {
            const float sum = row_times_f32(projection, i, shown, step->cells);
            hidden[i] = ns_clamp_float(bias ? sum + bias[i] : sum, params->projection_range);
        } else {
            hidden[i] = shown[i];
        }
    }
}

static bool check_variant_f32(const ns_call *call) {
    const ns_lstm_variant_float_params *params = call->params;
    const ns_dtype real = NS_DTYPE_FLOAT32;
    return ns_has_signature(call, INPUT_COUNT, 1, sizeof *params) &&
           operands_are_valid(call, params->time_major, real, real, real);
}

static ns_status run_variant_f32(const ns_call *call) {
    const ns_lstm_variant_float_params *params = call->params;
    return run_sequence(call, params->time_major, advance_f32);
}

NS_KERNEL(reference, lstm_variant_f32, check_variant_f32, run_variant_f32);

enum { GATE_INTEGER_BITS = 3, NORM_ONE = 1 << 10 };

static int32_t row_times_s8(const int8_t *matrix, uint32_t row, const int8_t *x, int32_t zero_point,
                            uint32_t count) {
    int32_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        sum = ns_wrapping_add(sum, matrix[row * count + i] * (x[i] - zero_point));
    }
    return sum;
}

/* A gate's sum saturates after each of its parts. */
static int16_t accumulate(int32_t sum, int32_t part, ns_multiplier multiplier) {
    const ns_quantized_output onto_sum = {sum, {INT16_MIN, INT16_MAX}};
    return (int16_t)ns_requantize(part, multiplier, &onto_sum);
}

static void normalize_s16(int16_t *sums, const int16_t *weights, const int32_t *bias,
                          uint32_t count, const ns_gate_scaling *scaling) {
    int64_t total = 0;
    int64_t squares = 0;
    for (uint32_t i = 0; i < count; i++) {
        total += sums[i];
        squares += sums[i] * sums[i];
    }
    /* As in LiteRT, the reciprocal of the count is rounded down. */
    const int64_t squared_one = NORM_ONE * NORM_ONE;
    const int64_t mean = total * NORM_ONE / count;
    const int64_t variance = (squares * (squared_one / count) - mean * mean) / squared_one;
    const ns_multiplier over_spread =
        ns_inverse_root(variance < 1 ? scaling->least_variance : (int32_t)variance);
    for (uint32_t i = 0; i < count; i++) {
        const int32_t normal = ns_rescale(sums[i] * NORM_ONE - (int32_t)mean, over_spread);
        const int32_t weighted = ns_wrapping_add((int32_t)((int64_t)normal * weights[i]), bias[i]);
        sums[i] = accumulate(0, ns_rounding_shift_right(weighted, 10), scaling->from_norm);
    }
}

static int16_t *gate_s8(const lstm_step *step, uint32_t gate) {
    const ns_call *call = step->call;
    const ns_lstm_variant_quantized_params *params = call->params;
    const ns_gate_scaling *scaling = &params->gates[gate];
    const int8_t *from_input = operand_of(call, gate, NS_GATE_INPUT_WEIGHTS).data;
    const int8_t *from_hidden = operand_of(call, gate, NS_GATE_RECURRENT_WEIGHTS).data;
    const int32_t *bias = operand_of(call, gate, NS_GATE_BIAS).data;
    const int16_t *peephole = data_of(operand_of(call, gate, NS_GATE_PEEPHOLE));
    const int16_t *norm = data_of(operand_of(call, gate, NS_GATE_NORM));
    const int16_t *cell = step->cell;
    int16_t *values = (int16_t *)call->scratch + gate * step->cells;
    for (uint32_t i = 0; i < step->cells; i++) {
        const int32_t input =
            row_times_s8(from_input, i, step->input, params->input_zero_point, step->depth);
        const int32_t hidden =
            row_times_s8(from_hidden, i, step->hidden, params->hidden_zero_point, step->width);
        values[i] = accumulate(0, ns_wrapping_add(input, norm ? 0 : bias[i]), scaling->from_input);
        values[i] = accumulate(values[i], hidden, scaling->from_hidden);
        if (peephole) {
            values[i] = accumulate(values[i], peephole[i] * cell[i], scaling->from_cell);
        }
    }
    if (norm) {
        normalize_s16(values, norm, bias, step->cells, scaling);
    }
    for (uint32_t i = 0; i < step->cells; i++) {
        values[i] = (int16_t)(gate == NS_GATE_CELL ? ns_gate_tanh : ns_gate_logistic)(
            values[i], GATE_INTEGER_BITS);
    }
    return values;
}

static void advance_s8(const lstm_step *step) {
    const ns_lstm_variant_quantized_params *params = step->call->params;
    const int16_t *admit = is_coupled(step->call) ? NULL : gate_s8(step, NS_GATE_INPUT);
    const int16_t *keep = gate_s8(step, NS_GATE_FORGET);
    const int16_t *candidate = gate_s8(step, NS_GATE_CELL);
    int16_t *cell = step->cell;
    for (uint32_t i = 0; i < step->cells; i++) {
        const int32_t added = candidate[i] * (admit ? admit[i] : INT16_MAX - keep[i]);
        const int32_t sum = ns_rounding_shift_right(keep[i] * cell[i], 15) +
                            ns_rounding_shift_right(added, 15 + params->cell_integer_bits);
        cell[i] = (int16_t)ns_clamp_int(sum, params->cell_range);
    }
    const int16_t *show = gate_s8(step, NS_GATE_OUTPUT);
    const int8_t *projection = data_of(ns_input(step->call, NS_VARIANT_PROJECTION));
    const int32_t *bias = data_of(ns_input(step->call, NS_VARIANT_PROJECTION_BIAS));
    int8_t *hidden = step->hidden;
    /* The input gate is done with, so its room holds what is to be projected. */
    int8_t *shown = projection ? step->call->scratch : hidden;
    for (uint32_t i = 0; i < step->cells; i++) {
        const int32_t product = show[i] * ns_gate_tanh(cell[i], params->cell_integer_bits);
        shown[i] = (int8_t)ns_requantize(product, params->to_shown, &params->shown);
    }
    for (uint32_t i = 0; projection && i < step->width; i++) {
        const int32_t sum =
            row_times_s8(projection, i, shown, params->shown.zero_point, step->cells);
        hidden[i] = (int8_t)ns_requantize(ns_wrapping_add(sum, bias ? bias[i] : 0),
                                          params->to_projected, &params->projected);
    }
}

static bool check_variant_s8(const ns_call *call) {
    const ns_lstm_variant_quantized_params *params = call->params;
    if (!ns_has_signature(call, INPUT_COUNT, 1, sizeof *params)) {
        return false;
    }
    for (uint32_t gate = 0; gate < NS_GATE_COUNT; gate++) {
        const ns_gate_scaling *each = &params->gates[gate];
        if (!ns_multiplier_is_valid(each->from_input) ||
            !ns_multiplier_is_valid(each->from_hidden) ||
            !ns_multiplier_is_valid(each->from_cell) || !ns_multiplier_is_valid(each->from_norm)) {
            return false;
        }
    }
    return ns_fits_s8(params->input_zero_point) && ns_fits_s8(params->hidden_zero_point) &&
           ns_fits_s16(params->shown.zero_point) && params->cell_integer_bits >= 0 &&
           params->cell_integer_bits <= NS_MAX_CELL_INTEGER_BITS &&
           ns_multiplier_is_valid(params->to_shown) &&
           ns_multiplier_is_valid(params->to_projected) &&
           operands_are_valid(call, params->time_major, NS_DTYPE_INT8, NS_DTYPE_INT32,
                              NS_DTYPE_INT16);
}

static ns_status run_variant_s8(const ns_call *call) {
    const ns_lstm_variant_quantized_params *params = call->params;
    return run_sequence(call, params->time_major, advance_s8);
}

NS_KERNEL(reference, lstm_variant_s8, check_variant_s8, run_variant_s8);
