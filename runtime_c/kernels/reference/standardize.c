/* Batch, instance, layer and local response normalization. */
#include <math.h>

#include "params/standardize.h"
#include "reference/checks.h"
#include "reference/sum.h"

typedef struct {
    float mean;
    float inverse_deviation;
} moments;

static float mean_power(const float *x, uint32_t count, float centre, bool squared) {
    ns_sum sum = {0};
    for (uint32_t i = 0; i < count; i++) {
        const float distance = x[i] - centre;
        ns_sum_add(&sum, squared ? distance * distance : distance);
    }
    return ns_sum_value(&sum) / (float)count;
}

static moments moments_of(const float *x, uint32_t count, float epsilon) {
    const float mean = mean_power(x, count, 0.0f, false);
    const moments result = {mean, 1.0f / sqrtf(mean_power(x, count, mean, true) + epsilon)};
    return result;
}

static bool holds_floats(ns_tensor tensor, uint32_t count) {
    return tensor.dtype == NS_DTYPE_FLOAT32 && tensor.count == count;
}

/* Whether the first output is like the first input, and every other input is per channel. */
static bool check_channels(const ns_call *call, uint32_t inputs, uint32_t params_bytes) {
    const ns_tensor x = ns_input(call, 0);
    bool valid = ns_has_signature(call, inputs, 1, params_bytes) && x.dtype == NS_DTYPE_FLOAT32 &&
                 x.rank >= 2 && x.count > 0 && holds_floats(ns_output(call, 0), x.count);
    for (uint32_t k = 1; valid && k < inputs; k++) {
        valid = holds_floats(ns_input(call, k), (uint32_t)x.shape[1]);
    }
    return valid;
}

static uint32_t plane_size(const ns_tensor *x) {
    return x->count / (uint32_t)(x->shape[0] * x->shape[1]);
}

/* Without a stored mean and variance, each plane's own are used. */
static ns_status run_channel_norm(const ns_call *call) {
    const ns_standardize_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const float *scales = ns_input(call, 1).data;
    const float *biases = ns_input(call, 2).data;
    const float *means = ns_input(call, 3).data;
    const float *variances = ns_input(call, 4).data;
    const uint32_t plane = plane_size(&input);
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < input.count; start += plane) {
        const uint32_t channel = start / plane % (uint32_t)input.shape[1];
        moments m;
        if (call->input_count == 5) {
            m.mean = means[channel];
            m.inverse_deviation = 1.0f / sqrtf(variances[channel] + params->epsilon);
        } else {
            m = moments_of(x + start, plane, params->epsilon);
        }
        const float scale = scales[channel] * m.inverse_deviation;
        const float bias = biases[channel];
        for (uint32_t i = start; i < start + plane; i++) {
            y[i] = (x[i] - m.mean) * scale + bias;
        }
    }
    return NS_OK;
}

static bool check_batch_norm(const ns_call *call) {
    return check_channels(call, 5, sizeof(ns_standardize_params));
}

static bool check_instance_norm(const ns_call *call) {
    return check_channels(call, 3, sizeof(ns_standardize_params));
}

NS_KERNEL(reference, batch_norm_f32, check_batch_norm, run_channel_norm);
NS_KERNEL(reference, instance_norm_f32, check_instance_norm, run_channel_norm);

static bool check_layer_norm(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor scale = ns_input(call, 1);
    const ns_tensor bias = ns_input(call, 2);
    bool valid = ns_has_signature(call, 3, call->output_count, sizeof(ns_standardize_params)) &&
                 x.dtype == NS_DTYPE_FLOAT32 && scale.dtype == NS_DTYPE_FLOAT32 &&
                 scale.count > 0 && x.count % scale.count == 0 &&
                 (bias.dtype == NS_DTYPE_NONE || holds_floats(bias, scale.count)) &&
                 holds_floats(ns_output(call, 0), x.count) && call->output_count <= 3;
    for (uint32_t k = 1; valid && k < call->output_count; k++) {
        valid = holds_floats(ns_output(call, k), x.count / scale.count);
    }
    return valid;
}

static ns_status run_layer_norm(const ns_call *call) {
    const ns_standardize_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const uint32_t depth = ns_input(call, 1).count;
    const float *scales = ns_input(call, 1).data;
    const float *biases = ns_input(call, 2).data;
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    float *means = ns_output(call, 1).data;
    float *inverse_deviations = ns_output(call, 2).data;
    for (uint32_t row = 0; row < input.count / depth; row++, x += depth, y += depth) {
        const moments m = moments_of(x, depth, params->epsilon);
        for (uint32_t i = 0; i < depth; i++) {
            y[i] = (x[i] - m.mean) * m.inverse_deviation * scales[i] + (biases ? biases[i] : 0.0f);
        }
        if (means) {
            means[row] = m.mean;
        }
        if (inverse_deviations) {
            inverse_deviations[row] = m.inverse_deviation;
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, layer_norm_f32, check_layer_norm, run_layer_norm);

static bool check_lrn_nchw(const ns_call *call) {
    return check_channels(call, 1, sizeof(ns_lrn_nchw_params));
}

static uint32_t at_most(uint32_t value, uint32_t limit) {
    return value < limit ? value : limit;
}

static ns_status run_lrn_nchw(const ns_call *call) {
    const ns_lrn_nchw_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const uint32_t channels = (uint32_t)input.shape[1];
    const uint32_t plane = plane_size(&input);
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        const uint32_t channel = i / plane % channels;
        const uint32_t first = i - at_most(params->channels_before, channel) * plane;
        const uint32_t last = i + at_most(params->channels_after, channels - 1 - channel) * plane;
        ns_sum sum = {0};
        for (uint32_t j = first; j <= last; j += plane) {
            ns_sum_add(&sum, x[j] * x[j]);
        }
        y[i] = x[i] / powf(params->bias + params->alpha * ns_sum_value(&sum), params->beta);
    }
    return NS_OK;
}

NS_KERNEL(reference, lrn_nchw_f32, check_lrn_nchw, run_lrn_nchw);
