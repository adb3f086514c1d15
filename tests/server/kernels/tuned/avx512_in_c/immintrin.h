/* Takes the place of the compiler's header, so that the AVX-512 kernels run on any CPU. It has the
 * intrinsics that they use, lane by lane. As on the real unit, a masked lane touches no memory. */
#ifndef NODESTEP_TEST_IMMINTRIN_H
#define NODESTEP_TEST_IMMINTRIN_H

#include <math.h>
#include <stdint.h>

#define target(instruction_sets) unused
#define __builtin_cpu_supports(instruction_set) 1

typedef uint16_t __mmask16;
typedef uint32_t __mmask32;
typedef float __m512 __attribute__((vector_size(64)));
typedef uint32_t __m512i __attribute__((vector_size(64)));
typedef uint8_t __m128i __attribute__((vector_size(16)));

typedef uint8_t as_u8 __attribute__((vector_size(64)));
typedef int16_t as_s16 __attribute__((vector_size(64)));
typedef uint64_t as_u64 __attribute__((vector_size(64)));

enum { _MM_PERM_DDBB = 0xF5 };

#define IS_SET(mask) ((mask) >> i & 1)
#define BY_LANE(type, lanes, name, parameters, lane)                                               \
    static inline type name parameters {                                                           \
        lanes result;                                                                              \
        for (unsigned i = 0; i < sizeof result / sizeof result[0]; i++) {                          \
            result[i] = (lane);                                                                    \
        }                                                                                          \
        return (type)result;                                                                       \
    }
#define FLOATS(...) BY_LANE(__m512, __m512, __VA_ARGS__)
#define WORDS(...) BY_LANE(__m512i, __m512i, __VA_ARGS__)
#define HALVES(...) BY_LANE(__m512i, as_s16, __VA_ARGS__)
#define LONGS(...) BY_LANE(__m512i, as_u64, __VA_ARGS__)
#define BYTES(...) BY_LANE(__m128i, __m128i, __VA_ARGS__)

FLOATS(_mm512_setzero_ps, (void), 0)
FLOATS(_mm512_maskz_loadu_ps, (__mmask16 k, const float *from), IS_SET(k) ? from[i] : 0)
FLOATS(_mm512_loadu_ps, (const float *from), from[i])
FLOATS(_mm512_mask_i32gather_ps, (__m512 a, __mmask16 k, __m512i at, const void *from, int scale),
       IS_SET(k) ? *(const float *)((const char *)from + (int64_t)(int32_t)at[i] * scale) : a[i])
FLOATS(_mm512_permutex2var_ps, (__m512 a, __m512i at, __m512 b), (at[i] & 16 ? b : a)[at[i] & 15])
FLOATS(_mm512_fmadd_ps, (__m512 a, __m512 b, __m512 c), fmaf(a[i], b[i], c[i]))
FLOATS(_mm512_sqrt_ps, (__m512 a), sqrtf(a[i]))
FLOATS(_mm512_min_ps, (__m512 a, __m512 b), a[i] < b[i] ? a[i] : b[i])
FLOATS(_mm512_max_ps, (__m512 a, __m512 b), a[i] > b[i] ? a[i] : b[i])

BYTES(_mm_loadu_si128, (const void *from), ((const uint8_t *)from)[i])
BYTES(_mm_maskz_loadu_epi8, (__mmask16 k, const int8_t *from), IS_SET(k) ? from[i] : 0)
BYTES(_mm512_cvtepi32_epi8, (__m512i a), a[i])

WORDS(_mm512_setzero_si512, (void), 0)
WORDS(_mm512_set1_epi32, (int32_t a), a)
WORDS(_mm512_cvtepi8_epi32, (__m128i a), (int8_t)a[i])
WORDS(_mm512_cvtepu8_epi32, (__m128i a), a[i])
WORDS(_mm512_min_epi32, (__m512i a, __m512i b), (int32_t)a[i] < (int32_t)b[i] ? a[i] : b[i])
WORDS(_mm512_max_epi32, (__m512i a, __m512i b), (int32_t)a[i] > (int32_t)b[i] ? a[i] : b[i])
WORDS(_mm512_abs_epi32, (__m512i a), a[i] >> 31 ? -a[i] : a[i])
WORDS(_mm512_mask_sub_epi32, (__m512i other, __mmask16 k, __m512i a, __m512i b),
      IS_SET(k) ? a[i] - b[i] : other[i])
WORDS(_mm512_mask_blend_epi32, (__mmask16 k, __m512i a, __m512i b), IS_SET(k) ? b[i] : a[i])
WORDS(_mm512_shuffle_epi32, (__m512i a, int order), a[i / 4 * 4 + (order >> i % 4 * 2 & 3)])
WORDS(_mm512_permutex2var_epi32, (__m512i a, __m512i at, __m512i b),
      (at[i] & 16 ? b : a)[at[i] & 15])

HALVES(_mm512_permutex2var_epi16, (__m512i a, __m512i at, __m512i b),
       ((as_s16)(((as_s16)at)[i] & 32 ? b : a))[((as_s16)at)[i] & 31])
HALVES(_mm512_mask_blend_epi16, (__mmask32 k, __m512i a, __m512i b),
       ((as_s16)(IS_SET(k) ? b : a))[i])

