/* Marks the position of each index along a new axis, which the parameters describe in the output.
 * The inputs are the indices, the value that marks, and the value for everywhere else. */
#include "params/walk.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/walk.h"

static bool check_one_hot(const ns_call *call) {
    const ns_along_axis *along = call->params;
    const ns_tensor indices = ns_input(call, 0);
    const ns_tensor on = ns_input(call, 1);
    const ns_tensor off = ns_input(call, 2);
    const ns_tensor output = ns_output(call, 0);
    return ns_has_signature(call, 3, 1, sizeof *along) && ns_is_integer(indices.dtype) &&
           on.dtype == output.dtype && off.dtype == output.dtype && on.count == 1 &&
           off.count == 1 && ns_has_count(&indices, along->outer, 1, along->inner) &&
           ns_has_count(&output, along->outer, along->size, along->inner);
}

static ns_status run_one_hot(const ns_call *call) {
    const ns_along_axis *along = call->params;
    const ns_tensor indices = ns_input(call, 0);
    const void *on = ns_input(call, 1).data;
    const void *off = ns_input(call, 2).data;
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < output.count; i++) {
        const uint32_t row = i / along->inner;
        const uint32_t source = row / along->size * along->inner + i % along->inner;
        const bool marked = ns_load_int(indices.data, indices.dtype, source) == row % along->size;
        ns_copy_element(ns_element_at(&output, i), marked ? on : off, ns_dtype_bytes(output.dtype));
    }
    return NS_OK;
}

NS_KERNEL(reference, one_hot, check_one_hot, run_one_hot);
