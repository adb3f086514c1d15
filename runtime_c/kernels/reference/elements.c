#include "reference/elements.h"

bool ns_is_integer(ns_dtype dtype) {
    return ns_is_narrow(dtype) || dtype == NS_DTYPE_INT32 || dtype == NS_DTYPE_INT64 ||
           dtype == NS_DTYPE_UINT8 || dtype == NS_DTYPE_UINT16 || dtype == NS_DTYPE_UINT32 ||
           dtype == NS_DTYPE_BOOL;
}

int64_t ns_load_int(const void *data, ns_dtype dtype, uint32_t index) {
    switch (dtype) {
    case NS_DTYPE_BOOL:
        return ((const uint8_t *)data)[index] != 0;
    case NS_DTYPE_INT8:
        return ((const int8_t *)data)[index];
    case NS_DTYPE_UINT8:
        return ((const uint8_t *)data)[index];
    case NS_DTYPE_INT16:
        return ((const int16_t *)data)[index];
    case NS_DTYPE_UINT16:
        return ((const uint16_t *)data)[index];
    case NS_DTYPE_INT32:
        return ((const int32_t *)data)[index];
    case NS_DTYPE_UINT32:
        return ((const uint32_t *)data)[index];
    default:
        return ((const int64_t *)data)[index];
    }
}

void ns_store_int(void *data, ns_dtype dtype, uint32_t index, int64_t value) {
    switch (dtype) {
    case NS_DTYPE_BOOL:
        ((uint8_t *)data)[index] = value != 0;
        break;
    case NS_DTYPE_INT8:
    case NS_DTYPE_UINT8:
        ((uint8_t *)data)[index] = (uint8_t)value;
        break;
    case NS_DTYPE_INT16:
    case NS_DTYPE_UINT16:
        ((uint16_t *)data)[index] = (uint16_t)value;
        break;
    case NS_DTYPE_INT32:
    case NS_DTYPE_UINT32:
        ((uint32_t *)data)[index] = (uint32_t)value;
        break;
    default:
        ((int64_t *)data)[index] = value;
    }
}

int64_t ns_truncate(float value, ns_dtype dtype) {
    const bool is_signed =
        ns_is_narrow(dtype) || dtype == NS_DTYPE_INT32 || dtype == NS_DTYPE_INT64;
    const uint32_t bits = 8 * ns_dtype_bytes(dtype) - (is_signed ? 1 : 0);
    const uint64_t beyond = UINT64_C(1) << bits; /* A float holds this exactly. */
    const int64_t highest = (int64_t)(beyond - 1);
    const int64_t lowest = is_signed ? -highest - 1 : 0;
    if (value >= (float)beyond) {
        return highest;
    }
    if (value > (float)lowest) {
        return (int64_t)value;
    }
    return value < 0 ? lowest : 0;
}
