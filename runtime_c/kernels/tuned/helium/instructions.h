/* The Helium instructions and loops that the kernels use. Each has a plain C twin that says what it
 * does, and that runs under a host's sanitizers and in a build without Helium.
 *
 * They are assembly because gcc 12 makes no tail-predicated loops from intrinsics. Such a loop
 * touches no byte past its count.
 */
#ifndef NODESTEP_HELIUM_INSTRUCTIONS_H
#define NODESTEP_HELIUM_INSTRUCTIONS_H

#include "reference/fixed_point.h"
#include "tuned/dsp/instructions.h"

enum { LANES = 4, VECTOR_BYTES = 16 };

typedef int32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

#define EACH_LANE(lane) for (int32_t lane = 0; lane < LANES; lane++)

/* Operands 0, 1 and 2 are the result, a and b. `b_in` is "w" for a vector and "r" for a number. */
#define NS_HELIUM_BINARY(type, name, b_type, b_in, text)                                           \
    NS_DSP_INLINE type name(type a, b_type b) {                                                    \
        type result;                                                                               \
        __asm__(text : "=w"(result) : "w"(a), b_in(b));                                            \
        return result;                                                                             \
    }

#define NS_HELIUM_TWIN(type, name, b_type, value)                                                  \
    NS_DSP_INLINE type name(type a, b_type b) {                                                    \
        EACH_LANE(i) a[i] = (value);                                                               \
        return a;                                                                                  \
    }

/* Loads a vector from a word-aligned address, and moves past it. */
#define NS_HELIUM_NEXT(type, name, element)                                                        \
    NS_DSP_INLINE type name(const element **from) {                                                \
        type result;                                                                               \
        __asm__ volatile("vldrw.32 %q0, [%1], #16" : "=w"(result), "+r"(*from) : : "memory");      \
        return result;                                                                             \
    }

#define NS_HELIUM_NEXT_TWIN(type, name, element)                                                   \
    NS_DSP_INLINE type name(const element **from) {                                                \
        type result;                                                                               \
        memcpy(&result, *from, sizeof result);                                                     \
        *from += LANES;                                                                            \
        return result;                                                                             \
    }

#ifdef __ARM_FEATURE_MVE

NS_HELIUM_NEXT(words, next_words, int32_t)
NS_HELIUM_BINARY(words, add_words, words, "w", "vadd.i32 %q0, %q1, %q2")
NS_HELIUM_BINARY(words, add_to_each, int32_t, "r", "vadd.i32 %q0, %q1, %2")
NS_HELIUM_BINARY(words, larger_words, words, "w", "vmax.s32 %q0, %q1, %q2")
NS_HELIUM_BINARY(words, smaller_words, words, "w", "vmin.s32 %q0, %q1, %q2")
NS_HELIUM_BINARY(words, high_multiply, words, "w", "vqrdmulh.s32 %q0, %q1, %q2")
NS_HELIUM_BINARY(words, shift_rounding_up, words, "w", "vrshl.s32 %q0, %q1, %q2")

/* Widening loads and narrowing stores take their address from r0 to r7 only, hence "l". */
NS_DSP_INLINE void store_four(int8_t **to, words values) {
    __asm__ volatile("vstrb.32 %q1, [%0], #4" : "+l"(*to) : "w"(values) : "memory");
}

NS_DSP_INLINE void store_eight(int8_t **to, words even, words odd) {
    __asm__ volatile("vmovnt.i32 %q1, %q2\n\t"
                     "vstrb.16 %q1, [%0], #8"
                     : "+l"(*to), "+w"(even)
                     : "w"(odd)
                     : "memory");
}

NS_DSP_INLINE words look_up_four(const int32_t *table, const uint8_t **bytes) {
    words indices, result;
    __asm__ volatile("vldrb.u32 %q1, [%2], #4\n\t"
                     "vldrw.u32 %q0, [%3, %q1, uxtw #2]"
                     : "=&w"(result), "=&w"(indices), "+&l"(*bytes)
                     : "r"(table)
                     : "memory");
    return result;
}

