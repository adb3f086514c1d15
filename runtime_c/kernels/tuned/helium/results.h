/* From four sums to stored values, with exactly the two roundings of the reference kernels. */
#ifndef NODESTEP_HELIUM_RESULTS_H
#define NODESTEP_HELIUM_RESULTS_H

#include "tuned/helium/instructions.h"

typedef struct {
    words min, max;
    int32_t zero_point;
} output_range;

NS_DSP_INLINE words in_each_lane(int32_t value) {
    const words zeros = {0};
    return add_to_each(zeros, value);
}

NS_DSP_INLINE output_range range_of(const ns_quantized_output *output) {
    const output_range range = {in_each_lane(output->range.min), in_each_lane(output->range.max),
                                output->zero_point};
    return range;
}

NS_DSP_INLINE words rescaled(words sums, words mantissas, words shifts, const output_range *range) {
    const words scaled = high_multiply(sums, mantissas);
    /* One less for a negative value turns "ties up" into "ties away from zero". */
    const words rounded = shift_rounding_up(add_words(scaled, scaled >> 31), shifts);
    return smaller_words(larger_words(add_to_each(rounded, range->zero_point), range->min),
                         range->max);
}

/* Takes the mantissas and the shifts from the table, and moves past them. */
NS_DSP_INLINE words next_results(words sums, const int32_t **table, const output_range *range) {
    const words mantissas = next_words(table);
    return rescaled(sums, mantissas, next_words(table), range);
}

#endif
