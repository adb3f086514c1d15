/* Faults written without sight of the explainer, to measure it on what it was not made for.
 * -DFAULT=NAME picks one, for a square int8 convolution with a stride of 1. */
#include "nodestep/user_kernel.h"

enum {
    HEALTHY,
    PADS_WITH_ONE,
    PADS_AFTER_ONLY,
    REPEATS_THE_EDGE,
    LAST_INPUT_CHANNELS,
    LAST_FILTER_ROW,
    NO_BIAS,
    NEXT_CHANNELS_BIAS,
    BIAS_TWICE,
    ADDS_INPUT_ZERO_POINT,
    NO_OUTPUT_ZERO_POINT,
    LAST_CHANNELS_SCALE,
    SHIFT_OFF_BY_ONE,
    SHIFTS_WITHOUT_ROUNDING,
    SATURATES_AT_16_BITS,
    WRAPS_AT_OUTPUT,
    FILTER_TRANSPOSED,
    FILTER_MIRRORED,
    UNSIGNED_WEIGHTS,
    PLANAR_OUTPUT,
    SUM_NOT_CLEARED,
    LAST_ROW_UNWRITTEN
};

static int32_t bounded(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

static int32_t window_sum(const ns_call *call, int32_t top, int32_t left, int32_t channel) {
    const ns_tensor input = ns_input(call, 0), weights = ns_input(call, 1);
    const int32_t height = input.shape[1], width = input.shape[2], depth = input.shape[3];
    const int32_t size = weights.shape[1], zero = ns_quantization_of(call, &input).zero_points[0];
    int32_t sum = 0;
    for (int32_t row = 0; row < size - (FAULT == LAST_FILTER_ROW); row++) {
        for (int32_t column = 0; column < size; column++) {
            const int32_t y = bounded(top + row, 0, height - 1);
            const int32_t x = bounded(left + column, 0, width - 1);
            const int inside = y == top + row && x == left + column;
            int32_t tap = FAULT == FILTER_TRANSPOSED ? column * size + row : row * size + column;
            tap = FAULT == FILTER_MIRRORED ? size * size - 1 - tap : tap;
            for (int32_t i = 0; i < (FAULT == LAST_INPUT_CHANNELS ? depth / 4 * 4 : depth); i++) {
                int32_t value = ((const int8_t *)input.data)[(y * width + x) * depth + i];
                int32_t weight =
                    ((const int8_t *)weights.data)[(channel * size * size + tap) * depth + i];
                if (!inside && FAULT != REPEATS_THE_EDGE) {
                    value = FAULT == PADS_WITH_ONE ? 1 : zero;
                }
                weight = FAULT == UNSIGNED_WEIGHTS ? (uint8_t)weight : weight;
                sum += (FAULT == ADDS_INPUT_ZERO_POINT ? value + zero : value - zero) * weight;
                sum = FAULT == SATURATES_AT_16_BITS ? bounded(sum, INT16_MIN, INT16_MAX) : sum;
            }
        }
    }
    return sum;
}

static int32_t rescaled(const ns_call *call, int32_t sum, int32_t channel, int32_t channels) {
    const int32_t which = FAULT == LAST_CHANNELS_SCALE ? channels - 1 : channel;
    const int32_t multiplier = ns_find_attribute(call, "multipliers").ints[which];
    const int32_t shift = ns_find_attribute(call, "shifts").ints[which];
    if (FAULT == SHIFTS_WITHOUT_ROUNDING) {
        return (int32_t)((int64_t)sum * multiplier >> (31 - shift));
    }
    return ns_apply_multiplier(sum, multiplier, shift - (FAULT == SHIFT_OFF_BY_ONE));
}

static ns_status blind_conv(const ns_call *call) {
    const ns_tensor output = ns_output(call, 0);
    const int32_t height = output.shape[1], width = output.shape[2], channels = output.shape[3];
    const int32_t *bias = ns_input(call, 2).data;
    const int32_t pad = FAULT == PADS_AFTER_ONLY ? 0 : ns_int_attribute(call, "pad_top");
    const int32_t low = ns_int_attribute(call, "activation_min");
    const int32_t high = ns_int_attribute(call, "activation_max");
    const int32_t zero = ns_quantization_of(call, &output).zero_points[0];
    for (int32_t pixel = 0; pixel < (height - (FAULT == LAST_ROW_UNWRITTEN)) * width; pixel++) {
        int32_t sum = 0;
        for (int32_t channel = 0; channel < channels; channel++) {
            sum = FAULT == SUM_NOT_CLEARED ? sum : 0;
            sum += window_sum(call, pixel / width - pad, pixel % width - pad, channel);
            const int32_t offset = bias[(channel + (FAULT == NEXT_CHANNELS_BIAS)) % channels];
            sum += FAULT == NO_BIAS ? 0 : FAULT == BIAS_TWICE ? 2 * offset : offset;
            const int32_t value =
                rescaled(call, sum, channel, channels) + (FAULT == NO_OUTPUT_ZERO_POINT ? 0 : zero);
            const int32_t at = FAULT == PLANAR_OUTPUT ? channel * height * width + pixel
                                                      : pixel * channels + channel;
            ((int8_t *)output.data)[at] =
                (int8_t)(FAULT == WRAPS_AT_OUTPUT ? value : bounded(value, low, high));
        }
    }
    return NS_OK;
}

NS_USER_KERNEL(blind_conv, .op = "CONV_2D");
