/* Operators whose inputs say which elements to take or replace. They serve every type. */
#include "params/movement.h"
#include "reference/broadcast.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/walk.h"

static const char out_of_range[] = "an index is out of range";

/* Where entry `at` of the indices points on an axis of `size`, or -1 if that is out of range. */
static int64_t position_at(const ns_tensor *indices, uint32_t at, int64_t size, bool from_end) {
    int64_t index = ns_load_int(indices->data, indices->dtype, at);
    if (index < 0 && from_end) {
        index += size;
    }
    return index < 0 || index >= size ? -1 : index;
}

static bool check_gather(const ns_call *call) {
    const ns_gather_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    if (!ns_has_signature(call, 2, 1, sizeof *params)) {
        return false;
    }
    const uint64_t slices = (uint64_t)params->batches * params->along.outer;
    return input.dtype == output.dtype && ns_is_integer(indices.dtype) && slices <= INT32_MAX &&
           ns_has_count(&indices, params->batches, params->picks, 1) &&
           ns_has_count(&input, (uint32_t)slices, params->along.size, params->along.inner) &&
           ns_has_count(&output, (uint32_t)slices, params->picks, params->along.inner);
}

static ns_status run_gather(const ns_call *call) {
    const ns_gather_params *params = call->params;
    const ns_along_axis along = params->along;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t bytes = along.inner * ns_dtype_bytes(input.dtype);
    for (uint32_t piece = 0; piece * along.inner < output.count; piece++) {
        const uint32_t slice = piece / params->picks;
        const uint32_t pick = slice / along.outer * params->picks + piece % params->picks;
        const int64_t index = position_at(&indices, pick, along.size, params->from_end);
        if (index < 0) {
            return ns_fail(call, out_of_range);
        }
        memcpy((uint8_t *)output.data + piece * bytes,
               (const uint8_t *)input.data + (slice * along.size + (uint32_t)index) * bytes, bytes);
    }
    return NS_OK;
}

NS_KERNEL(reference, gather, check_gather, run_gather);

static bool check_gather_elements(const ns_call *call) {
    const ns_gather_elements_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    if (!ns_has_signature(call, 2, 1, sizeof *params) || input.dtype != output.dtype ||
        !ns_is_integer(indices.dtype) || indices.count != output.count ||
        indices.rank != input.rank || params->axis >= input.rank) {
        return false;
    }
    for (uint32_t axis = 0; axis < input.rank; axis++) {
        if (axis != params->axis && indices.shape[axis] > input.shape[axis]) {
            return false;
        }
    }
    return true;
}

static ns_status run_gather_elements(const ns_call *call) {
    const ns_gather_elements_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < output.count; i++) {
        const int64_t index = position_at(&indices, i, input.shape[params->axis], true);
        if (index < 0) {
            return ns_fail(call, out_of_range);
        }
        uint32_t source = 0, stride = 1, rest = i;
        for (uint32_t axis = input.rank; axis-- > 0;) {
            const uint32_t extent = (uint32_t)indices.shape[axis];
            source += (axis == params->axis ? (uint32_t)index : rest % extent) * stride;
            stride *= (uint32_t)input.shape[axis];
            rest /= extent;
        }
        ns_copy_element(ns_element_at(&output, i), ns_element_at(&input, source),
                        ns_dtype_bytes(input.dtype));
    }
    return NS_OK;
}

NS_KERNEL(reference, gather_elements, check_gather_elements, run_gather_elements);

static uint32_t count_from_axis(const ns_tensor *tensor, uint32_t first) {
    uint32_t count = 1;
    for (uint32_t axis = first; axis < tensor->rank; axis++) {
        count *= (uint32_t)tensor->shape[axis];
    }
    return count;
}

/* Each row of the indices names one slice of `whole`, by its coordinates after any batch axes. */
static uint32_t depth_of(const ns_tensor *indices) {
    return (uint32_t)indices->shape[indices->rank - 1];
}

/* Whether `slices` holds one slice of `whole` for each row of the indices. */
static bool slices_are_valid(const ns_tensor *whole, const ns_tensor *indices,
                             const ns_tensor *slices, uint32_t batch_axes) {
    if (whole->dtype != slices->dtype || !ns_is_integer(indices->dtype) ||
        indices->rank <= batch_axes || whole->rank <= batch_axes) {
        return false;
    }
    for (uint32_t axis = 0; axis < batch_axes; axis++) {
        if (indices->shape[axis] != whole->shape[axis]) {
            return false;
        }
    }
    const uint32_t depth = depth_of(indices);
    return depth >= 1 && depth <= whole->rank - batch_axes &&
           ns_has_count(slices, indices->count / depth, count_from_axis(whole, batch_axes + depth),
                        1);
}

