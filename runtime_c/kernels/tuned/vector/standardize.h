/* Layer and instance normalization. */
#ifndef NODESTEP_VECTOR_STANDARDIZE_H
#define NODESTEP_VECTOR_STANDARDIZE_H

#include <math.h>

#include "params/standardize.h"
#include "tuned/vector/long_sum.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/shares.h"

typedef struct {
    const ns_call *call;
    int32_t depth;    /* Of a row, which is standardized as a whole. */
    int32_t channels; /* Rows take turns among this many scales. With 0, each column has one. */
} standardization;

TARGET static void standardize_rows(void *context, uint32_t index, uint32_t count) {
    const standardization s = *(const standardization *)context;
    const float epsilon = ((const ns_standardize_params *)s.call->params)->epsilon;
    const ns_tensor input = ns_input(s.call, 0);
    const float *scales = ns_input(s.call, 1).data;
    const float *biases = ns_input(s.call, 2).data;
    float *output = ns_output(s.call, 0).data;
    float *means = ns_output(s.call, 1).data;
    float *inverse_deviations = ns_output(s.call, 2).data;
    const stretch mine = share_of((int32_t)input.count / s.depth, 1, index, count);
    for (int32_t row = mine.first; row < mine.end; row++) {
        const float *x = (const float *)input.data + row * s.depth;
        float *y = output + row * s.depth;
        const float mean = row_total(x, s.depth, 0.0f, false) / (float)s.depth;
        const float variance = row_total(x, s.depth, mean, true) / (float)s.depth;
        const float inverse_deviation = 1.0f / sqrtf(variance + epsilon);
        const int32_t channel = s.channels ? row % s.channels : 0;
        for (int32_t at = 0, left = s.depth; left > 0; at += LANES, left -= LANES) {
            vf result = (vf_load_part(x + at, left) - mean) * inverse_deviation;
            result *= s.channels ? vf_splat(scales[channel]) : vf_load_part(scales + at, left);
            if (biases) {
                result += s.channels ? vf_splat(biases[channel]) : vf_load_part(biases + at, left);
            }
            vf_store_part(y + at, result, left);
        }
        if (means) {
            means[row] = mean;
        }
        if (inverse_deviations) {
            inverse_deviations[row] = inverse_deviation;
        }
    }
}

static ns_status standardize(standardization s) {
    share_out(s.call, (int64_t)ns_input(s.call, 0).count * 2 * MOVE_WORK, standardize_rows, &s);
    return NS_OK;
}

static bool check_layer_norm_f32(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_layer_norm_f32);
}

static ns_status run_layer_norm_f32(const ns_call *call) {
    return standardize((standardization){call, (int32_t)ns_input(call, 1).count, 0});
}

static bool check_instance_norm_f32(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_instance_norm_f32);
}

static ns_status run_instance_norm_f32(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0);
    const int32_t plane = (int32_t)x.count / (x.shape[0] * x.shape[1]);
    return standardize((standardization){call, plane, x.shape[1]});
}

#endif
