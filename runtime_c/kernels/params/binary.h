/* Element-wise operators of two inputs, which broadcast as in numpy. */
#ifndef NODESTEP_PARAMS_BINARY_H
#define NODESTEP_PARAMS_BINARY_H

#include <stdint.h>

#include "params/numeric.h"

/* The most that still lets two differences of int8 values be shifted and added in an int32_t. */
enum { NS_MAX_ADD_S8_LEFT_SHIFT = 22 };

typedef struct {
    int32_t zero_point;
    ns_multiplier multiplier; /* Below one: brings this input to the scale of the sum. */
} ns_addend;

typedef struct {
    int32_t left_shift; /* Gives the inputs fractional bits before they are rescaled. */
    ns_addend a;
    ns_addend b;
    ns_multiplier output_multiplier;
    ns_quantized_output output;
} ns_add_quantized_params;

typedef struct {
    ns_float_range range;
} ns_binary_float_params;

/* Integer division rounds towards zero, and fails the node if the divisor is 0. Other integer
 * results wrap. On bools, the minimum is "and" and the maximum is "or". */
typedef enum {
    NS_BINARY_ADD,
    NS_BINARY_SUB,
    NS_BINARY_MUL,
    NS_BINARY_DIV,
    NS_BINARY_FLOOR_DIV,
    NS_BINARY_FLOOR_MOD, /* Has the sign of the divisor. */
    NS_BINARY_MAXIMUM,
    NS_BINARY_MINIMUM,
    NS_BINARY_SQUARED_DIFFERENCE,
    NS_BINARY_POW,  /* Floats only. */
    NS_BINARY_PRELU /* Floats only: a where it is not negative, else a * b. */
} ns_binary_operation;

typedef struct {
    uint32_t operation; /* ns_binary_operation */
    ns_float_range range;
} ns_arithmetic_float_params;

typedef struct {
    uint32_t operation; /* ns_binary_operation */
    uint32_t clamps;    /* Whether `range` applies. */
    ns_int_range range;
} ns_arithmetic_int_params;

/* The possible results of comparing two numbers. */
enum { NS_ORDER_LESS = 1, NS_ORDER_EQUAL = 2, NS_ORDER_GREATER = 4, NS_ORDER_UNORDERED = 8 };

typedef struct {
    uint32_t true_for; /* NS_ORDER_* bits. */
} ns_compare_params;

/* Of int8 or int16 values, in TFLite's ways:
 *
 *   ADD, SUB, SQUARED_DIFFERENCE  as add_s8 does;
 *   MUL, DIV                      from the zero points and the output's multiplier alone;
 *   PRELU                         as MUL below zero, and by a's multiplier elsewhere. */
typedef struct {
    uint32_t operation; /* ns_binary_operation */
    ns_add_quantized_params scaling;
} ns_arithmetic_quantized_params;

typedef struct {
    uint32_t true_for; /* NS_ORDER_* bits. */
    int32_t left_shift;
    ns_addend a;
    ns_addend b;
} ns_compare_quantized_params;

#endif