/* The number of the slice that a row names, or -1 if it is out of range. */
static int32_t slice_at(const ns_tensor *whole, const ns_tensor *indices, uint32_t row,
                        uint32_t batch_axes, bool from_end) {
    const uint32_t depth = depth_of(indices);
    const int32_t *sizes = whole->shape + batch_axes;
    int32_t slice = (int32_t)(row * depth / count_from_axis(indices, batch_axes));
    for (uint32_t axis = 0; axis < depth; axis++) {
        const int64_t index = position_at(indices, row * depth + axis, sizes[axis], from_end);
        if (index < 0) {
            return -1;
        }
        slice = slice * sizes[axis] + (int32_t)index;
    }
    return slice;
}

static bool check_gather_nd(const ns_call *call) {
    const ns_gather_nd_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    return ns_has_signature(call, 2, 1, sizeof *params) &&
           slices_are_valid(&input, &indices, &output, params->batch_axes);
}

static ns_status run_gather_nd(const ns_call *call) {
    const ns_gather_nd_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t size = count_from_axis(&input, params->batch_axes + depth_of(&indices));
    for (uint32_t row = 0; row * size < output.count; row++) {
        const int32_t slice = slice_at(&input, &indices, row, params->batch_axes, params->from_end);
        if (slice < 0) {
            return ns_fail(call, out_of_range);
        }
        memcpy(ns_element_at(&output, row * size), ns_element_at(&input, (uint32_t)slice * size),
               size * ns_dtype_bytes(input.dtype));
    }
    return NS_OK;
}

NS_KERNEL(reference, gather_nd, check_gather_nd, run_gather_nd);

/* A copy of input 0, in which the slices that input 1 names are replaced by those of input 2.
 * A negative index counts from the end. */
static bool check_scatter_nd(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor updates = ns_input(call, 2);
    return ns_has_signature(call, 3, 1, 0) && ns_maps(call, input.dtype, input.dtype) &&
           slices_are_valid(&input, &indices, &updates, 0);
}

static ns_status run_scatter_nd(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor indices = ns_input(call, 1);
    const ns_tensor updates = ns_input(call, 2);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t size = count_from_axis(&input, depth_of(&indices));
    const uint32_t bytes = ns_dtype_bytes(input.dtype);
    memcpy(output.data, input.data, input.count * bytes);
    for (uint32_t row = 0; row * size < updates.count; row++) {
        const int32_t slice = slice_at(&input, &indices, row, 0, true);
        if (slice < 0) {
            return ns_fail(call, out_of_range);
        }
        memcpy(ns_element_at(&output, (uint32_t)slice * size), ns_element_at(&updates, row * size),
               size * bytes);
    }
    return NS_OK;
}

NS_KERNEL(reference, scatter_nd, check_scatter_nd, run_scatter_nd);

/* The inputs are a condition, the value where it holds and the value elsewhere. All broadcast. */
static bool check_select(const ns_call *call) {
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < 3; i++) {
        const ns_tensor input = ns_input(call, i);
        if (input.dtype != (i == 0 ? NS_DTYPE_BOOL : output.dtype) ||
            !ns_broadcasts_to(&input, &output)) {
            return false;
        }
    }
    return ns_has_signature(call, 3, 1, 0);
}

static ns_status run_select(const ns_call *call) {
    const ns_tensor condition = ns_input(call, 0);
    const ns_tensor if_true = ns_input(call, 1);
    const ns_tensor if_false = ns_input(call, 2);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t bytes = ns_dtype_bytes(output.dtype);
    for (uint32_t i = 0; i < output.count; i++) {
        const uint8_t *holds = ns_broadcast_source(&condition, &output, i);
        ns_copy_element((uint8_t *)output.data + i * bytes,
                        ns_broadcast_source(*holds ? &if_true : &if_false, &output, i), bytes);
    }
    return NS_OK;
}

NS_KERNEL(reference, select, check_select, run_select);

/* As select, but each condition decides a whole row: an equal share of the elements. */
static bool check_select_rows(const ns_call *call) {
    const ns_tensor condition = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 1; i < 3; i++) {
        if (ns_input(call, i).dtype != output.dtype || ns_input(call, i).count != output.count) {
            return false;
        }
    }
    return ns_has_signature(call, 3, 1, 0) && ns_is_filled(&condition, NS_DTYPE_BOOL, 1) &&
           output.count % condition.count == 0;
}

static ns_status run_select_rows(const ns_call *call) {
    const ns_tensor condition = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t bytes = output.bytes / condition.count;
    for (uint32_t row = 0; bytes > 0 && row < condition.count; row++) {
        const uint8_t *source = ns_input(call, ((const uint8_t *)condition.data)[row] ? 1 : 2).data;
        memcpy((uint8_t *)output.data + row * bytes, source + row * bytes, bytes);
    }
    return NS_OK;
}

NS_KERNEL(reference, select_rows, check_select_rows, run_select_rows);
