/* Elementary functions in fixed point, by the methods of gemmlowp, which TFLite Micro uses.
 * Qm.n is an int32_t with m integer bits and n fractional ones. */
#ifndef NODESTEP_REFERENCE_FIXED_POINT_FUNCTIONS_H
#define NODESTEP_REFERENCE_FIXED_POINT_FUNCTIONS_H

#include <stdint.h>

#include "params/numeric.h"

/* 1 / (1 + x) in Q0.31, for 0 <= x < 1 in Q0.31. */
int32_t ns_reciprocal_of_one_plus(int32_t x);

/* How many bits x can be shifted left without overflow. */
int32_t ns_headroom(int32_t x);

/* 1 / x for a whole x >= 1. The shift is from -30 to 0. */
ns_multiplier ns_reciprocal(int32_t x);

/* 1 / sqrt(x) for a whole x, or 1 for x <= 1. The shift is from -12 to 0. */
ns_multiplier ns_inverse_root(int32_t x);

/* log(x) in Q5.26, for x >= 1 in Q12.19. */
int32_t ns_log_of_sum(int32_t x);

#endif
