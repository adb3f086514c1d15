/* tuned/vector/types.h for x86-64 with AVX2 and FMA. */
#ifndef NODESTEP_AVX2_INSTRUCTIONS_H
#define NODESTEP_AVX2_INSTRUCTIONS_H

#include <immintrin.h>
#include <stdint.h>

#define TARGET __attribute__((target("avx2,fma")))

enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2 };

/* AVX2's product of bytes saturates, so it cannot give the reference's integers. */
typedef int16_t operand;

#include "tuned/vector/types.h"

static bool cpu_has_instructions(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

INLINE __m256i first_lanes(int32_t count) {
    return (__m256i)lanes_below(count);
}

INLINE vf vf_load_part(const float *from, int32_t count) {
    return count >= LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void vf_store_part(float *to, vf value, int32_t count) {
    if (count >= LANES) {
        _mm256_storeu_ps(to, value);
    } else {
        _mm256_maskstore_ps(to, first_lanes(count), value);
    }
}

INLINE vi vi_load_s8(const int8_t *from, int32_t count) {
    if (count >= LANES) {
        return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
    }
    int32_t lanes[LANES] = {0};
    for (int32_t lane = 0; lane < count; lane++) {
        lanes[lane] = from[lane];
    }
    return vi_load(lanes);
}

INLINE void vi_store_s8(int8_t *to, vi value, int32_t count) {
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)value),
                                           _mm256_extracti128_si256((__m256i)value, 1));
    const __m128i bytes = _mm_packs_epi16(halves, halves);
    if (count >= LANES) {
        _mm_storel_epi64((void *)to, bytes);
        return;
    }
    const int64_t word = _mm_cvtsi128_si64(bytes);
    for (int32_t lane = 0; lane < count; lane++) {
        to[lane] = (int8_t)(word >> 8 * lane);
    }
}

INLINE vi vi_load_operands(const void *from) {
    return (vi)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

/* The gather instruction is slower than this on many of the CPUs that have it. */
INLINE vf vf_gather(const float *from, vi indices, vi wanted) {
    const vi at = indices & wanted;
    const vf values = {from[at[0]], from[at[1]], from[at[2]], from[at[3]],
                       from[at[4]], from[at[5]], from[at[6]], from[at[7]]};
    return (vf)((vi)values & wanted);
}

INLINE vi vi_look_up(const int32_t *table, vi at) {
    return (vi){table[at[0]], table[at[1]], table[at[2]], table[at[3]],
                table[at[4]], table[at[5]], table[at[6]], table[at[7]]};
}

/* A shuffle reaches 16 entries, and gives zero for an index whose top bit is set. Adding 0x70 with
 * saturation sets that bit in every index from 16 on. */
INLINE vi vi_look_up_bytes(const uint8_t *table, vi indices) {
    __m256i rest = (__m256i)indices;
    __m256i found = _mm256_setzero_si256();
    UNROLLED for (int32_t first = 0; first < 256; first += 16) {
        const __m128i entries = _mm_loadu_si128((const void *)(table + first));
        found |= _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries),
                                     _mm256_adds_epu8(rest, _mm256_set1_epi8(0x70)));
        rest = _mm256_sub_epi8(rest, _mm256_set1_epi8(16));
    }
    return (vi)found;
}

INLINE vi vi_splat(int32_t value) {
    return (vi)_mm256_set1_epi32(value);
}

INLINE vf vf_evens(vf low, vf high) {
    return (vf)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(low, high, 0x88), 0xD8);
}

INLINE vf vf_odds(vf low, vf high) {
    return (vf)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(low, high, 0xDD), 0xD8);
}

INLINE vf vf_add_product(vf sum, vf a, vf b) {
    return _mm256_fmadd_ps(a, b, sum);
}

INLINE float vf_total(vf value) {
    const __m128 four = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE int32_t vi_total(vi value) {
    const __m128i four = _mm_add_epi32(_mm256_castsi256_si128((__m256i)value),
                                       _mm256_extracti128_si256((__m256i)value, 1));
    const __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32(two, 1)));
}

INLINE float vf_greatest(vf value) {
    const __m128 four = _mm_max_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
    const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ps(two, _mm_movehdup_ps(two))[0];
}

INLINE vf vf_sqrt(vf value) {
    return _mm256_sqrt_ps(value);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm256_min_ps(a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

INLINE vi vi_min(vi a, vi b) {
    return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE vi vi_abs(vi value) {
    return (vi)_mm256_abs_epi32((__m256i)value);
}

INLINE vi vi_with_sign_of(vi magnitude, vi sign) {
    return (vi)_mm256_sign_epi32((__m256i)magnitude, (__m256i)sign);
}

INLINE bool vi_any(vi mask) {
    return _mm256_movemask_epi8((__m256i)mask) != 0;
}

/* Of the even lanes. */
INLINE __m256i rounded_products(__m256i a, __m256i b) {
    return _mm256_add_epi64(_mm256_mul_epi32(a, b), _mm256_set1_epi64x(INT64_C(1) << 30));
}

INLINE vi vi_high_multiply(vi value, vi mantissa) {
    const __m256i even = rounded_products((__m256i)value, (__m256i)mantissa);
    const __m256i odd = rounded_products(_mm256_shuffle_epi32((__m256i)value, 0xF5),
                                         _mm256_shuffle_epi32((__m256i)mantissa, 0xF5));
    return (vi)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA);
}

INLINE vb vb_min(vb a, vb b) {
    return (vb)_mm256_min_epi8((__m256i)a, (__m256i)b);
}

INLINE vb vb_max(vb a, vb b) {
    return (vb)_mm256_max_epi8((__m256i)a, (__m256i)b);
}

INLINE __m256i halved(vi a, vi b, int32_t zero_point) {
    const __m256i addend = _mm256_set1_epi16((int16_t)(2 * zero_point + 1));
    return _mm256_srai_epi16(_mm256_adds_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b), addend),
                             1);
}

/* Packing works within each 128 bits, and the permutation puts the words back in order. */
INLINE vb vb_from_doubled(const vi values[4], int32_t zero_point) {
    const __m256i bytes = _mm256_packs_epi16(halved(values[0], values[1], zero_point),
                                             halved(values[2], values[3], zero_point));
    return (vb)_mm256_permutevar8x32_epi32(bytes, (__m256i)(vi){0, 4, 1, 5, 2, 6, 3, 7});
}

INLINE void vb_store_quarter(int8_t *to, vb value, int quarter, int32_t count) {
    const int64_t word = ((__m256i)value)[quarter];
    if (count >= LANES) {
        memcpy(to, &word, sizeof word);
        return;
    }
    for (int32_t lane = 0; lane < count; lane++) {
        to[lane] = (int8_t)(word >> 8 * lane);
    }
}

INLINE vi vi_dot_halves(vi sum, vi a, vi b) {
    return vi_wrapping_add(sum, (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    return vi_dot_halves(sum, operands, weights);
}

/* The upper half of each operand's lane is zero. */
INLINE vi vi_add_product(vi sum, vi operands, vi weights) {
    return vi_dot(sum, operands, weights);
}

#endif
