/* sequence_f32: ONNX's RNN, GRU and LSTM, with their operands and their order of gates.
 *
 * The outputs are the hidden state at every step, the last one, and an LSTM's last cell state.
 * Those at the end may be left out. The scratch is (2 * batches + 2 * gates) * units floats.
 *
 * An LSTM may have 8-bit weights, as in ONNX Runtime's DynamicQuantizeLSTM. They are then
 * transposed, and have a scale and a zero point for each direction, or for each direction and
 * output. The whole input is quantized to uint8 before its product, and so is each step's state. */
#ifndef NODESTEP_PARAMS_SEQUENCE_H
#define NODESTEP_PARAMS_SEQUENCE_H

#include <stdint.h>

/* All but the first three are optional. */
enum {
    NS_SEQUENCE_INPUT,
    NS_SEQUENCE_WEIGHTS,
    NS_SEQUENCE_RECURRENCE,
    NS_SEQUENCE_BIAS,
    NS_SEQUENCE_LENGTHS,
    NS_SEQUENCE_FIRST_HIDDEN,
    NS_SEQUENCE_FIRST_CELL,
    NS_SEQUENCE_PEEPHOLES,
    NS_SEQUENCE_WEIGHTS_SCALE,
    NS_SEQUENCE_WEIGHTS_ZERO_POINT,
    NS_SEQUENCE_RECURRENCE_SCALE,
    NS_SEQUENCE_RECURRENCE_ZERO_POINT,
    NS_SEQUENCE_OPERANDS
};

/* Each is the number of its gates. */
enum { NS_CELL_RNN = 1, NS_CELL_GRU = 3, NS_CELL_LSTM = 4 };

enum { NS_GATE_SIGMOID, NS_GATE_TANH, NS_GATE_RELU };

typedef struct {
    uint32_t gates; /* NS_CELL_* */
    uint32_t steps;
    uint32_t batches;
    uint32_t depth; /* Of the input. */
    uint32_t units;
    uint32_t directions;
    uint32_t last_goes_backwards; /* Of the directions. */
    uint32_t batch_first;
    uint32_t resets_after_product; /* A GRU's linear_before_reset. */
    uint32_t couples_gates;        /* An LSTM's input_forget. */
    float clip;                    /* Bounds each gate before its activation. */
    uint32_t activations[2][3];    /* NS_GATE_*, by direction. */
} ns_sequence_params;

#endif
