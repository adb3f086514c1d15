/* Average, maximum and L2 pooling. */
#include <float.h>
#include <math.h>

#include "params/pool.h"
#include "reference/checks.h"
#include "reference/fixed_point.h"
#include "reference/floating_point.h"
#include "reference/sum.h"
#include "reference/window.h"

/* Each reduces one channel of a patch with at least one tap. `input` starts at that channel. */
typedef int32_t (*reducer_s8)(const int8_t *input, const ns_patch *patch);
typedef float (*reducer_f32)(const float *input, const ns_patch *patch);

static const char empty_window[] = "a pooling window covers nothing but padding";

static int32_t average_s8(const int8_t *input, const ns_patch *patch) {
    const int32_t count = ns_patch_tap_count(patch);
    int32_t sum = 0;
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            sum += input[ns_patch_index(patch, row, column)];
        }
    }
    /* Ties round away from zero. */
    return (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
}

static float average_f32(const float *input, const ns_patch *patch) {
    ns_sum sum = {0};
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            ns_sum_add(&sum, input[ns_patch_index(patch, row, column)]);
        }
    }
    return ns_sum_value(&sum) / (float)ns_patch_tap_count(patch);
}

static int32_t maximum_s8(const int8_t *input, const ns_patch *patch) {
    int32_t maximum = INT8_MIN;
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const int32_t value = input[ns_patch_index(patch, row, column)];
            maximum = value > maximum ? value : maximum;
        }
    }
    return maximum;
}

static float maximum_f32(const float *input, const ns_patch *patch) {
    float maximum = -FLT_MAX;
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const float value = input[ns_patch_index(patch, row, column)];
            maximum = value > maximum ? value : maximum;
        }
    }
    return maximum;
}

static float root_mean_square_f32(const float *input, const ns_patch *patch) {
    ns_sum sum = {0};
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const float value = input[ns_patch_index(patch, row, column)];
            ns_sum_add(&sum, value * value);
        }
    }
    return sqrtf(ns_sum_value(&sum) / (float)ns_patch_tap_count(patch));
}

static int32_t reduce_s16(const int16_t *input, const ns_patch *patch, bool averages) {
    const int64_t count = ns_patch_tap_count(patch);
    int64_t sum = 0;
    int32_t maximum = INT16_MIN;
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const int32_t value = input[ns_patch_index(patch, row, column)];
            sum += value;
            maximum = value > maximum ? value : maximum;
        }
    }
    return averages ? (int32_t)((sum > 0 ? sum + count / 2 : sum - count / 2) / count) : maximum;
}

static ns_status pool_s16(const ns_call *call, bool averages) {
    const ns_pool_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const ns_nhwc input_shape = ns_nhwc_of(&input);
    const ns_nhwc output_shape = ns_nhwc_of(&output);
    const int16_t *x = input.data;
    int16_t *y = output.data;
    for (int32_t pixel = 0; pixel < ns_pixel_count(&output_shape); pixel++) {
        const ns_patch patch = ns_patch_of(&params->window, &input_shape, &output_shape, pixel);
        if (ns_patch_tap_count(&patch) == 0) {
            return ns_fail(call, empty_window);
        }
        for (int32_t channel = 0; channel < output_shape.channels; channel++) {
            *y++ = (int16_t)ns_clamp_int(reduce_s16(x + channel, &patch, averages), params->range);
        }
    }
    return NS_OK;
}

static ns_status pool_s8(const ns_call *call, reducer_s8 reduce) {
    const ns_pool_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const ns_nhwc input_shape = ns_nhwc_of(&input);
    const ns_nhwc output_shape = ns_nhwc_of(&output);
    const int8_t *x = input.data;
    int8_t *y = output.data;
    for (int32_t pixel = 0; pixel < ns_pixel_count(&output_shape); pixel++) {
        const ns_patch patch = ns_patch_of(&params->window, &input_shape, &output_shape, pixel);
        if (ns_patch_tap_count(&patch) == 0) {
            return ns_fail(call, empty_window);
        }
        for (int32_t channel = 0; channel < output_shape.channels; channel++) {
            *y++ = (int8_t)ns_clamp_int(reduce(x + channel, &patch), params->range);
        }
    }
    return NS_OK;
}

static ns_status pool_f32(const ns_call *call, reducer_f32 reduce) {
    const ns_pool_float_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const ns_nhwc input_shape = ns_nhwc_of(&input);
    const ns_nhwc output_shape = ns_nhwc_of(&output);
    const float *x = input.data;
    float *y = output.data;
    for (int32_t pixel = 0; pixel < ns_pixel_count(&output_shape); pixel++) {
        const ns_patch patch = ns_patch_of(&params->window, &input_shape, &output_shape, pixel);
        if (ns_patch_tap_count(&patch) == 0) {
            return ns_fail(call, empty_window);
        }
        for (int32_t channel = 0; channel < output_shape.channels; channel++) {
            *y++ = ns_clamp_float(reduce(x + channel, &patch), params->range);
        }
    }
    return NS_OK;
}

static bool shapes_are_valid(const ns_call *call, const ns_window *window, ns_dtype dtype) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    return ns_window_is_valid(window, &input, &output, dtype) && input.shape[3] == output.shape[3];
}

static bool check_pool_s8(const ns_call *call) {
    const ns_pool_quantized_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           shapes_are_valid(call, &params->window, NS_DTYPE_INT8) &&
           ns_range_fits_s8(params->range);
}

static bool check_avg_pool_s8(const ns_call *call) {
    const ns_pool_quantized_params *params = call->params;
    return check_pool_s8(call) &&
           params->window.height.size <= NS_MAX_AVERAGED_S8 / params->window.width.size;
}

static bool check_pool_f32(const ns_call *call) {
    const ns_pool_float_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           shapes_are_valid(call, &params->window, NS_DTYPE_FLOAT32);
}

static ns_status run_avg_pool_s8(const ns_call *call) {
    return pool_s8(call, average_s8);
}

static ns_status run_avg_pool_f32(const ns_call *call) {
    return pool_f32(call, average_f32);
}

static ns_status run_max_pool_s8(const ns_call *call) {
    return pool_s8(call, maximum_s8);
}

static ns_status run_max_pool_f32(const ns_call *call) {
    return pool_f32(call, maximum_f32);
}

static bool check_pool_s16(const ns_call *call) {
    const ns_pool_quantized_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           shapes_are_valid(call, &params->window, NS_DTYPE_INT16);
}

static ns_status run_avg_pool_s16(const ns_call *call) {
    return pool_s16(call, true);
}

static ns_status run_max_pool_s16(const ns_call *call) {
    return pool_s16(call, false);
}

static ns_status run_l2_pool_f32(const ns_call *call) {
    return pool_f32(call, root_mean_square_f32);
}

NS_KERNEL(reference, avg_pool_s8, check_avg_pool_s8, run_avg_pool_s8);
NS_KERNEL(reference, avg_pool_f32, check_pool_f32, run_avg_pool_f32);
NS_KERNEL(reference, max_pool_s8, check_pool_s8, run_max_pool_s8);
NS_KERNEL(reference, max_pool_f32, check_pool_f32, run_max_pool_f32);
NS_KERNEL(reference, avg_pool_s16, check_pool_s16, run_avg_pool_s16);
NS_KERNEL(reference, max_pool_s16, check_pool_s16, run_max_pool_s16);
NS_KERNEL(reference, l2_pool_f32, check_pool_f32, run_l2_pool_f32);
