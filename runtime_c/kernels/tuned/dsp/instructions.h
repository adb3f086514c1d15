/* The DSP instructions that the kernels use. Each has a plain C twin that says what it does, and
 * that runs on a core without them and under a host's sanitizers. */
#ifndef NODESTEP_DSP_INSTRUCTIONS_H
#define NODESTEP_DSP_INSTRUCTIONS_H

#include <stdint.h>
#include <string.h>

#define NS_DSP_INLINE static inline __attribute__((always_inline))

/* From any address. The builtin stays one instruction in a freestanding build. */
NS_DSP_INLINE uint32_t load_word(const void *from) {
    uint32_t word;
    __builtin_memcpy(&word, from, sizeof word);
    return word;
}

NS_DSP_INLINE void store_word(void *to, uint32_t word) {
    __builtin_memcpy(to, &word, sizeof word);
}

typedef struct {
    uint32_t first;
    uint32_t second;
} word_pair;

#ifdef __ARM_FEATURE_SIMD32

#define NS_DSP_UNARY(type, name, text)                                                             \
    NS_DSP_INLINE type name(type a) {                                                              \
        type result;                                                                               \
        __asm__(text : "=r"(result) : "r"(a));                                                     \
        return result;                                                                             \
    }
#define NS_DSP_BINARY(type, name, text)                                                            \
    NS_DSP_INLINE type name(type a, type b) {                                                      \
        type result;                                                                               \
        __asm__(text : "=r"(result) : "r"(a), "r"(b) : "cc");                                      \
        return result;                                                                             \
    }

NS_DSP_UNARY(uint32_t, even_bytes, "sxtb16 %0, %1")
NS_DSP_UNARY(uint32_t, odd_bytes, "sxtb16 %0, %1, ror #8")
NS_DSP_UNARY(int32_t, halve_to_s8, "ssat %0, #8, %1, asr #1")
NS_DSP_BINARY(uint32_t, low_halves, "pkhbt %0, %1, %2, lsl #16")
NS_DSP_BINARY(uint32_t, high_halves, "pkhtb %0, %2, %1, asr #16")
NS_DSP_BINARY(uint32_t, add_halves, "sadd16 %0, %1, %2")
NS_DSP_BINARY(int32_t, add_fraction, "smmlar %0, %1, %2, %1")

NS_DSP_INLINE uint32_t larger_bytes(uint32_t a, uint32_t b) {
    uint32_t result;
    __asm__("ssub8 %0, %1, %2\n\tsel %0, %1, %2" : "=&r"(result) : "r"(a), "r"(b) : "cc");
    return result;
}

/* Volatile, like the load below, so that they stay in the order written: the compiler would
 * otherwise load far ahead and run out of registers. */
NS_DSP_INLINE int32_t dot_add(uint32_t a, uint32_t b, int32_t sum) {
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

NS_DSP_INLINE word_pair next_pair(const uint32_t **from) {
    word_pair pair;
    __asm__ volatile("ldrd %0, %1, [%2], #8"
                     : "=&r"(pair.first), "=&r"(pair.second), "+r"(*from)
                     :
                     : "memory");
    return pair;
}

#else

/* Bytes 0 and 2, sign-extended into the two halves. */
NS_DSP_INLINE uint32_t even_bytes(uint32_t a) {
    return (uint16_t)(int8_t)a | (uint32_t)(uint16_t)(int8_t)(a >> 16) << 16;
}

NS_DSP_INLINE uint32_t odd_bytes(uint32_t a) {
    return even_bytes(a >> 8);
}

NS_DSP_INLINE int32_t halve_to_s8(int32_t a) {
    return a >> 1 < INT8_MIN ? INT8_MIN : a >> 1 > INT8_MAX ? INT8_MAX : a >> 1;
}

NS_DSP_INLINE uint32_t low_halves(uint32_t a, uint32_t b) {
    return (a & 0xFFFFu) | b << 16;
}

NS_DSP_INLINE uint32_t high_halves(uint32_t a, uint32_t b) {
    return a >> 16 | (b & 0xFFFF0000u);
}

NS_DSP_INLINE uint32_t add_halves(uint32_t a, uint32_t b) {
    return low_halves(a + b, (a >> 16) + (b >> 16));
}

/* a + a * b / 2^32, ties rounded up. */
NS_DSP_INLINE int32_t add_fraction(int32_t a, int32_t b) {
    const uint64_t product = (uint64_t)((int64_t)a * b);
    return (int32_t)((uint32_t)a + (uint32_t)(product >> 32) + ((uint32_t)product >> 31));
}

NS_DSP_INLINE uint32_t larger_bytes(uint32_t a, uint32_t b) {
    uint32_t result = 0;
    for (uint32_t shift = 0; shift < 32; shift += 8) {
        result |= ((int8_t)(a >> shift) > (int8_t)(b >> shift) ? a : b) & 0xFFu << shift;
    }
    return result;
}

/* Adds the products of the low halves and of the high halves. */
NS_DSP_INLINE int32_t dot_add(uint32_t a, uint32_t b, int32_t sum) {
    const int32_t low = (int16_t)a * (int16_t)b, high = (int16_t)(a >> 16) * (int16_t)(b >> 16);
    return (int32_t)((uint32_t)sum + (uint32_t)low + (uint32_t)high);
}

/* Loads two aligned words, and moves past them. */
NS_DSP_INLINE word_pair next_pair(const uint32_t **from) {
    const word_pair pair = {load_word(*from), load_word(*from + 1)};
    *from += 2;
    return pair;
}

#endif

#endif
