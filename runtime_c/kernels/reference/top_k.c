/* The greatest or least elements along an axis. */
#include "params/top_k.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/ranking.h"
#include "reference/walk.h"

static bool check_top_k(const ns_call *call) {
    const ns_top_k_params *params = call->params;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor values = ns_output(call, 0);
    const ns_tensor indices = ns_output(call, 1);
    return ns_has_signature(call, 1, 2, sizeof *params) && x.count > 0 &&
           (x.dtype == NS_DTYPE_FLOAT32 || ns_is_integer(x.dtype)) &&
           ns_has_count(&x, params->along.outer, params->along.size, params->along.inner) &&
           values.dtype == x.dtype && values.count <= x.count && ns_is_integer(indices.dtype) &&
           indices.count == values.count &&
           call->scratch_bytes / sizeof(uint32_t) >= params->along.size;
}

static ns_status run_top_k(const ns_call *call) {
    const ns_top_k_params *params = call->params;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor values = ns_output(call, 0);
    const ns_tensor indices = ns_output(call, 1);
    const uint32_t size = params->along.size;
    const uint32_t inner = params->along.inner;
    const uint32_t rows = x.count / size;
    const uint32_t k = values.count / rows;
    for (uint32_t row = 0; row < rows; row++) {
        const uint32_t from = row / inner * size * inner + row % inner;
        const uint32_t to = row / inner * k * inner + row % inner;
        ns_ranking ranking = {ns_element_at(&x, from), x.dtype,       inner,
                              params->largest != 0,    call->scratch, size};
        ns_ranking_start(&ranking);
        for (uint32_t i = 0; i < k; i++) {
            const uint32_t position = ns_ranking_next(&ranking);
            ns_copy_element(ns_element_at(&values, to + i * inner),
                            ns_element_at(&x, from + position * inner), ns_dtype_bytes(x.dtype));
            ns_store_int(indices.data, indices.dtype, to + i * inner, position);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, top_k, check_top_k, run_top_k);
