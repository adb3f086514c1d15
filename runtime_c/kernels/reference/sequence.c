/* ONNX's recurrent layers. */
#include <math.h>

#include "params/sequence.h"
#include "reference/bytes.h"
#include "reference/checks.h"
#include "reference/floating_point.h"
#include "reference/walk.h"

/* The input's weights or the state's, and what they are applied with. */
typedef struct {
    ns_tensor weights;
    ns_tensor scales;
    ns_tensor zero_points;
    const float *bias; /* Of this direction, or NULL. */
    uint32_t depth;
    ns_byte_encoding encoding; /* Of the vectors, for 8-bit weights. */
    float *sums;               /* One for each gate and unit. */
} projection;

typedef struct {
    const ns_sequence_params *params;
    uint32_t direction;
    projection input;
    projection state;
    const float *peepholes; /* Of this direction, or NULL. */
} layer;

/* Output `index` is numbered across directions. */
static float weigh_bytes(const projection *p, const float *vector, uint32_t index, uint32_t width) {
    const uint32_t channel = index / (p->weights.count / p->depth / p->scales.count);
    const uint32_t first = index / width * width * p->depth + index % width;
    const int32_t zero_point = ns_byte_at(&p->zero_points, channel);
    uint32_t sum = 0; /* Unsigned, so that it may wrap. */
    for (uint32_t k = 0; k < p->depth; k++) {
        sum += (uint32_t)((ns_encode(vector[k], p->encoding) - p->encoding.zero_point) *
                          (ns_byte_at(&p->weights, first + k * width) - zero_point));
    }
    return (float)(int32_t)sum * (p->encoding.scale * ((const float *)p->scales.data)[channel]);
}

static float weigh_floats(const projection *p, const float *vector, uint32_t index) {
    const float *weights = (const float *)p->weights.data + index * p->depth;
    float sum = 0;
    for (uint32_t k = 0; k < p->depth; k++) {
        sum += weights[k] * vector[k];
    }
    return sum;
}

/* Fills in the sums of the gates from `first` up to `end`. */
static void project(const layer *l, const projection *p, const float *vector, uint32_t first,
                    uint32_t end) {
    const uint32_t width = l->params->gates * l->params->units;
    for (uint32_t i = first * l->params->units; i < end * l->params->units; i++) {
        const uint32_t index = l->direction * width + i;
        const float sum = ns_is_byte(p->weights.dtype) ? weigh_bytes(p, vector, index, width)
                                                       : weigh_floats(p, vector, index);
        p->sums[i] = p->bias ? sum + p->bias[i] : sum;
    }
}

static float activate(const layer *l, uint32_t which, float x) {
    switch (l->params->activations[l->direction][which]) {
    case NS_GATE_SIGMOID:
        return 1 / (1 + expf(-x));
    case NS_GATE_TANH:
        return tanhf(x);
    default:
        return x < 0 ? 0 : x;
    }
}

static float gate(const layer *l, uint32_t which, float x) {
    const ns_float_range range = {-l->params->clip, l->params->clip};
    return activate(l, which, ns_clamp_float(x, range));
}

static float sum_at(const layer *l, uint32_t gate_index, uint32_t unit) {
    const uint32_t i = gate_index * l->params->units + unit;
    return l->input.sums[i] + l->state.sums[i];
}

static void step_rnn(const layer *l, float *hidden) {
    project(l, &l->state, hidden, 0, NS_CELL_RNN);
    for (uint32_t u = 0; u < l->params->units; u++) {
        hidden[u] = gate(l, 0, sum_at(l, 0, u));
    }
}

/* `reset` is room for one value for each unit. */
static void step_gru(const layer *l, float *hidden, float *reset) {
    enum { UPDATE, RESET, CANDIDATE };
    const uint32_t units = l->params->units;
    const bool resets_after = l->params->resets_after_product != 0;
    project(l, &l->state, hidden, UPDATE, CANDIDATE);
    for (uint32_t u = 0; u < units; u++) {
        reset[u] = gate(l, 0, sum_at(l, RESET, u)) * (resets_after ? 1 : hidden[u]);
    }
    project(l, &l->state, resets_after ? hidden : reset, CANDIDATE, NS_CELL_GRU);
    for (uint32_t u = 0; u < units; u++) {
        if (resets_after) {
            l->state.sums[CANDIDATE * units + u] *= reset[u];
        }
        const float update = gate(l, 0, sum_at(l, UPDATE, u));
        hidden[u] = (1 - update) * gate(l, 1, sum_at(l, CANDIDATE, u)) + update * hidden[u];
    }
}

static float lstm_gate(const layer *l, uint32_t gate_index, uint32_t unit, float cell) {
    const float seen = l->peepholes ? l->peepholes[gate_index * l->params->units + unit] * cell : 0;
    return gate(l, 0, sum_at(l, gate_index, unit) + seen);
}

