#include "tuned/micro/packed.h"

#include "params/conv.h"
#include "params/dense.h"
#include "reference/checks.h"
#include "reference/window.h"
#include "tuned/micro/requantize.h"

/* Whether each channel has this many bytes of weights, and three words in the table. */
static bool constants_are_valid(const ns_call *call, uint64_t channels, uint64_t bytes_each) {
    const ns_tensor weights = ns_input(call, NS_DSP_WEIGHTS);
    const ns_tensor table = ns_input(call, NS_DSP_CHANNELS);
    return channels <= UINT32_MAX / 3 && weights.bytes == channels * bytes_each &&
           (uintptr_t)weights.data % 4 == 0 &&
           ns_is_table(&table, NS_DTYPE_INT32, 3 * (uint32_t)channels);
}

static bool window_is_valid(const ns_call *call, const ns_tensor *input, const ns_tensor *output) {
    const ns_conv_quantized_params *params = call->params;
    return ns_has_signature(call, NS_DSP_INPUTS, 1, sizeof *params) &&
           ns_window_is_valid(&params->window, input, output, NS_DTYPE_INT8) &&
           ns_tap_count(&params->window) <= INT32_MAX && ns_output_fits_s8(&params->output);
}

bool ns_packed_conv_is_valid(const ns_call *call, uint32_t group, uint32_t step, uint32_t patches) {
    const ns_conv_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT), output = ns_output(call, 0);
    if (!window_is_valid(call, &input, &output)) {
        return false;
    }
    const uint64_t patch =
        ns_padded(ns_tap_count(&params->window) * (uint64_t)input.shape[3], step);
    return patch <= call->scratch_bytes / patches &&
           constants_are_valid(call, ns_padded((uint64_t)output.shape[3], group), patch);
}

bool ns_packed_dense_is_valid(const ns_call *call, uint32_t group, uint32_t step) {
    const ns_dense_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT), output = ns_output(call, 0);
    if (!ns_has_signature(call, NS_DSP_INPUTS, 1, sizeof *params) || output.rank == 0 ||
        !ns_is_filled(&input, NS_DTYPE_INT8, input.rank) ||
        !ns_is_filled(&output, NS_DTYPE_INT8, output.rank)) {
        return false;
    }
    const uint32_t units = ns_units_of(&output), rows = output.count / units;
    return input.count % rows == 0 && ns_output_fits_s8(&params->output) &&
           constants_are_valid(call, ns_padded(units, group), ns_padded(input.count / rows, step));
}

bool ns_packed_depthwise_is_valid(const ns_call *call, uint32_t group, uint32_t step,
                                  uint32_t weight_bytes) {
    const ns_conv_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT), output = ns_output(call, 0);
    if (!window_is_valid(call, &input, &output)) {
        return false;
    }
    const uint64_t taps = ns_padded(ns_tap_count(&params->window), step);
    const uint32_t channels = (uint32_t)output.shape[3];
    return input.shape[3] == output.shape[3] && channels % group == 0 &&
           taps * sizeof(void *) + channels <= call->scratch_bytes &&
           (uintptr_t)call->scratch % sizeof(void *) == 0 &&
           constants_are_valid(call, channels, taps * weight_bytes);
}
