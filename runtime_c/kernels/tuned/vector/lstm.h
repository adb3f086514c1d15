/* A float LSTM, with a unit in each lane. It has the operands and the parameters of its reference,
 * but each matrix of weights is [vectors of units, depth, lanes]. The last vector may be short. */
#ifndef NODESTEP_VECTOR_LSTM_H
#define NODESTEP_VECTOR_LSTM_H

#include "params/recurrent.h"
#include "tuned/vector/curves.h"
#include "tuned/vector/results.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/shares.h"

typedef struct {
    const float *matrices[NS_GATE_COUNT];
    int32_t depth;
} gate_weights;

static gate_weights gate_weights_of(const ns_call *call, uint32_t first_input, int32_t depth) {
    gate_weights weights = {.depth = depth};
    for (uint32_t gate = 0; gate < NS_GATE_COUNT; gate++) {
        weights.matrices[gate] = ns_input(call, first_input + gate).data;
    }
    return weights;
}

/* For `count` units from `unit`. */
INLINE void add_to_gates(vf gates[NS_GATE_COUNT], const gate_weights *weights, const float *x,
                         int32_t unit, int32_t count) {
    for (int32_t i = 0, at = unit * weights->depth; i < weights->depth; i++, at += count) {
        UNROLLED for (int32_t gate = 0; gate < NS_GATE_COUNT; gate++) {
            const vf column = vf_load_part(weights->matrices[gate] + at, count);
            gates[gate] = vf_add_product(gates[gate], column, vf_splat(x[i]));
        }
    }
}

static bool check_lstm_f32(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_lstm_f32);
}

TARGET static ns_status run_lstm_f32(const ns_call *call) {
    const ns_lstm_float_params *params = call->params;
    const float_bounds cell_bounds = float_bounds_of(params->cell_range);
    const ns_tensor input = ns_input(call, NS_LSTM_INPUT);
    const ns_tensor output = ns_output(call, 0);
    const int32_t units = output.shape[2];
    const gate_weights forward = gate_weights_of(call, NS_LSTM_INPUT_WEIGHTS, input.shape[2]);
    const gate_weights recurrent = gate_weights_of(call, NS_LSTM_RECURRENT_WEIGHTS, units);
    const gate_weights biases = gate_weights_of(call, NS_LSTM_BIASES, 1);
    float *hiddens = ns_input(call, NS_LSTM_HIDDEN).data;
    float *cells = ns_input(call, NS_LSTM_CELL).data;
    /* In either layout, memory order meets each batch's steps in the order of time. */
    for (int32_t row = 0; row < input.shape[0] * input.shape[1]; row++) {
        const int32_t batch = params->time_major ? row % input.shape[1] : row / input.shape[1];
        const float *x = (const float *)input.data + row * forward.depth;
        float *y = (float *)output.data + row * units;
        float *hidden = hiddens + batch * units;
        for (int32_t unit = 0; unit < units; unit += LANES) {
            const int32_t count = least(units - unit, LANES);
            vf gates[NS_GATE_COUNT];
            UNROLLED for (int32_t gate = 0; gate < NS_GATE_COUNT; gate++) {
                gates[gate] = vf_load_part(biases.matrices[gate] + unit, count);
            }
            add_to_gates(gates, &forward, x, unit, count);
            add_to_gates(gates, &recurrent, hidden, unit, count);
            float *cell = cells + batch * units + unit;
            const vf kept = vf_logistic(gates[NS_GATE_FORGET]) * vf_load_part(cell, count);
            const vf added = vf_logistic(gates[NS_GATE_INPUT]) * vf_tanh(gates[NS_GATE_CELL]);
            const vf updated = clamp_float(kept + added, &cell_bounds);
            vf_store_part(cell, updated, count);
            vf_store_part(y + unit, vf_tanh(updated) * vf_logistic(gates[NS_GATE_OUTPUT]), count);
        }
        memmove(hidden, y, (size_t)units * sizeof *y);
    }
    return NS_OK;
}

#endif