NS_DSP_INLINE void copy_vectors(int8_t *to, const int8_t *from, int32_t count) {
    words bytes;
    __asm__ volatile("dlstp.8 lr, %3\n"
                     "1:\tvldrb.8 %q0, [%2], #16\n\t"
                     "vstrb.8 %q0, [%1], #16\n\t"
                     "letp lr, 1b"
                     : "=&w"(bytes), "+r"(to), "+r"(from)
                     : "r"(count)
                     : "lr", "memory");
}

NS_DSP_INLINE void fill_vectors(int8_t *to, int32_t value, int32_t count) {
    words bytes;
    __asm__ volatile("vdup.8 %q0, %2\n\t"
                     "dlstp.8 lr, %3\n"
                     "1:\tvstrb.8 %q0, [%1], #16\n\t"
                     "letp lr, 1b"
                     : "=&w"(bytes), "+r"(to)
                     : "r"(value), "r"(count)
                     : "lr", "memory");
}

/* The sums must be in even registers. Named ones leave r7 free to be the frame pointer. */
NS_DSP_INLINE words dot_four(const int8_t **weights, const int8_t *x, uint32_t depth) {
    words sums, w;
    __asm__ volatile("movs r4, #0\n\t"
                     "movs r6, #0\n\t"
                     "mov r8, r4\n\t"
                     "mov r10, r4\n\t"
                     "dlstp.8 lr, %4\n"
                     "1:\tvldrb.8 %q0, [%3], #16\n\t"
                     "vldrb.8 %q1, [%2], #16\n\t"
                     "vmladava.s8 r4, %q0, %q1\n\t"
                     "vldrb.8 %q1, [%2], #16\n\t"
                     "vmladava.s8 r6, %q0, %q1\n\t"
                     "vldrb.8 %q1, [%2], #16\n\t"
                     "vmladava.s8 r8, %q0, %q1\n\t"
                     "vldrb.8 %q1, [%2], #16\n\t"
                     "vmladava.s8 r10, %q0, %q1\n\t"
                     "letp lr, 1b\n\t"
                     "vmov %q0[2], %q0[0], r4, r8\n\t"
                     "vmov %q0[3], %q0[1], r6, r10"
                     : "=&w"(sums), "=&w"(w), "+r"(*weights), "+r"(x)
                     : "r"(depth)
                     : "r4", "r6", "r8", "r10", "lr", "cc", "memory");
    return sums;
}

NS_DSP_INLINE void filter_eight(words *even, words *odd, const int8_t **weights,
                                const int8_t *const *taps, uint32_t count, int32_t first) {
    words x, w, product;
    const int8_t *at;
    __asm__ volatile(
        "dls lr, %[count]\n"
        "1:\tldr %[at], [%[taps]], #4\n\t"
        "vldrb.s16 %q[w], [%[weights]], #8\n\t"
        "add %[at], %[first]\n\t"
        "vldrb.s16 %q[x], [%[at]]\n\t"
        "vmullb.s16 %q[product], %q[x], %q[w]\n\t"
        "vadd.i32 %q[even], %q[even], %q[product]\n\t"
        "vmullt.s16 %q[product], %q[x], %q[w]\n\t"
        "vadd.i32 %q[odd], %q[odd], %q[product]\n\t"
        "le lr, 1b"
        : [even] "+&w"(*even), [odd] "+&w"(*odd), [x] "=&w"(x), [w] "=&w"(w),
          [product] "=&w"(product), [at] "=&l"(at), [weights] "+&l"(*weights), [taps] "+&r"(taps)
        : [count] "r"(count), [first] "r"(first)
        : "lr", "memory");
}

#else

