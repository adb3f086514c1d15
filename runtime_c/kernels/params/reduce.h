/* Operators that combine the elements along some axes of one input. */
#ifndef NODESTEP_PARAMS_REDUCE_H
#define NODESTEP_PARAMS_REDUCE_H

#include <stdint.h>

#include "params/numeric.h"
#include "params/walk.h"

typedef enum {
    NS_REDUCE_SUM,
    NS_REDUCE_MAX,
    NS_REDUCE_MIN,
    NS_REDUCE_PROD,
    NS_REDUCE_MEAN, /* This and those below are for floats only. */
    NS_REDUCE_L1,
    NS_REDUCE_SUM_SQUARE,
    NS_REDUCE_L2
} ns_reduce_operation;

/* `kept` visits the first element of each output's group, and `reduced` the group from there. */
typedef struct {
    ns_walk kept;
    ns_walk reduced;
} ns_groups;

typedef struct {
    uint32_t operation; /* ns_reduce_operation */
    ns_groups groups;
} ns_reduce_params;

/* mean_int takes an ns_groups, and rounds towards zero. */

/* A sum of int8 or int16 values. The multiplier of a mean includes the division. In
 * product_quantized, the multiplier applies after each multiplication and at the end. */
typedef struct {
    ns_groups groups;
    int32_t input_zero_point;
    ns_multiplier multiplier;
    ns_quantized_output output;
} ns_sum_quantized_params;

/* The position of the largest or the smallest element. */
typedef struct {
    ns_along_axis along;
    uint32_t smallest;
    uint32_t last; /* Whether the last of equal elements wins, and not the first. */
} ns_arg_extreme_params;

typedef struct {
    ns_along_axis along;
    uint32_t exclusive; /* Whether an element is left out of its own sum. */
    uint32_t reverse;
} ns_cumsum_params;

/* How add_n_s8 and cumsum_s8 sum: from `start`, each value less the zero point, times 2^19. */
enum { NS_RUNNING_SUM_BITS = 19 };

typedef struct {
    int32_t start;
    int32_t input_zero_point;
    ns_multiplier multiplier;
    ns_quantized_output output;
} ns_running_sum_params;

typedef struct {
    ns_cumsum_params order;
    ns_running_sum_params sum;
} ns_cumsum_quantized_params;

#endif
