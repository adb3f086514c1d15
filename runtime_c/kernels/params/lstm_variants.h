/* An LSTM with any of the parts that LiteRT has beyond the plain one of params/recurrent.h. */
#ifndef NODESTEP_PARAMS_LSTM_VARIANTS_H
#define NODESTEP_PARAMS_LSTM_VARIANTS_H

#include <stdint.h>

#include "params/numeric.h"
#include "params/recurrent.h"

/* The operands of each gate follow one another. Without its weights and bias, the input gate is
 * one minus the forget gate. The width is that of the projection, or else the number of cells. */
enum {
    NS_GATE_INPUT_WEIGHTS,     /* [cells, depth] */
    NS_GATE_RECURRENT_WEIGHTS, /* [cells, width] */
    NS_GATE_BIAS,              /* [cells] */
    NS_GATE_PEEPHOLE,          /* Optional. [cells], by which the cell adds to the gate's sum. */
    NS_GATE_NORM,              /* Optional. [cells], which multiply the normalized sums. */
    NS_GATE_OPERANDS
};

enum {
    NS_VARIANT_INPUT,           /* [batches, steps, depth], or [steps, batches, depth]. */
    NS_VARIANT_HIDDEN,          /* State of [batches, width]. */
    NS_VARIANT_CELL,            /* State of [batches, cells]. */
    NS_VARIANT_PROJECTION,      /* Optional. [width, cells] */
    NS_VARIANT_PROJECTION_BIAS, /* Optional. [width] */
    NS_VARIANT_GATES
};

enum { NS_VARIANT_BYTES_PER_CELL = 16 }; /* Of scratch. */

typedef struct {
    uint32_t time_major;
    uint32_t uses_tanh; /* Otherwise the activation clamps to its range. */
    ns_float_range activation_range;
    ns_float_range cell_range;
    ns_float_range projection_range;
} ns_lstm_variant_float_params;

/* The first three lead to the gate's sum, which is in Q3.12 unless it is normalized. */
typedef struct {
    ns_multiplier from_input;
    ns_multiplier from_hidden;
    ns_multiplier from_cell;
    ns_multiplier from_norm; /* To Q3.12. */
    int32_t least_variance;  /* Stands in for a variance of less than one step. */
} ns_gate_scaling;

enum { NS_MAX_CELL_INTEGER_BITS = 6 };

/* Activations and matrices are int8, biases int32, and the cell and other vectors int16. */
typedef struct {
    uint32_t time_major;
    int32_t input_zero_point;
    int32_t hidden_zero_point;
    ns_gate_scaling gates[NS_GATE_COUNT];
    int32_t cell_integer_bits;
    ns_int_range cell_range;
    ns_multiplier to_shown; /* From the output gate times tanh of the cell. */
    ns_quantized_output shown;
    ns_multiplier to_projected;
    ns_quantized_output projected;
} ns_lstm_variant_quantized_params;

#endif