NS_HELIUM_NEXT_TWIN(words, next_words, int32_t)
NS_HELIUM_TWIN(words, add_words, words, ns_wrapping_add(a[i], b[i]))
NS_HELIUM_TWIN(words, add_to_each, int32_t, ns_wrapping_add(a[i], b))
NS_HELIUM_TWIN(words, larger_words, words, a[i] > b[i] ? a[i] : b[i])
NS_HELIUM_TWIN(words, smaller_words, words, a[i] < b[i] ? a[i] : b[i])
NS_HELIUM_TWIN(words, high_multiply, words, ns_high_multiply(a[i], b[i]))
/* a / 2^-b, ties rounded up, for b from -32 to -1. */
NS_HELIUM_TWIN(words, shift_rounding_up, words,
               (int32_t)(((int64_t)(a[i] >> (~b[i] & 31)) + 1) >> 1))

/* Stores the low byte of each lane, and moves past them. */
NS_DSP_INLINE void store_four(int8_t **to, words values) {
    EACH_LANE(i) * (*to)++ = (int8_t)values[i];
}

NS_DSP_INLINE void store_eight(int8_t **to, words even, words odd) {
    EACH_LANE(i) {
        *(*to)++ = (int8_t)even[i];
        *(*to)++ = (int8_t)odd[i];
    }
}

NS_DSP_INLINE words look_up_four(const int32_t *table, const uint8_t **bytes) {
    words result = {0};
    EACH_LANE(i) result[i] = table[*(*bytes)++];
    return result;
}

/* Every count here is at least 1. */
NS_DSP_INLINE void copy_vectors(int8_t *to, const int8_t *from, int32_t count) {
    memcpy(to, from, (size_t)count);
}

NS_DSP_INLINE void fill_vectors(int8_t *to, int32_t value, int32_t count) {
    memset(to, value, (size_t)count);
}

/* The dot products of x with four channels' weights, [depth / 16][4][16], which it moves past. */
NS_DSP_INLINE words dot_four(const int8_t **weights, const int8_t *x, uint32_t depth) {
    words sums = {0};
    for (uint32_t start = 0; start < depth; start += VECTOR_BYTES) {
        EACH_LANE(c) {
            for (uint32_t i = 0; i < VECTOR_BYTES && start + i < depth; i++) {
                sums[c] = ns_wrapping_add(sums[c], x[start + i] * (*weights)[i]);
            }
            *weights += VECTOR_BYTES;
        }
    }
    return sums;
}

/* Adds eight channels of each tap, from channel `first`, times weights that it moves past. */
NS_DSP_INLINE void filter_eight(words *even, words *odd, const int8_t **weights,
                                const int8_t *const *taps, uint32_t count, int32_t first) {
    for (uint32_t tap = 0; tap < count; tap++) {
        const int8_t *x = taps[tap] + first;
        EACH_LANE(i) {
            (*even)[i] = ns_wrapping_add((*even)[i], *x++ * *(*weights)++);
            (*odd)[i] = ns_wrapping_add((*odd)[i], *x++ * *(*weights)++);
        }
    }
}

#endif

/* A core can have Helium for integers alone. */
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)

NS_HELIUM_NEXT(floats, next_floats, float)
NS_HELIUM_BINARY(floats, add_floats, floats, "w", "vadd.f32 %q0, %q1, %q2")
NS_HELIUM_BINARY(floats, multiply_floats, floats, "w", "vmul.f32 %q0, %q1, %q2")
NS_HELIUM_BINARY(floats, scale_floats, float, "r", "vmul.f32 %q0, %q1, %2")

#else

NS_HELIUM_NEXT_TWIN(floats, next_floats, float)
NS_HELIUM_TWIN(floats, add_floats, floats, a[i] + b[i])
NS_HELIUM_TWIN(floats, multiply_floats, floats, a[i] * b[i])
NS_HELIUM_TWIN(floats, scale_floats, float, a[i] * b)

#endif

#endif
