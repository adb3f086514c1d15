/* Float convolutions and dense layers, eight channels at a time. Each sum is added up in the
 * reference kernel's order.
 *
 * The file that includes this one first defines the type group_sums, and for it:
 *
 *   no_sums()                      zeros
 *   accumulate(sums, x, w, count)  adds x[i] * w[i][c] to sum c, for each i below count
 *   accumulate_each(sums, x, w)    adds x[c] * w[c] to sum c
 *   sum_of(sums, c)
 */
#ifndef NODESTEP_MICRO_FLOATS_H
#define NODESTEP_MICRO_FLOATS_H

#include "params/conv.h"
#include "params/dense.h"
#include "params/dsp.h"
#include "reference/checks.h"
#include "reference/floating_point.h"
#include "reference/weighted.h"
#include "reference/window.h"
#include "tuned/dsp/instructions.h"

enum { GROUP = NS_DSP_FLOAT_GROUP };

/* The weights are [groups, taps, depth, GROUP]. */
static bool weights_are_valid(const ns_weighted *operands, int32_t channels) {
    const int32_t *shape = operands->weights.shape;
    return ns_is_filled(&operands->weights, NS_DTYPE_FLOAT32, 4) && shape[3] == GROUP &&
           shape[0] == (channels - 1) / GROUP + 1 &&
           ns_bias_is_valid(&operands->bias, NS_DTYPE_FLOAT32, channels);
}

static bool window_is_valid(const ns_call *call, const ns_weighted *operands) {
    const ns_conv_float_params *params = call->params;
    const ns_window *window = &params->window;
    return ns_has_signature(call, NS_WEIGHTED_FLOAT_INPUTS, 1, sizeof *params) &&
           ns_window_is_valid(window, &operands->input, &operands->output, NS_DTYPE_FLOAT32) &&
           weights_are_valid(operands, operands->output.shape[3]) &&
           operands->weights.shape[1] == (int64_t)window->height.size * window->width.size;
}

/* `out` is where the group's first channel goes. */
NS_DSP_INLINE void store(float *out, const group_sums *sums, const ns_tensor *bias, int32_t first,
                         int32_t channels, ns_float_range range) {
    _Pragma("GCC unroll 8") for (int32_t c = 0; c < GROUP; c++) {
        if (c < channels - first) {
            out[c] = ns_clamp_float(sum_of(sums, c) + ns_bias_f32(bias, first + c), range);
        }
    }
}

NS_DSP_INLINE ns_status convolve(const ns_call *call, bool is_depthwise) {
    const ns_conv_float_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    const ns_nhwc in = ns_nhwc_of(&operands.input), shape = ns_nhwc_of(&operands.output);
    const int32_t width = params->window.width.size, depth = is_depthwise ? 1 : in.channels;
    const int32_t x_step = params->window.width.dilation;
    const float *input = operands.input.data;
    float *out = operands.output.data;

    for (int32_t pixel = 0; pixel < ns_pixel_count(&shape); pixel++, out += shape.channels) {
        const ns_patch patch = ns_patch_of(&params->window, &in, &shape, pixel);
        const int32_t columns = patch.columns.end - patch.columns.first;
        const float *weights = operands.weights.data;
        for (int32_t group = 0; group < operands.weights.shape[0]; group++) {
            group_sums sums = no_sums();
            for (int32_t row = patch.rows.first; row < patch.rows.end && columns > 0; row++) {
                const float *line = input + ns_patch_index(&patch, row, patch.columns.first);
                const float *w = weights + (row * width + patch.columns.first) * depth * GROUP;
                if (!is_depthwise && x_step == 1) {
                    accumulate(&sums, line, w, columns * depth);
                    continue;
                }
                for (int32_t column = 0; column < columns; column++, w += depth * GROUP) {
                    const float *x = line + column * x_step * in.channels;
                    if (is_depthwise) {
                        accumulate_each(&sums, x + group * GROUP, w);
                    } else {
                        accumulate(&sums, x, w, depth);
                    }
                }
            }
            store(out + group * GROUP, &sums, &operands.bias, group * GROUP, shape.channels,
                  params->range);
            weights += operands.weights.shape[1] * depth * GROUP;
        }
    }
    return NS_OK;
}

static bool check_conv(const ns_call *call) {
    const ns_weighted operands = ns_weighted_operands(call);
    return window_is_valid(call, &operands) && operands.weights.shape[2] == operands.input.shape[3];
}

static ns_status run_conv(const ns_call *call) {
    return convolve(call, false);
}

static bool check_depthwise(const ns_call *call) {
    const ns_weighted operands = ns_weighted_operands(call);
    return window_is_valid(call, &operands) && operands.weights.shape[2] == 1 &&
           operands.input.shape[3] == operands.output.shape[3] &&
           operands.input.shape[3] % GROUP == 0;
}

static ns_status run_depthwise(const ns_call *call) {
    return convolve(call, true);
}

static bool check_dense(const ns_call *call) {
    const ns_weighted operands = ns_weighted_operands(call);
    const ns_tensor *output = &operands.output;
    if (!ns_has_signature(call, NS_WEIGHTED_FLOAT_INPUTS, 1, sizeof(ns_dense_float_params)) ||
        output->rank == 0 || !ns_is_filled(output, NS_DTYPE_FLOAT32, output->rank)) {
        return false;
    }
    const int32_t units = output->shape[output->rank - 1];
    return weights_are_valid(&operands, units) && operands.weights.shape[1] == 1 &&
           operands.input.dtype == NS_DTYPE_FLOAT32 &&
           operands.input.count ==
               (uint64_t)(output->count / (uint32_t)units) * (uint64_t)operands.weights.shape[2];
}

static ns_status run_dense(const ns_call *call) {
    const ns_dense_float_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    const int32_t units = operands.output.shape[operands.output.rank - 1];
    const int32_t depth = operands.weights.shape[2];
    const float *x = operands.input.data, *weights = operands.weights.data;
    float *out = operands.output.data;

    for (const float *end = x + operands.input.count; x != end; x += depth, out += units) {
        for (int32_t first = 0; first < units; first += GROUP) {
            group_sums sums = no_sums();
            accumulate(&sums, x, weights + first * depth, depth);
            store(out + first, &sums, &operands.bias, first, units, params->range);
        }
    }
    return NS_OK;
}

#endif
