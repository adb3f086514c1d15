/* The logistic function and tanh in 16-bit arithmetic, by the methods of gemmlowp, as LiteRT's
 * LSTM computes them. They take an int16 with `integer_bits`, at most 6, and give Q0.15. */
#ifndef NODESTEP_REFERENCE_GATE_CURVES_H
#define NODESTEP_REFERENCE_GATE_CURVES_H

#include <stdint.h>

int32_t ns_gate_logistic(int32_t x, int32_t integer_bits);
int32_t ns_gate_tanh(int32_t x, int32_t integer_bits);

#endif
