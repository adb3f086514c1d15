/* Float pooling with the channels first. */
#include <math.h>

#include "params/nchw.h"
#include "reference/checks.h"
#include "reference/floating_point.h"
#include "reference/nchw.h"
#include "reference/sum.h"

/* Each reduces a patch of one channel, which is given as an image of its own. */
typedef float (*reducer)(const float *plane, const ns_patch *patch,
                         const ns_pool_nchw_params *params);

/* A window may overhang even the padding, when the output's size was rounded up. */
static int32_t taps_before(const ns_taps *taps, int32_t size, int32_t end) {
    const int32_t fitting = (end - taps->origin + taps->dilation - 1) / taps->dilation;
    return fitting < size ? fitting : size;
}

static float average(const float *plane, const ns_patch *patch, const ns_pool_nchw_params *params) {
    ns_sum sum = {0};
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            ns_sum_add(&sum, plane[ns_patch_index(patch, row, column)]);
        }
    }
    if (!params->counts_padding) {
        return ns_sum_value(&sum) / (float)ns_patch_tap_count(patch);
    }
    const int32_t rows = taps_before(&patch->rows, params->window.height.size,
                                     patch->input.height + params->padding_below);
    const int32_t columns = taps_before(&patch->columns, params->window.width.size,
                                        patch->input.width + params->padding_right);
    return ns_sum_value(&sum) / ((float)rows * (float)columns);
}

/* A NaN passes through, so that it can be traced back to the node that made it. */
static float maximum(const float *plane, const ns_patch *patch, const ns_pool_nchw_params *params) {
    float largest = -INFINITY;
    (void)params;
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const float value = plane[ns_patch_index(patch, row, column)];
            if (ns_is_nan(value)) {
                return value;
            }
            largest = value > largest ? value : largest;
        }
    }
    return largest;
}

static ns_status pool(const ns_call *call, reducer reduce) {
    const ns_pool_nchw_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    ns_nhwc from = ns_sizes_of_nchw(&input);
    const ns_nhwc to = ns_sizes_of_nchw(&output);
    const int32_t planes = from.batches * from.channels;
    const float *x = input.data;
    float *y = output.data;
    from.channels = 1;
    for (int32_t plane = 0; plane < planes; plane++) {
        for (int32_t pixel = 0; pixel < to.height * to.width; pixel++) {
            const ns_patch patch = ns_patch_of(&params->window, &from, &to, pixel);
            if (ns_patch_tap_count(&patch) == 0 && !params->counts_padding) {
                return ns_fail(call, "a pooling window covers nothing but padding");
            }
            *y++ = reduce(x + plane * from.height * from.width, &patch, params);
        }
    }
    return NS_OK;
}

static bool is_padding(int32_t size) {
    return size >= 0 && size < NS_MAX_WINDOW_REACH;
}

static bool check_pool_nchw(const ns_call *call) {
    const ns_pool_nchw_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           ns_nchw_window_is_valid(&params->window, &input, &output) &&
           input.shape[1] == output.shape[1] && is_padding(params->padding_below) &&
           is_padding(params->padding_right);
}

static ns_status run_avg_pool_nchw(const ns_call *call) {
    return pool(call, average);
}

static ns_status run_max_pool_nchw(const ns_call *call) {
    return pool(call, maximum);
}

NS_KERNEL(reference, avg_pool_nchw_f32, check_pool_nchw, run_avg_pool_nchw);
NS_KERNEL(reference, max_pool_nchw_f32, check_pool_nchw, run_max_pool_nchw);
