/* A channels-last layer of params/vector.h: its geometry, its checks and its padded input. */
#ifndef NODESTEP_VECTOR_LAYER_H
#define NODESTEP_VECTOR_LAYER_H

#include "params/vector.h"
#include "reference/checks.h"
#include "reference/window.h"
#include "tuned/vector/shares.h"

/* In elements. */
typedef struct {
    int32_t batch;
    int32_t line;
    int32_t pixel;
} output_steps;

typedef struct {
    const ns_vector_conv_params *params;
    bool is_float;
    bool is_depthwise;
    ns_nhwc from;
    ns_nhwc to;
    int32_t group_inputs;
    int32_t group_outputs;
    int32_t group_vectors;
    int32_t row_segments; /* In one row of the window. */
    int32_t value_bytes;  /* Of the padded input. */
    bool in_place;        /* The input serves as the padded input. */
    /* Wide, since `check` has yet to bound them. */
    int64_t padded_height;
    int64_t padded_width;
    int64_t padded_bytes; /* In scratch. */
    int64_t segment_count;
    int64_t segment_words;

    uint8_t *input; /* Never written. */
    const uint8_t *weights;
    const uint8_t *channels;
    uint8_t *output;
    output_steps steps;
    int32_t *segments;
    uint8_t *padded;
    /* Lines are counted through all batches. */
    stretch band;         /* Of the output: those that are being worked out. */
    stretch padded_lines; /* Those that they read, with which `padded` starts. */
} layer;

static int64_t reach_of(const ns_window_axis *axis, int32_t outputs) {
    return (int64_t)(outputs - 1) * axis->stride + (int64_t)(axis->size - 1) * axis->dilation + 1;
}

static ns_nhwc sizes_of(const int32_t shape[4]) {
    return (ns_nhwc){shape[0], shape[1], shape[2], shape[3]};
}

static bool suits_strips(const ns_window_axis *axis) {
    return (axis->size == 3 || axis->size == 5) && axis->stride <= 2 && axis->dilation == 1;
}

static layer layer_of(const ns_vector_conv_params *params, bool is_float, bool is_depthwise) {
    const ns_window *window = &params->window;
    layer l = {.params = params,
               .is_float = is_float,
               .is_depthwise = is_depthwise,
               .from = sizes_of(params->input_shape),
               .to = sizes_of(params->output_shape),
               .value_bytes = is_float ? sizeof(float) : sizeof(operand)};
    l.group_inputs = l.from.channels / params->groups;
    l.group_outputs = l.to.channels / params->groups;
    l.group_vectors = pieces(l.group_outputs, LANES);

    const bool joined = !is_depthwise && params->groups == 1 && window->width.dilation == 1;
    const int64_t values = capped_product(l.group_inputs, joined ? window->width.size : 1);
    l.row_segments = joined ? 1 : window->width.size;
    l.segment_count = capped_product(window->height.size, l.row_segments);
    l.segment_words = is_depthwise ? 1 : (values * l.value_bytes + 3) / 4;

    l.padded_height = reach_of(&window->height, l.to.height);
    l.padded_width = reach_of(&window->width, l.to.width);
    const bool needs_padding = window->height.padding > 0 || window->width.padding > 0 ||
                               l.padded_height > l.from.height || l.padded_width > l.from.width;
    l.in_place = is_float && (is_depthwise ? suits_strips(&window->width) : !needs_padding);
    if (l.in_place) {
        l.padded_height = l.from.height;
        l.padded_width = l.from.width;
    } else {
        l.padded_bytes = capped_product(capped_product(l.padded_height, l.padded_width),
                                        (int64_t)l.from.batches * l.from.channels * l.value_bytes);
    }
    return l;
}

/* Whole vectors, so that the padded input after it is aligned. */
static int64_t segment_table_bytes(const layer *l) {
    return (l->segment_count + LANES - 1) / LANES * VECTOR_BYTES;
}

static int32_t channel_rows(bool is_float) {
    return is_float ? 1 : NS_VECTOR_QUANTIZED_ROWS;
}

