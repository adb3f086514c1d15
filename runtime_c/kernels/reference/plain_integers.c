/* Functions of integers that are not quantized. A result that does not fit wraps. */
#include "reference/broadcast.h"
#include "reference/checks.h"
#include "reference/elements.h"

static bool check_abs_int(const ns_call *call) {
    const ns_dtype dtype = ns_output(call, 0).dtype;
    return ns_has_signature(call, 1, 1, 0) && ns_is_integer(dtype) && ns_maps(call, dtype, dtype);
}

static ns_status run_abs_int(const ns_call *call) {
    const void *input = ns_input(call, 0).data;
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < output.count; i++) {
        const int64_t x = ns_load_int(input, output.dtype, i);
        ns_store_int(output.data, output.dtype, i, x < 0 ? (int64_t)(0 - (uint64_t)x) : x);
    }
    return NS_OK;
}

NS_KERNEL(reference, abs_int, check_abs_int, run_abs_int);

static void power_s32(const ns_binary_span *span, const void *params) {
    (void)params;
    for (uint32_t i = 0; i < span->count; i++) {
        uint32_t square = ((const uint32_t *)span->a)[i * span->a_step];
        uint32_t result = 1;
        for (uint32_t bits = ((const uint32_t *)span->b)[i * span->b_step]; bits; bits >>= 1) {
            result *= bits & 1 ? square : 1;
            square *= square;
        }
        ((uint32_t *)span->output)[i] = result;
    }
}

static bool check_power_s32(const ns_call *call) {
    return ns_has_signature(call, 2, 1, 0) &&
           ns_broadcast_is_valid(call, NS_DTYPE_INT32, NS_DTYPE_INT32);
}

static ns_status run_power_s32(const ns_call *call) {
    const ns_tensor exponents = ns_input(call, 1);
    for (uint32_t i = 0; i < exponents.count; i++) {
        if (((const int32_t *)exponents.data)[i] < 0) {
            return ns_fail(call, "a negative power of an integer");
        }
    }
    return ns_broadcast(call, power_s32);
}

NS_KERNEL(reference, power_s32, check_power_s32, run_power_s32);
