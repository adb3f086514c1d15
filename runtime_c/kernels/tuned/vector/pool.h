/* Pooling with the channels last, a vector of channels at a time. */
#ifndef NODESTEP_VECTOR_POOL_H
#define NODESTEP_VECTOR_POOL_H

#include <float.h>

#include "params/pool.h"
#include "reference/sum.h"
#include "reference/window.h"
#include "tuned/vector/results.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/shares.h"

typedef struct {
    const void *params;
    const ns_window *window;
    const void *input;
    void *output;
    ns_nhwc from;
    ns_nhwc to;
    bool is_float;
    bool averages;
} pooling;

INLINE void pool_patch_s8(const pooling *p, const ns_patch *patch, int32_t channel, int32_t at) {
    const ns_pool_quantized_params *params = p->params;
    const int_bounds bounds = int_bounds_of((ns_quantized_output){0, params->range});
    const int8_t *input = (const int8_t *)p->input + channel;
    const int32_t count = p->to.channels - channel;
    vi result = vi_splat(p->averages ? 0 : INT8_MIN);
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const vi value = vi_load_s8(input + ns_patch_index(patch, row, column), count);
            result = p->averages ? result + value : vi_max(result, value);
        }
    }
    if (p->averages) {
        const int32_t taps = ns_patch_tap_count(patch);
        result = vi_with_sign_of((vi_abs(result) + taps / 2) / taps, result);
    }
    vi_store_s8((int8_t *)p->output + at, clamp_int(result, &bounds), count);
}

/* An ns_sum in each lane. */
typedef struct {
    int32_t terms;
    vf block, total, excess;
} vector_sum;

INLINE vf vector_sum_value(const vector_sum *sum) {
    return sum->total + (sum->block - sum->excess);
}

INLINE void vector_sum_add(vector_sum *sum, vf term) {
    sum->block += term;
    if (++sum->terms == NS_SUM_BLOCK_TERMS) {
        const vf total = vector_sum_value(sum);
        const vi excess = (vi)((total - sum->total) - (sum->block - sum->excess));
        const vi is_finite = (excess & INT32_MAX) < (int32_t)NS_INFINITY_BITS;
        *sum = (vector_sum){.total = total, .excess = (vf)(excess & is_finite)};
    }
}

/* A maximum needs no wider values, so it takes a channel in each byte. Returns how many it did. */
INLINE int32_t pool_bytes(const pooling *p, const ns_patch *patch, int32_t at) {
    const ns_int_range range = ((const ns_pool_quantized_params *)p->params)->range;
    int32_t channel = 0;
    for (; p->to.channels - channel >= VECTOR_BYTES; channel += VECTOR_BYTES) {
        const int8_t *input = (const int8_t *)p->input + channel;
        vb result = (vb){0} + (int8_t)range.min;
        for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
            for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
                result = vb_max(result, (vb)vi_load(input + ns_patch_index(patch, row, column)));
            }
        }
        vi_store((int8_t *)p->output + at + channel,
                 (vi)vb_min(result, (vb){0} + (int8_t)range.max));
    }
    return channel;
}

INLINE void pool_patch_f32(const pooling *p, const ns_patch *patch, int32_t channel, int32_t at) {
    const ns_pool_float_params *params = p->params;
    const float_bounds bounds = float_bounds_of(params->range);
    const float *input = (const float *)p->input + channel;
    const int32_t count = p->to.channels - channel;
    vf result = vf_splat(-FLT_MAX);
    vector_sum sum = {0};
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const vf value = vf_load_part(input + ns_patch_index(patch, row, column), count);
            if (p->averages) {
                vector_sum_add(&sum, value);
            } else {
                result = vf_max(value, result);
            }
        }
    }
    if (p->averages) {
        result = vector_sum_value(&sum) / (float)ns_patch_tap_count(patch);
    }
    vf_store_part((float *)p->output + at, clamp_float(result, &bounds), count);
}

TARGET static void pool_pixels(void *context, uint32_t index, uint32_t count) {
    const pooling p = *(const pooling *)context;
    const stretch pixels = share_of(ns_pixel_count(&p.to), 1, index, count);
    const int32_t vectors = pieces(p.to.channels, LANES);
    for (int32_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        const ns_patch patch = ns_patch_of(p.window, &p.from, &p.to, pixel);
        const int32_t done =
            p.is_float || p.averages ? 0 : pool_bytes(&p, &patch, pixel * p.to.channels);
        for (int32_t vector = done / LANES; vector < vectors; vector++) {
            const int32_t channel = vector * LANES;
            if (p.is_float) {
                pool_patch_f32(&p, &patch, channel, pixel * p.to.channels + channel);
            } else {
                pool_patch_s8(&p, &patch, channel, pixel * p.to.channels + channel);
            }
        }
    }
}

/* Without gaps between taps, only the first or the last window can miss the input. */
static bool always_meets_input(const ns_window_axis *axis, int32_t inputs, int32_t outputs) {
    return axis->dilation == 1 && axis->padding < axis->size &&
           (outputs - 1) * axis->stride - axis->padding < inputs;
}

static bool windows_meet_input(const ns_window *window, const ns_nhwc *from, const ns_nhwc *to) {
    return always_meets_input(&window->height, from->height, to->height) &&
           always_meets_input(&window->width, from->width, to->width);
}

static pooling pooling_of(const ns_call *call, bool averages) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    return (pooling){.params = call->params,
                     .window = call->params, /* Either struct begins with it. */
                     .input = input.data,
                     .output = output.data,
                     .from = ns_nhwc_of(&input),
                     .to = ns_nhwc_of(&output),
                     .is_float = input.dtype == NS_DTYPE_FLOAT32,
                     .averages = averages};
}

static bool check_pool(const ns_call *call, const ns_kernel *reference) {
    if (!runs_here(call, reference)) {
        return false;
    }
    const pooling p = pooling_of(call, false);
    return windows_meet_input(p.window, &p.from, &p.to);
}

static ns_status run_pool(const ns_call *call, bool averages) {
    pooling p = pooling_of(call, averages);
    share_out(call, (int64_t)ns_input(call, 0).count * MOVE_WORK, pool_pixels, &p);
    return NS_OK;
}

static bool check_avg_pool_s8(const ns_call *call) {
    return check_pool(call, &ns_kernel_reference_avg_pool_s8);
}

static bool check_avg_pool_f32(const ns_call *call) {
    return check_pool(call, &ns_kernel_reference_avg_pool_f32);
}

static bool check_max_pool_s8(const ns_call *call) {
    return check_pool(call, &ns_kernel_reference_max_pool_s8);
}

static bool check_max_pool_f32(const ns_call *call) {
    return check_pool(call, &ns_kernel_reference_max_pool_f32);
}

static ns_status run_avg_pool(const ns_call *call) {
    return run_pool(call, true);
}

static ns_status run_max_pool(const ns_call *call) {
    return run_pool(call, false);
}

#endif