/* Gives a tensor the shape under which the layer sees it, if that is of its size. */
static bool view_as(ns_tensor *tensor, const int32_t shape[4]) {
    int64_t count = 1;
    for (int axis = 0; axis < 4; axis++) {
        count = shape[axis] > 0 ? capped_product(count, shape[axis]) : 0;
    }
    tensor->shape = shape;
    tensor->rank = 4;
    return count == tensor->count;
}

static ns_dtype dtype_of(bool is_float) {
    return is_float ? NS_DTYPE_FLOAT32 : NS_DTYPE_INT8;
}

/* The checks that come before those of the window. */
static bool view_layer(const ns_call *call, ns_tensor *input, ns_tensor *output, bool is_float) {
    const ns_vector_conv_params *params = call->params;
    *input = ns_input(call, 0);
    *output = ns_output(call, 0);
    return cpu_has_instructions() && ns_has_signature(call, 3, 1, sizeof *params) &&
           view_as(input, params->input_shape) && view_as(output, params->output_shape) &&
           (is_float || ns_output_fits_s8(&params->output));
}

/* A vector for each vector of output channels. */
static int64_t row_bytes(const layer *l) {
    return (int64_t)l->params->groups * l->group_vectors * VECTOR_BYTES;
}

static int64_t weight_bytes(const layer *l) {
    return capped_product(row_bytes(l), capped_product(l->segment_count, l->segment_words));
}

static int64_t table_bytes(const layer *l) {
    return row_bytes(l) * channel_rows(l->is_float);
}

static bool fits_scratch(const layer *l, const ns_call *call) {
    const int64_t bytes = segment_table_bytes(l) + l->padded_bytes + VECTOR_BYTES;
    return bytes <= call->scratch_bytes && bytes <= INT32_MAX;
}

static bool check_layer(const ns_call *call, bool is_float, bool is_depthwise) {
    const ns_vector_conv_params *params = call->params;
    ns_tensor input, output;
    if (!view_layer(call, &input, &output, is_float) ||
        !ns_window_is_valid(&params->window, &input, &output, dtype_of(is_float)) ||
        params->groups < 1 || input.shape[3] % params->groups != 0 ||
        output.shape[3] % params->groups != 0 ||
        (is_depthwise && (params->groups != 1 || input.shape[3] != output.shape[3]))) {
        return false;
    }
    const layer l = layer_of(params, is_float, is_depthwise);
    return ns_input(call, 1).bytes == weight_bytes(&l) &&
           ns_input(call, 2).bytes == table_bytes(&l) && fits_scratch(&l, call);
}

TARGET static void copy_operands(uint8_t *to, const uint8_t *from, size_t count, int32_t offset) {
    enum { STEP = VECTOR_BYTES / sizeof(operand) };
    typedef int8_t narrow __attribute__((vector_size(STEP)));
    typedef operand wide __attribute__((vector_size(VECTOR_BYTES)));
    /* An offset is at most 128 either way. Cutting it down keeps any other from overflowing. */
    const operand addend = (operand)(offset % 256);
    if (count < STEP) {
        for (size_t i = 0; i < count; i++) {
            ((operand *)(void *)to)[i] = (operand)((int8_t)from[i] + addend);
        }
        return;
    }
    for (size_t i = 0; i < count; i += STEP) {
        const size_t at = i + STEP <= count ? i : count - STEP;
        narrow stored;
        memcpy(&stored, from + at, sizeof stored);
        const wide operands = __builtin_convertvector(stored, wide) + addend;
        memcpy(to + at * sizeof(operand), &operands, sizeof operands);
    }
}

static stretch share_within(stretch all, int32_t grain, uint32_t index, uint32_t count) {
    const stretch share = share_of(all.end - all.first, grain, index, count);
    return (stretch){all.first + share.first, all.first + share.end};
}

