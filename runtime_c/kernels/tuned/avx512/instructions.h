/* tuned/vector/types.h for x86-64 with AVX-512 and VNNI. */
#ifndef NODESTEP_AVX512_INSTRUCTIONS_H
#define NODESTEP_AVX512_INSTRUCTIONS_H

#include <immintrin.h>
#include <stdint.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))

enum { LANES = 16, TILE_ROWS = 8, TILE_VECTORS = 3 };

typedef uint8_t operand;

#include "tuned/vector/types.h"

static bool cpu_has_instructions(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

INLINE __mmask16 first_lanes(int32_t count) {
    return (__mmask16)((1u << count) - 1);
}

INLINE vf vf_load_part(const float *from, int32_t count) {
    return count >= LANES ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void vf_store_part(float *to, vf value, int32_t count) {
    if (count >= LANES) {
        _mm512_storeu_ps(to, value);
    } else {
        _mm512_mask_storeu_ps(to, first_lanes(count), value);
    }
}

INLINE vi vi_load_s8(const int8_t *from, int32_t count) {
    return (vi)_mm512_cvtepi8_epi32(count >= LANES
                                        ? _mm_loadu_si128((const void *)from)
                                        : _mm_maskz_loadu_epi8(first_lanes(count), from));
}

INLINE void vi_store_s8(int8_t *to, vi value, int32_t count) {
    const __m128i bytes = _mm512_cvtepi32_epi8((__m512i)value);
    if (count >= LANES) {
        _mm_storeu_si128((void *)to, bytes);
    } else {
        _mm_mask_storeu_epi8(to, first_lanes(count), bytes);
    }
}

INLINE vi vi_load_operands(const void *from) {
    return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

INLINE vf vf_gather(const float *from, vi indices, vi wanted) {
    return _mm512_mask_i32gather_ps(_mm512_setzero_ps(), _mm512_movepi32_mask((__m512i)wanted),
                                    (__m512i)indices, from, sizeof *from);
}

INLINE __mmask16 lanes_with_bit(vi value, int32_t bit) {
    return _mm512_test_epi32_mask((__m512i)value, _mm512_set1_epi32(1 << bit));
}

/* Each permutation reaches 32 entries. Together they are quicker than a gather. */
INLINE vi vi_look_up(const int32_t *table, vi indices) {
    __m512i found[8];
    UNROLLED for (int32_t i = 0; i < 8; i++) {
        found[i] = _mm512_permutex2var_epi32((__m512i)vi_load(table + 32 * i), (__m512i)indices,
                                             (__m512i)vi_load(table + 32 * i + 16));
    }
    UNROLLED for (int32_t bit = 7; bit >= 5; bit--) {
        const int32_t half = 1 << (bit - 5);
        UNROLLED for (int32_t i = 0; i < half; i++) {
            found[i] =
                _mm512_mask_blend_epi32(lanes_with_bit(indices, bit), found[i], found[half + i]);
        }
    }
    return (vi)found[0];
}

typedef uint16_t byte_pairs __attribute__((vector_size(VECTOR_BYTES)));

/* The pair of entries that bits 0 to 6 of each index name. Permuting single bytes needs VBMI. */
INLINE byte_pairs look_up_pairs(const uint8_t *table, byte_pairs indices) {
    const __m512i at = (__m512i)indices;
    const __m512i low =
        _mm512_permutex2var_epi16((__m512i)vi_load(table), at, (__m512i)vi_load(table + 64));
    const __m512i high =
        _mm512_permutex2var_epi16((__m512i)vi_load(table + 128), at, (__m512i)vi_load(table + 192));
    return (byte_pairs)_mm512_mask_blend_epi16(_mm512_movepi16_mask((__m512i)(indices << 9)), low,
                                               high);
}

INLINE vi vi_look_up_bytes(const uint8_t *table, vi indices) {
    const byte_pairs both = (byte_pairs)indices;
    const byte_pairs first = look_up_pairs(table, both >> 1) >> (both << 3 & 8);
    const byte_pairs second = look_up_pairs(table, both >> 9) << (~both >> 5 & 8);
    return (vi)((first & 0x00FF) | (second & 0xFF00));
}

INLINE vi vi_splat(int32_t value) {
    return (vi)_mm512_set1_epi32(value);
}

INLINE vf vf_evens(vf low, vf high) {
    return _mm512_permutex2var_ps(low, (__m512i)(lane_numbers() * 2), high);
}

INLINE vf vf_odds(vf low, vf high) {
    return _mm512_permutex2var_ps(low, (__m512i)(lane_numbers() * 2 + 1), high);
}

INLINE vf vf_add_product(vf sum, vf a, vf b) {
    return _mm512_fmadd_ps(a, b, sum);
}

INLINE float vf_total(vf value) {
    return _mm512_reduce_add_ps(value);
}

INLINE int32_t vi_total(vi value) {
    return _mm512_reduce_add_epi32((__m512i)value);
}

INLINE float vf_greatest(vf value) {
    return _mm512_reduce_max_ps(value);
}

INLINE vf vf_sqrt(vf value) {
    return _mm512_sqrt_ps(value);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm512_min_ps(a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

INLINE vi vi_min(vi a, vi b) {
    return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE vi vi_abs(vi value) {
    return (vi)_mm512_abs_epi32((__m512i)value);
}

INLINE vi vi_with_sign_of(vi magnitude, vi sign) {
    return (vi)_mm512_mask_sub_epi32((__m512i)magnitude, _mm512_movepi32_mask((__m512i)sign),
                                     _mm512_setzero_si512(), (__m512i)magnitude);
}

INLINE bool vi_any(vi mask) {
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}

/* Of the even lanes. */
INLINE __m512i rounded_products(__m512i a, __m512i b) {
    return _mm512_add_epi64(_mm512_mul_epi32(a, b), _mm512_set1_epi64(INT64_C(1) << 30));
}

INLINE vi vi_high_multiply(vi value, vi mantissa) {
    const __m512i even = rounded_products((__m512i)value, (__m512i)mantissa);
    const __m512i odd = rounded_products(_mm512_shuffle_epi32((__m512i)value, _MM_PERM_DDBB),
                                         _mm512_shuffle_epi32((__m512i)mantissa, _MM_PERM_DDBB));
    return (vi)_mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64(even, 31),
                                       _mm512_add_epi64(odd, odd));
}

INLINE vb vb_min(vb a, vb b) {
    return (vb)_mm512_min_epi8((__m512i)a, (__m512i)b);
}

INLINE vb vb_max(vb a, vb b) {
    return (vb)_mm512_max_epi8((__m512i)a, (__m512i)b);
}

INLINE __m512i halved(vi a, vi b, int32_t zero_point) {
    const __m512i addend = _mm512_set1_epi16((int16_t)(2 * zero_point + 1));
    return _mm512_srai_epi16(_mm512_adds_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b), addend),
                             1);
}

/* Packing works within each 128 bits, and the permutation puts the words back in order. */
INLINE vb vb_from_doubled(const vi values[4], int32_t zero_point) {
    const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vb)_mm512_permutexvar_epi32(
        (__m512i)order, _mm512_packs_epi16(halved(values[0], values[1], zero_point),
                                           halved(values[2], values[3], zero_point)));
}

INLINE void vb_store_quarter(int8_t *to, vb value, int quarter, int32_t count) {
    const __m512i all = (__m512i)value;
    const __m128i bytes = quarter == 0   ? _mm512_extracti32x4_epi32(all, 0)
                          : quarter == 1 ? _mm512_extracti32x4_epi32(all, 1)
                          : quarter == 2 ? _mm512_extracti32x4_epi32(all, 2)
                                         : _mm512_extracti32x4_epi32(all, 3);
    if (count >= LANES) {
        _mm_storeu_si128((void *)to, bytes);
    } else {
        _mm_mask_storeu_epi8(to, first_lanes(count), bytes);
    }
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)operands, (__m512i)weights);
}

INLINE vi vi_dot_halves(vi sum, vi a, vi b) {
    return (vi)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

/* The upper half of each operand's lane is zero. */
INLINE vi vi_add_product(vi sum, vi operands, vi weights) {
    return vi_dot_halves(sum, operands, weights);
}

#endif
