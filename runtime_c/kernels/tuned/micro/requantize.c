#include "tuned/micro/requantize.h"

#include "reference/fixed_point.h"

void ns_dsp_clamp(const ns_tensor *output, ns_int_range range) {
    int8_t *values = output->data;
    if (range.min > INT8_MIN || range.max < INT8_MAX) {
        for (const int8_t *end = values + output->count; values != end; values++) {
            *values = (int8_t)ns_clamp_int(*values, range);
        }
    }
}

bool ns_dsp_channel_is_valid(const ns_dsp_channel *channel) {
    return channel->shift >= 0 && channel->shift <= NS_MAX_SHIFT;
}

bool ns_dsp_channels_are_valid(const ns_call *call) {
    const ns_tensor table = ns_input(call, NS_DSP_CHANNELS);
    for (uint32_t i = 0; i < table.count / 3; i++) {
        if (!ns_dsp_channel_is_valid((const ns_dsp_channel *)table.data + i)) {
            return false;
        }
    }
    return true;
}
