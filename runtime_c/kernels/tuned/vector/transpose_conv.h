/* Transposed convolutions with the channels last.
 *
 * Outputs that lie whole strides apart meet the same taps. Each such phase is an ordinary
 * convolution with only those taps, whose results are stored a stride apart.
 */
#ifndef NODESTEP_VECTOR_TRANSPOSE_CONV_H
#define NODESTEP_VECTOR_TRANSPOSE_CONV_H

#include "tuned/vector/conv.h"

/* The window of the outputs `first`, `first` + stride and so on, with its taps in reverse. */
static ns_window_axis phase_axis(const ns_window_axis *axis, int32_t first) {
    const int32_t reach = first + axis->padding;
    const int32_t taps = pieces(axis->size - reach % axis->stride, axis->stride);
    return (ns_window_axis){
        .size = taps, .stride = 1, .dilation = 1, .padding = taps - 1 - reach / axis->stride};
}

static ns_vector_conv_params phase_of(const ns_vector_conv_params *whole, int32_t y, int32_t x) {
    const ns_window *window = &whole->window;
    ns_vector_conv_params phase = *whole;
    phase.window = (ns_window){phase_axis(&window->height, y), phase_axis(&window->width, x)};
    phase.output_shape[1] = pieces(whole->output_shape[1] - y, window->height.stride);
    phase.output_shape[2] = pieces(whole->output_shape[2] - x, window->width.stride);
    return phase;
}

/* Each phase then has a tap and an output. */
static bool has_every_phase(const ns_window_axis *axis, int32_t outputs) {
    return axis->dilation == 1 && axis->stride <= least(axis->size, outputs) &&
           axis->stride <= NS_VECTOR_MOST_TRANSPOSED_STRIDE;
}

static bool check_transpose_conv(const ns_call *call, bool is_float) {
    const ns_vector_conv_params *params = call->params;
    const ns_window *window = &params->window;
    ns_tensor input, output;
    if (!view_layer(call, &input, &output, is_float) ||
        !ns_window_is_valid(window, &output, &input, dtype_of(is_float)) || params->groups != 1 ||
        !has_every_phase(&window->height, output.shape[1]) ||
        !has_every_phase(&window->width, output.shape[2])) {
        return false;
    }
    int64_t weights = 0, tables = 0;
    for (int32_t y = 0; y < window->height.stride; y++) {
        for (int32_t x = 0; x < window->width.stride; x++) {
            const ns_vector_conv_params phase = phase_of(params, y, x);
            const layer l = layer_of(&phase, is_float, false);
            if (phase.window.height.padding < 0 || phase.window.width.padding < 0 ||
                !fits_scratch(&l, call)) {
                return false;
            }
            weights += weight_bytes(&l);
            tables += table_bytes(&l);
        }
    }
    return ns_input(call, 1).bytes == weights && ns_input(call, 2).bytes == tables;
}

static ns_status run_transpose_conv(const ns_call *call, bool is_float) {
    const ns_vector_conv_params *params = call->params;
    const ns_window *window = &params->window;
    const ns_nhwc to = sizes_of(params->output_shape);
    const size_t pixel_bytes = (size_t)to.channels * (is_float ? sizeof(float) : sizeof(int8_t));
    int64_t weights = 0, tables = 0;
    for (int32_t y = 0; y < window->height.stride; y++) {
        for (int32_t x = 0; x < window->width.stride; x++) {
            const ns_vector_conv_params phase = phase_of(params, y, x);
            layer l = layer_of(&phase, is_float, false);
            find_operands(&l, call);
            l.weights += weights;
            l.channels += tables;
            l.output += (size_t)(y * to.width + x) * pixel_bytes;
            l.steps = (output_steps){.batch = to.height * to.width * to.channels,
                                     .line = window->height.stride * to.width * to.channels,
                                     .pixel = window->width.stride * to.channels};
            run_layer(&l, call, convolve);
            weights += weight_bytes(&l);
            tables += table_bytes(&l);
        }
    }
    return NS_OK;
}

static bool check_transpose_conv_s8(const ns_call *call) {
    return check_transpose_conv(call, false);
}

static ns_status run_transpose_conv_s8(const ns_call *call) {
    return run_transpose_conv(call, false);
}

static bool check_transpose_conv_f32(const ns_call *call) {
    return check_transpose_conv(call, true);
}

static ns_status run_transpose_conv_f32(const ns_call *call) {
    return run_transpose_conv(call, true);
}

#endif