static void step_lstm(const layer *l, float *hidden, float *cell) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    project(l, &l->state, hidden, INPUT, NS_CELL_LSTM);
    for (uint32_t u = 0; u < l->params->units; u++) {
        const float input = lstm_gate(l, INPUT, u, cell[u]);
        const float kept = l->params->couples_gates ? 1 - input : lstm_gate(l, FORGET, u, cell[u]);
        cell[u] = kept * cell[u] + input * gate(l, 1, sum_at(l, CANDIDATE, u));
        hidden[u] = lstm_gate(l, OUTPUT, u, cell[u]) * activate(l, 2, cell[u]);
    }
}

static void step(const layer *l, const float *x, float *hidden, float *cell) {
    project(l, &l->input, x, 0, l->params->gates);
    if (l->params->gates == NS_CELL_LSTM) {
        step_lstm(l, hidden, cell);
    } else if (l->params->gates == NS_CELL_GRU) {
        step_gru(l, hidden, cell);
    } else {
        step_rnn(l, hidden);
    }
}

/* NULL if the tensor is absent. */
static float *floats_from(ns_tensor tensor, uint32_t index) {
    return tensor.dtype == NS_DTYPE_NONE ? NULL : (float *)tensor.data + index;
}

/* A source that is NULL holds zeros, and a destination that is NULL is not wanted. */
static void copy_state(float *to, const float *from, uint32_t units) {
    for (uint32_t u = 0; to && u < units; u++) {
        to[u] = from ? from[u] : 0;
    }
}

/* Where a state lies among those of `steps` steps. */
static uint32_t state_index(const layer *l, uint32_t time, uint32_t steps, uint32_t batch) {
    const ns_sequence_params *p = l->params;
    return p->units * (p->batch_first ? (batch * steps + time) * p->directions + l->direction
                                      : (time * p->directions + l->direction) * p->batches + batch);
}

static uint32_t length_of(const ns_call *call, uint32_t batch) {
    const uint32_t *lengths = ns_input(call, NS_SEQUENCE_LENGTHS).data;
    return lengths ? lengths[batch] : ((const ns_sequence_params *)call->params)->steps;
}

static layer layer_of(const ns_call *call, uint32_t direction, float *sums) {
    const ns_sequence_params *p = call->params;
    const uint32_t width = p->gates * p->units;
    const ns_tensor bias = ns_input(call, NS_SEQUENCE_BIAS);
    return (layer){
        .params = p,
        .direction = direction,
        .input = {.weights = ns_input(call, NS_SEQUENCE_WEIGHTS),
                  .scales = ns_input(call, NS_SEQUENCE_WEIGHTS_SCALE),
                  .zero_points = ns_input(call, NS_SEQUENCE_WEIGHTS_ZERO_POINT),
                  .bias = floats_from(bias, 2 * direction * width),
                  .depth = p->depth,
                  .sums = sums},
        .state = {.weights = ns_input(call, NS_SEQUENCE_RECURRENCE),
                  .scales = ns_input(call, NS_SEQUENCE_RECURRENCE_SCALE),
                  .zero_points = ns_input(call, NS_SEQUENCE_RECURRENCE_ZERO_POINT),
                  .bias = floats_from(bias, (2 * direction + 1) * width),
                  .depth = p->units,
                  .sums = sums + width},
        .peepholes = floats_from(ns_input(call, NS_SEQUENCE_PEEPHOLES), direction * 3 * p->units)};
}

static void run_direction(const ns_call *call, uint32_t direction) {
    const ns_sequence_params *p = call->params;
    const ns_tensor x = ns_input(call, NS_SEQUENCE_INPUT);
    const uint32_t units = p->units;
    const bool backwards = p->last_goes_backwards && direction + 1 == p->directions;
    float *hidden = call->scratch;
    float *cell = hidden + p->batches * units;
    layer l = layer_of(call, direction, cell + p->batches * units);
    if (ns_is_byte(l.input.weights.dtype)) {
        l.input.encoding = ns_encoding_of(x.data, x.count);
    }
    for (uint32_t b = 0; b < p->batches; b++) {
        const uint32_t at = state_index(&l, 0, 1, b);
        const float *first_hidden = floats_from(ns_input(call, NS_SEQUENCE_FIRST_HIDDEN), at);
        const float *first_cell = floats_from(ns_input(call, NS_SEQUENCE_FIRST_CELL), at);
        /* An empty sequence ends in zeros, as in ONNX Runtime. */
        copy_state(hidden + b * units, length_of(call, b) ? first_hidden : NULL, units);
        copy_state(cell + b * units, length_of(call, b) ? first_cell : NULL, units);
    }
    for (uint32_t done = 0; done < p->steps; done++) {
        if (ns_is_byte(l.state.weights.dtype)) {
            l.state.encoding = ns_encoding_of(hidden, p->batches * units);
        }
        for (uint32_t b = 0; b < p->batches; b++) {
            const bool has_ended = done >= length_of(call, b);
            const uint32_t time = backwards && !has_ended ? length_of(call, b) - 1 - done : done;
            const uint32_t row = p->batch_first ? b * p->steps + time : time * p->batches + b;
            if (!has_ended) {
                step(&l, floats_from(x, row * p->depth), hidden + b * units, cell + b * units);
            }
            copy_state(floats_from(ns_output(call, 0), state_index(&l, time, p->steps, b)),
                       has_ended ? NULL : hidden + b * units, units);
        }
    }
    for (uint32_t b = 0; b < p->batches; b++) {
        const uint32_t at = state_index(&l, 0, 1, b);
        copy_state(floats_from(ns_output(call, 1), at), hidden + b * units, units);
        copy_state(floats_from(ns_output(call, 2), at), cell + b * units, units);
    }
}