LONGS(_mm512_set1_epi64, (int64_t a), a)
LONGS(_mm512_add_epi64, (__m512i a, __m512i b), ((as_u64)a)[i] + ((as_u64)b)[i])
LONGS(_mm512_srli_epi64, (__m512i a, int shift), ((as_u64)a)[i] >> shift)
LONGS(_mm512_mul_epi32, (__m512i a, __m512i b), (int64_t)(int32_t)a[2 * i] * (int32_t)b[2 * i])

typedef int8_t as_s8 __attribute__((vector_size(64)));
#define HALVES(...) BY_LANE(__m512i, as_s16, __VA_ARGS__)
#define ALL_BYTES(...) BY_LANE(__m512i, as_s8, __VA_ARGS__)

static inline int32_t saturated(int32_t value, int32_t most) {
    return value > most ? most : value < -most - 1 ? -most - 1 : value;
}

BYTES(_mm512_extracti32x4_epi32, (__m512i a, int quarter), ((as_u8)a)[16 * quarter + i])
WORDS(_mm512_permutexvar_epi32, (__m512i at, __m512i a), a[at[i] & 15])
HALVES(_mm512_set1_epi16, (int16_t a), a)
HALVES(_mm512_adds_epi16, (__m512i a, __m512i b),
       saturated(((as_s16)a)[i] + ((as_s16)b)[i], INT16_MAX))
HALVES(_mm512_srai_epi16, (__m512i a, int shift), ((as_s16)a)[i] >> shift)
HALVES(_mm512_packs_epi32, (__m512i a, __m512i b),
       saturated((int32_t)(i & 4 ? b : a)[i / 8 * 4 + i % 4], INT16_MAX))
ALL_BYTES(_mm512_packs_epi16, (__m512i a, __m512i b),
          saturated(((as_s16)(i & 8 ? b : a))[i / 16 * 8 + i % 8], INT8_MAX))
ALL_BYTES(_mm512_min_epi8, (__m512i a, __m512i b),
          ((as_s8)(((as_s8)a)[i] < ((as_s8)b)[i] ? a : b))[i])
ALL_BYTES(_mm512_max_epi8, (__m512i a, __m512i b),
          ((as_s8)(((as_s8)a)[i] > ((as_s8)b)[i] ? a : b))[i])

#define OF_BYTES(k) ((uint32_t)(((as_u8)a)[4 * i + k] * (int8_t)((as_u8)b)[4 * i + k]))
#define OF_HALVES(k) ((uint32_t)(((as_s16)a)[2 * i + k] * ((as_s16)b)[2 * i + k]))
WORDS(_mm512_dpbusd_epi32, (__m512i sum, __m512i a, __m512i b),
      sum[i] + OF_BYTES(0) + OF_BYTES(1) + OF_BYTES(2) + OF_BYTES(3))
WORDS(_mm512_dpwssd_epi32, (__m512i sum, __m512i a, __m512i b),
      sum[i] + OF_HALVES(0) + OF_HALVES(1))

#define STORE_BY_LANE(name, element, vector)                                                       \
    static inline void name(void *to, __mmask16 k, vector a) {                                     \
        for (int i = 0; i < 16; i++) {                                                             \
            if (IS_SET(k)) {                                                                       \
                ((element *)to)[i] = a[i];                                                         \
            }                                                                                      \
        }                                                                                          \
    }
STORE_BY_LANE(_mm512_mask_storeu_ps, float, __m512)
STORE_BY_LANE(_mm_mask_storeu_epi8, uint8_t, __m128i)
#define _mm512_storeu_ps(to, a) _mm512_mask_storeu_ps(to, 0xFFFF, a)
#define _mm_storeu_si128(to, a) _mm_mask_storeu_epi8(to, 0xFFFF, a)

#define MASK_BY_LANE(type, name, parameters, condition)                                            \
    static inline type name parameters {                                                           \
        type mask = 0;                                                                             \
        for (unsigned i = 0; i < 8 * sizeof mask; i++) {                                           \
            mask |= (type)(condition) << i;                                                        \
        }                                                                                          \
        return mask;                                                                               \
    }
MASK_BY_LANE(__mmask16, _mm512_movepi32_mask, (__m512i a), a[i] >> 31)
MASK_BY_LANE(__mmask16, _mm512_test_epi32_mask, (__m512i a, __m512i b), (a[i] & b[i]) != 0)
MASK_BY_LANE(__mmask32, _mm512_movepi16_mask, (__m512i a), ((as_s16)a)[i] < 0)

#define FOLD_LANES(type, name, vector, combined)                                                   \
    static inline type name(vector a) {                                                            \
        for (int half = 8; half > 0; half /= 2) {                                                  \
            for (int i = 0; i < half; i++) {                                                       \
                a[i] = (combined);                                                                 \
            }                                                                                      \
        }                                                                                          \
        return a[0];                                                                               \
    }
FOLD_LANES(float, _mm512_reduce_add_ps, __m512, a[i] + a[i + half])
FOLD_LANES(float, _mm512_reduce_max_ps, __m512, a[i] > a[i + half] ? a[i] : a[i + half])
FOLD_LANES(int32_t, _mm512_reduce_add_epi32, __m512i, a[i] + a[i + half])

#endif
