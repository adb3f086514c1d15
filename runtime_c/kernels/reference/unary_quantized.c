/* Element-wise functions of one quantized input, and conversions to and from real numbers. */
#include <math.h>

#include "params/unary.h"
#include "reference/checks.h"
#include "reference/curve.h"
#include "reference/elements.h"
#include "reference/fixed_point.h"
#include "reference/fixed_point_functions.h"
#include "reference/floating_point.h"
#include "reference/sigmoid.h"

static bool maps_integers(const ns_call *call) {
    const ns_dtype from = ns_input(call, 0).dtype;
    const ns_dtype to = ns_output(call, 0).dtype;
    return ns_is_integer(from) && ns_is_integer(to) && ns_maps(call, from, to);
}

static bool check_lookup_8(const ns_call *call) {
    const ns_tensor table = ns_input(call, 1);
    const ns_dtype to = ns_output(call, 0).dtype;
    return ns_has_signature(call, 2, 1, 0) && maps_integers(call) && ns_is_table(&table, to, 256) &&
           ns_dtype_bytes(ns_input(call, 0).dtype) == 1 && ns_dtype_bytes(to) == 1;
}

static ns_status run_lookup_8(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const uint8_t *x = input.data;
    const uint8_t *table = ns_input(call, 1).data;
    uint8_t *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = table[x[i]];
    }
    return NS_OK;
}

NS_KERNEL(reference, lookup_8, check_lookup_8, run_lookup_8);

static bool check_curve_s16(const ns_call *call) {
    const ns_tensor curve = ns_input(call, 1);
    return ns_has_signature(call, 2, 1, 0) && ns_maps(call, NS_DTYPE_INT16, NS_DTYPE_INT16) &&
           ns_is_table(&curve, NS_DTYPE_INT16, NS_CURVE_POINTS);
}

static ns_status run_curve_s16(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const int16_t *x = input.data;
    const int16_t *curve = ns_input(call, 1).data;
    int16_t *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = (int16_t)ns_on_curve(curve, x[i]);
    }
    return NS_OK;
}

NS_KERNEL(reference, curve_s16, check_curve_s16, run_curve_s16);

/* The element less its zero point, wrapped to 32 bits. */
static int32_t centred(const ns_tensor *input, uint32_t index, int32_t zero_point) {
    return (int32_t)((uint32_t)ns_load_int(input->data, input->dtype, index) -
                     (uint32_t)zero_point);
}

static bool check_requantize(const ns_call *call) {
    const ns_requantize_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) && maps_integers(call) &&
           ns_multiplier_is_valid(params->above) && ns_multiplier_is_valid(params->below);
}

static ns_status run_requantize(const ns_call *call) {
    const ns_requantize_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    ns_multiplier below = params->below;
    below.mantissa *= params->mirrors ? -1 : 1;
    for (uint32_t i = 0; i < input.count; i++) {
        const int32_t x = centred(&input, i, params->input_zero_point);
        ns_store_int(output.data, output.dtype, i,
                     ns_requantize(x, x < 0 ? below : params->above, &params->output));
    }
    return NS_OK;
}

NS_KERNEL(reference, requantize, check_requantize, run_requantize);

static bool check_sigmoid_s16(const ns_call *call) {
    const ns_sigmoid_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           ns_maps(call, NS_DTYPE_INT16, NS_DTYPE_INT16) &&
           ns_sigmoid_input_is_valid(params->input);
}

static ns_status run_sigmoid_s16(const ns_call *call) {
    const ns_sigmoid_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const int16_t *x = input.data;
    int16_t *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = (params->function == NS_UNARY_TANH ? ns_tanh_s16 : ns_logistic_s16)(x[i],
                                                                                   params->input);
    }
    return NS_OK;
}

NS_KERNEL(reference, sigmoid_s16, check_sigmoid_s16, run_sigmoid_s16);

/* Fractional bits that the inverse root has before it is rescaled. */
enum { ROOT_BITS = 20 };

static ns_multiplier with_fraction(ns_multiplier multiplier) {
    multiplier.shift += ROOT_BITS;
    return multiplier;
}

static bool check_rsqrt(const ns_call *call) {
    const ns_rsqrt_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) && maps_integers(call) &&
           ns_multiplier_is_valid(params->multiplier) &&
           params->multiplier.shift - ROOT_BITS >= NS_MIN_SHIFT;
}

static ns_status run_rsqrt(const ns_call *call) {
    const ns_rsqrt_params *params = call->params;
    const ns_multiplier to_output = {params->multiplier.mantissa,
                                     params->multiplier.shift - ROOT_BITS};
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < input.count; i++) {
        const int32_t x = centred(&input, i, params->input_zero_point);
        if (x < 0) {
            return ns_fail(call, "the root of a negative number");
        }
        const int32_t inverse = ns_rescale(1, with_fraction(ns_inverse_root(x)));
        ns_store_int(output.data, output.dtype, i,
                     x == 0 ? params->output.range.max
                            : ns_requantize(inverse, to_output, &params->output));
    }
    return NS_OK;
}

NS_KERNEL(reference, rsqrt_quantized, check_rsqrt, run_rsqrt);

static bool check_quantize(const ns_call *call) {
    const ns_dtype to = ns_output(call, 0).dtype;
    return ns_has_signature(call, 1, 1, sizeof(ns_affine_params)) && ns_is_integer(to) &&
           ns_maps(call, NS_DTYPE_FLOAT32, to);
}

/* Ties round away from zero, and a NaN becomes the zero point. */
static ns_status run_quantize(const ns_call *call) {
    const ns_affine_params *params = call->params;
    const float limit = 0x1p30f;
    const float *x = ns_input(call, 0).data;
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < output.count; i++) {
        const float steps =
            ns_clamp_float(roundf(x[i] / params->scale), (ns_float_range){-limit, limit});
        const int32_t stored =
            ns_wrapping_add(ns_is_nan(steps) ? 0 : (int32_t)steps, params->stored.zero_point);
        ns_store_int(output.data, output.dtype, i, ns_clamp_int(stored, params->stored.range));
    }
    return NS_OK;
}

NS_KERNEL(reference, quantize, check_quantize, run_quantize);

static bool check_dequantize(const ns_call *call) {
    const ns_dtype from = ns_input(call, 0).dtype;
    return ns_has_signature(call, 1, 1, sizeof(ns_affine_params)) && ns_is_integer(from) &&
           ns_maps(call, from, NS_DTYPE_FLOAT32);
}

static ns_status run_dequantize(const ns_call *call) {
    const ns_affine_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    float *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = params->scale * (float)centred(&input, i, params->stored.zero_point);
    }
    return NS_OK;
}

NS_KERNEL(reference, dequantize, check_dequantize, run_dequantize);