static ns_status run_sequence(const ns_call *call) {
    const ns_sequence_params *params = call->params;
    for (uint32_t batch = 0; batch < params->batches; batch++) {
        if (length_of(call, batch) > params->steps) {
            return ns_fail(call, "a sequence's length is negative, or more than the input holds");
        }
    }
    for (uint32_t direction = 0; direction < params->directions; direction++) {
        run_direction(call, direction);
    }
    return NS_OK;
}

static bool is_absent_or(ns_tensor tensor, ns_dtype dtype, uint32_t a, uint32_t b, uint32_t c) {
    return tensor.dtype == NS_DTYPE_NONE ||
           (tensor.dtype == dtype && ns_has_count(&tensor, a, b, c));
}

static bool weights_are_valid(const ns_call *call, uint32_t index, uint32_t scale, uint32_t depth) {
    const ns_sequence_params *p = call->params;
    const ns_tensor weights = ns_input(call, index);
    const ns_tensor scales = ns_input(call, scale);
    const ns_tensor zero_points = ns_input(call, scale + 1);
    return weights.count > 0 && ns_has_count(&weights, p->directions * p->gates, p->units, depth) &&
           (weights.dtype == NS_DTYPE_FLOAT32 ||
            (ns_is_byte(weights.dtype) && scales.dtype == NS_DTYPE_FLOAT32 &&
             (scales.count == p->directions || scales.count == weights.count / depth) &&
             zero_points.dtype == weights.dtype && zero_points.count == scales.count));
}

static bool is_state(ns_tensor tensor, const ns_sequence_params *p, uint32_t steps) {
    return is_absent_or(tensor, NS_DTYPE_FLOAT32, steps * p->batches, p->directions, p->units);
}

static bool check_sequence(const ns_call *call) {
    const ns_sequence_params *p = call->params;
    const ns_tensor x = ns_input(call, NS_SEQUENCE_INPUT);
    return call->input_count == NS_SEQUENCE_OPERANDS && call->output_count <= 3 &&
           call->params_bytes == sizeof *p && (p->directions == 1 || p->directions == 2) &&
           (p->gates == NS_CELL_RNN || p->gates == NS_CELL_GRU || p->gates == NS_CELL_LSTM) &&
           ns_is_filled(&x, NS_DTYPE_FLOAT32, 3) &&
           ns_has_count(&x, p->steps, p->batches, p->depth) &&
           weights_are_valid(call, NS_SEQUENCE_WEIGHTS, NS_SEQUENCE_WEIGHTS_SCALE, p->depth) &&
           weights_are_valid(call, NS_SEQUENCE_RECURRENCE, NS_SEQUENCE_RECURRENCE_SCALE,
                             p->units) &&
           is_absent_or(ns_input(call, NS_SEQUENCE_BIAS), NS_DTYPE_FLOAT32, 2 * p->directions,
                        p->gates, p->units) &&
           is_absent_or(ns_input(call, NS_SEQUENCE_LENGTHS), NS_DTYPE_INT32, p->batches, 1, 1) &&
           is_absent_or(ns_input(call, NS_SEQUENCE_PEEPHOLES), NS_DTYPE_FLOAT32, p->directions, 3,
                        p->units) &&
           is_state(ns_input(call, NS_SEQUENCE_FIRST_HIDDEN), p, 1) &&
           is_state(ns_input(call, NS_SEQUENCE_FIRST_CELL), p, 1) &&
           is_state(ns_output(call, 0), p, p->steps) && is_state(ns_output(call, 1), p, 1) &&
           is_state(ns_output(call, 2), p, 1) &&
           call->scratch_bytes / sizeof(float) / 2 / p->units >= p->batches + p->gates;
}

NS_KERNEL(reference, sequence_f32, check_sequence, run_sequence);
