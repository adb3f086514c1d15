/* Tensors of int8 or uint8 with ONNX's quantization, whose scales and zero points are operands. */
#ifndef NODESTEP_REFERENCE_BYTES_H
#define NODESTEP_REFERENCE_BYTES_H

#include <math.h>

#include "nodestep/kernel.h"

static inline bool ns_is_byte(ns_dtype dtype) {
    return dtype == NS_DTYPE_INT8 || dtype == NS_DTYPE_UINT8;
}

static inline int32_t ns_byte_at(const ns_tensor *tensor, uint32_t index) {
    return tensor->dtype == NS_DTYPE_INT8 ? ((const int8_t *)tensor->data)[index]
                                          : ((const uint8_t *)tensor->data)[index];
}

/* Rounds ties to even, and saturates. A NaN gives the least value. */
static inline int32_t ns_round_to_byte(float steps, int32_t zero_point, ns_dtype dtype) {
    const int32_t least = dtype == NS_DTYPE_INT8 ? INT8_MIN : 0;
    const int32_t most = least + UINT8_MAX;
    const float rounded = rintf(steps) + (float)zero_point;
    return rounded >= (float)most ? most : rounded > (float)least ? (int32_t)rounded : least;
}

typedef struct {
    float scale;
    int32_t zero_point;
} ns_byte_encoding;

/* The uint8 encoding that spans these values and 0. If all are 0, its scale is 1. */
static inline ns_byte_encoding ns_encoding_of(const float *values, uint32_t count) {
    float least = 0;
    float most = 0;
    for (uint32_t i = 0; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
    }
    const float scale = most == least ? 1.0f : (most - least) / UINT8_MAX;
    return (ns_byte_encoding){scale, ns_round_to_byte(-least / scale, 0, NS_DTYPE_UINT8)};
}

static inline int32_t ns_encode(float value, ns_byte_encoding encoding) {
    return ns_round_to_byte(value / encoding.scale, encoding.zero_point, NS_DTYPE_UINT8);
}

#endif
