/* The remainder that has the sign of the dividend, as C's. The inputs broadcast. */
#include <math.h>

#include "reference/broadcast.h"
#include "reference/checks.h"
#include "reference/elements.h"

static void take_remainders(const ns_binary_span *span, const void *params) {
    (void)params;
    for (uint32_t i = 0; i < span->count; i++) {
        if (span->dtype == NS_DTYPE_FLOAT32) {
            ((float *)span->output)[i] = fmodf(((const float *)span->a)[i * span->a_step],
                                               ((const float *)span->b)[i * span->b_step]);
        } else {
            const int64_t a = ns_load_int(span->a, span->dtype, i * span->a_step);
            const int64_t b = ns_load_int(span->b, span->dtype, i * span->b_step);
            ns_store_int(span->output, span->dtype, i, b == -1 ? 0 : a % b); /* It could trap. */
        }
    }
}

static bool check_remainder(const ns_call *call) {
    const ns_dtype dtype = ns_output(call, 0).dtype;
    return ns_has_signature(call, 2, 1, 0) && (dtype == NS_DTYPE_FLOAT32 || ns_is_integer(dtype)) &&
           ns_broadcast_is_valid(call, dtype, dtype);
}

static ns_status run_remainder(const ns_call *call) {
    const ns_tensor divisor = ns_input(call, 1);
    for (uint32_t i = 0; ns_is_integer(divisor.dtype) && i < divisor.count; i++) {
        if (ns_load_int(divisor.data, divisor.dtype, i) == 0) {
            return ns_fail(call, "division by zero");
        }
    }
    return ns_broadcast(call, take_remainders);
}

NS_KERNEL(reference, remainder, check_remainder, run_remainder);
