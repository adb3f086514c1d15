/* Sums of int8 tensors, four elements at a time where neither input repeats. */
#include "tuned/helium/results.h"
#include "tuned/micro/arithmetic.h"

static void add_vectors(const ns_binary_span *span, const void *untyped_params) {
    const ns_dsp_binary_params *params = untyped_params;
    const int32_t *a_values = ns_input(span->call, 2).data, *b_values = a_values + BYTE_VALUES;
    const words mantissas = in_each_lane((int32_t)((uint32_t)params->scale.fraction >> 1));
    const words shifts = in_each_lane(-1 - params->scale.shift);
    const output_range range = range_of(&params->output);
    const uint32_t count = span->a_step && span->b_step ? span->count / LANES * LANES : 0;
    const uint8_t *a = span->a, *b = span->b;
    int8_t *out = span->output;
    for (const int8_t *end = out + count; out != end;) {
        const words sums = add_words(look_up_four(a_values, &a), look_up_four(b_values, &b));
        store_four(&out, rescaled(sums, mantissas, shifts, &range));
    }

    ns_binary_span rest = *span;
    rest.a = a;
    rest.b = b;
    rest.output = out;
    rest.count -= count;
    add(&rest, params);
}

static ns_status run_vectors(const ns_call *call) {
    return run(call, add_vectors);
}

NS_KERNEL(helium, add_s8, check_add, run_vectors);