TARGET static void pad_input(void *context, uint32_t index, uint32_t count) {
    const layer *l = context;
    const ns_window *window = &l->params->window;
    const int32_t height = (int32_t)l->padded_height;
    const int32_t width = (int32_t)l->padded_width;
    const int32_t before = least(window->width.padding, width);
    const size_t channels = (size_t)l->from.channels;
    const size_t values = (size_t)least(l->from.width, width - before) * channels;
    const size_t value_bytes = (size_t)l->value_bytes;
    const size_t line_bytes = (size_t)width * channels * value_bytes;
    const size_t left_bytes = (size_t)before * channels * value_bytes;
    const size_t right_bytes = line_bytes - left_bytes - values * value_bytes;
    const int padding = l->params->padding_byte;
    const stretch lines = share_within(l->padded_lines, 1, index, count);
    for (int32_t line = lines.first; line < lines.end; line++) {
        uint8_t *to = l->padded + (size_t)(line - l->padded_lines.first) * line_bytes;
        const int32_t y = line % height - window->height.padding;
        if (y < 0 || y >= l->from.height) {
            memset(to, padding, line_bytes);
            continue;
        }
        const size_t at = (size_t)((line / height * l->from.height + y) * l->from.width) * channels;
        memset(to, padding, left_bytes);
        if (l->is_float) {
            memcpy(to + left_bytes, l->input + at * sizeof(float), values * sizeof(float));
        } else {
            copy_operands(to + left_bytes, l->input + at, values, l->params->input_offset);
        }
        memset(to + line_bytes - right_bytes, padding, right_bytes);
    }
}

static void find_operands(layer *l, const ns_call *call) {
    const int32_t line = l->to.width * l->to.channels;
    l->input = ns_input(call, 0).data;
    l->weights = ns_input(call, 1).data;
    l->channels = ns_input(call, 2).data;
    l->output = ns_output(call, 0).data;
    l->steps = (output_steps){l->to.height * line, line, l->to.channels};
}

static void fill_segments(layer *l, const ns_call *call) {
    const ns_window *window = &l->params->window;
    l->segments = call->scratch;
    int32_t *segment = l->segments;
    for (int32_t row = 0; row < window->height.size; row++) {
        for (int32_t column = 0; column < l->row_segments; column++) {
            const int64_t pixels =
                row * window->height.dilation * l->padded_width + column * window->width.dilation;
            *segment++ = (int32_t)(pixels * l->from.channels * l->value_bytes);
        }
    }
}

/* The line of the padded input at which the windows of a line of the output start. */
static int32_t top_of(const layer *l, int32_t line) {
    return (int32_t)(line / l->to.height * l->padded_height +
                     line % l->to.height * l->params->window.height.stride);
}

static void pad_band(layer *l, const ns_call *call) {
    const int32_t extent = (int32_t)reach_of(&l->params->window.height, 1);
    l->padded_lines = (stretch){top_of(l, l->band.first), top_of(l, l->band.end - 1) + extent};
    l->padded = (uint8_t *)call->scratch + segment_table_bytes(l);
    const int64_t bytes = (l->padded_lines.end - l->padded_lines.first) * l->padded_width *
                          l->from.channels * l->value_bytes;
    /* A last word or vector may reach in here. No result depends on what it finds. */
    memset(l->padded + bytes, 0, VECTOR_BYTES);
    share_out(call, bytes / 4 * MOVE_WORK, pad_input, l);
}

/* A single thread pads a band at a time, which it then finds in its cache. A band is whole tiles,
 * so that no sum's order depends on it. */
static int32_t band_height(const layer *l, const ns_call *call) {
    enum { BAND_BYTES = 128 << 10 };
    const int32_t lines = l->to.batches * l->to.height;
    if (l->padded_bytes <= 2 * BAND_BYTES || ns_thread_count(call) > 1) {
        return lines;
    }
    return pieces(lines, TILE_ROWS * (int32_t)(l->padded_bytes / BAND_BYTES)) * TILE_ROWS;
}

/* `task` works out its share of the band. */
static void run_layer(layer *l, const ns_call *call, task_function task) {
    const int32_t lines = l->to.batches * l->to.height;
    const int32_t height = band_height(l, call);
    const int64_t each = l->segment_count * l->segment_words + MOVE_WORK;
    fill_segments(l, call);
    l->padded = l->input;
    for (l->band.end = 0; l->band.end < lines;) {
        l->band = (stretch){l->band.end, l->band.end + least(lines - l->band.end, height)};
        if (!l->in_place) {
            pad_band(l, call);
        }
        share_out(call, each * ns_pixel_count(&l->to) * l->to.channels, task, l);
    }
}

#endif
