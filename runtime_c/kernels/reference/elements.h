/* Reads and writes elements whose type is known only at run time, so that one kernel serves all. */
#ifndef NODESTEP_REFERENCE_ELEMENTS_H
#define NODESTEP_REFERENCE_ELEMENTS_H

#include <string.h>

#include "nodestep/kernel.h"
#include "params/numeric.h"

/* Whether ns_load_int can read it: bool, or an integer type whose values all fit an int64_t. */
bool ns_is_integer(ns_dtype dtype);

/* Whether it is int8 or int16, the types of quantized activations. */
static inline bool ns_is_narrow(ns_dtype dtype) {
    return dtype == NS_DTYPE_INT8 || dtype == NS_DTYPE_INT16;
}

/* Any byte other than 0 is a true bool. */
int64_t ns_load_int(const void *data, ns_dtype dtype, uint32_t index);

/* A value that the type cannot hold wraps. */
void ns_store_int(void *data, ns_dtype dtype, uint32_t index, int64_t value);

/* For a tensor whose type ns_is_narrow. */
static inline int32_t ns_load_narrow(const void *data, ns_dtype dtype, uint32_t index) {
    return dtype == NS_DTYPE_INT8 ? ((const int8_t *)data)[index] : ((const int16_t *)data)[index];
}

static inline void ns_store_narrow(void *data, ns_dtype dtype, uint32_t index, int32_t value) {
    if (dtype == NS_DTYPE_INT8) {
        ((int8_t *)data)[index] = (int8_t)value;
    } else {
        ((int16_t *)data)[index] = (int16_t)value;
    }
}

/* Rounds towards zero, and saturates at the ends of an integer type. A NaN gives 0. */
int64_t ns_truncate(float value, ns_dtype dtype);

/* The sizes are spelled out so that each becomes one load and one store. */
static inline void ns_copy_element(void *to, const void *from, uint32_t bytes) {
    switch (bytes) {
    case 1:
        memcpy(to, from, 1);
        break;
    case 2:
        memcpy(to, from, 2);
        break;
    case 4:
        memcpy(to, from, 4);
        break;
    default:
        memcpy(to, from, bytes);
    }
}

static inline uint8_t *ns_element_at(const ns_tensor *tensor, uint32_t index) {
    return (uint8_t *)tensor->data + index * ns_dtype_bytes(tensor->dtype);
}

#endif
