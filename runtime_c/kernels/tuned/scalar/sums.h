/* The sums of four channels, which every layer of this set works in.
 *
 * Sums are unsigned so that they wrap, whatever an image holds.
 */
#ifndef NODESTEP_SCALAR_SUMS_H
#define NODESTEP_SCALAR_SUMS_H

#include "tuned/micro/requantize.h"

enum { GROUP = 4, STEP = 4 };

#define EACH_OF_FOUR(i) _Pragma("GCC unroll 4") for (int32_t i = 0; i < 4; i++)

/* Keeps a product next to its sum. The compiler would otherwise load and multiply far ahead, and
 * run out of registers. */
NS_DSP_INLINE uint32_t multiply_add(int32_t a, int32_t b, uint32_t sum) {
    sum += (uint32_t)(a * b);
    __asm__ volatile("" : "+r"(sum));
    return sum;
}

NS_DSP_INLINE void start_sums(uint32_t sums[GROUP], const ns_dsp_channel *channels) {
    EACH_OF_FOUR(c) sums[c] = (uint32_t)channels[c].bias;
}

/* Stores as many of the four as there are channels left. */
NS_DSP_INLINE void store_sums(int8_t *out, const uint32_t sums[GROUP],
                              const ns_dsp_channel *channels, int32_t left, int32_t offset) {
    EACH_OF_FOUR(c) {
        if (c < left) {
            out[c] = requantize((int32_t)sums[c], &channels[c], offset);
        }
    }
}

#endif
