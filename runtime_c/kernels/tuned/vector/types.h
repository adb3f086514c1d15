/* The kernels in this folder are written once, for any vector unit. An instruction set's kernels.c
 * compiles them by including its own instructions.h first, which defines
 *
 *   TARGET            the attribute that lets a function use the instructions
 *   LANES             32-bit lanes in a vector
 *   TILE_ROWS, TILE_VECTORS   the block of sums that fits the registers
 *   operand           what an int8 input becomes for vi_dot
 *
 * then includes this file and implements what it declares. The vector types are those of GCC and
 * Clang, whose operators work lane by lane; a comparison gives all ones or all zeros.
 */
#ifndef NODESTEP_VECTOR_TYPES_H
#define NODESTEP_VECTOR_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { VECTOR_BYTES = 4 * LANES };

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES))); /* For arithmetic that may wrap. */
typedef int8_t vb __attribute__((vector_size(4 * LANES)));

/* Every `check` asks this, so it is compiled without TARGET. */
static bool cpu_has_instructions(void);

/* A `count` is at least 1. Lanes from `count` on touch no memory, and load as zero. */
INLINE vf vf_load_part(const float *from, int32_t count);
INLINE void vf_store_part(float *to, vf value, int32_t count);
INLINE vi vi_load_s8(const int8_t *from, int32_t count);
INLINE void vi_store_s8(int8_t *to, vi value, int32_t count);  /* The values fit. */
INLINE vi vi_load_operands(const void *from);                  /* One a lane, for vi_add_product. */
INLINE vf vf_gather(const float *from, vi indices, vi wanted); /* Other lanes are zero. */

/* In tables of 256 entries. The second takes each byte of the vector as an index. */
INLINE vi vi_look_up(const int32_t *table, vi indices);
INLINE vi vi_look_up_bytes(const uint8_t *table, vi indices);

INLINE vi vi_splat(int32_t value);
INLINE vf vf_evens(vf low, vf high); /* Every other lane of the two, from the first. */
INLINE vf vf_odds(vf low, vf high);
INLINE vf vf_add_product(vf sum, vf a, vf b);
INLINE vf vf_sqrt(vf value);
INLINE float vf_total(vf value);
INLINE int32_t vi_total(vi value);
INLINE float vf_greatest(vf value); /* It may or may not notice a NaN. */
INLINE vf vf_min(vf a, vf b);       /* a < b ? a : b, so b if either is a NaN */
INLINE vf vf_max(vf a, vf b);       /* a > b ? a : b */
INLINE vi vi_min(vi a, vi b);
INLINE vi vi_max(vi a, vi b);
INLINE vi vi_abs(vi value);
INLINE vi vi_with_sign_of(vi magnitude, vi sign); /* The magnitude is 0 where the sign is. */
INLINE bool vi_any(vi mask);
INLINE vi vi_high_multiply(vi value, vi mantissa); /* As ns_high_multiply. */

INLINE vb vb_min(vb a, vb b);
INLINE vb vb_max(vb a, vb b);
/* (value + 1) / 2 rounded down, plus an int8's zero point, saturated. A vector gives a quarter. */
INLINE vb vb_from_doubled(const vi values[4], int32_t zero_point);
INLINE void vb_store_quarter(int8_t *to, vb value, int quarter, int32_t count);

/* These wrap. A dot product is that of the values within each word. */
INLINE vi vi_dot(vi sum, vi operands, vi weights);
INLINE vi vi_dot_halves(vi sum, vi a, vi b); /* Of int16 values. */
INLINE vi vi_add_product(vi sum, vi operands, vi weights);

INLINE vi vi_load(const void *from) {
    vi value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void vi_store(void *to, vi value) {
    memcpy(to, &value, sizeof value);
}

INLINE vi vi_load_splat(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return vi_splat(word);
}

INLINE vf vf_splat(float value) {
    return (vf)vi_load_splat(&value);
}

INLINE vi vi_wrapping_add(vi a, vi b) {
    return (vi)((vu)a + (vu)b);
}

INLINE vf vf_select(vi mask, vf chosen, vf otherwise) {
    return (vf)(((vi)chosen & mask) | ((vi)otherwise & ~mask));
}

/* For a pass through memory: the hardware's own prefetching stops at each page's end. */
INLINE void fetch_ahead(const void *of) {
    __builtin_prefetch((const void *)((uintptr_t)of + 2048));
}

INLINE vi lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi_load(numbers);
}

INLINE vi lanes_below(int32_t count) {
    return lane_numbers() < count;
}

#endif
