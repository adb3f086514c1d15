/* ONNX's integer convolution and matrix products, and the dynamic quantization that feeds them. */
#include "params/integer_products.h"
#include "params/nchw.h"
#include "reference/broadcast.h"
#include "reference/bytes.h"
#include "reference/checks.h"
#include "reference/factors.h"
#include "reference/nchw.h"

typedef struct {
    ns_tensor values;
    ns_tensor scale;
    ns_tensor zero_point;
} operand;

typedef struct {
    operand x;
    operand w;
    operand y;
    ns_tensor bias;
} product;

static product product_of(const ns_call *call) {
    return (product){{ns_input(call, NS_PRODUCT_INPUT), ns_input(call, NS_PRODUCT_INPUT_SCALE),
                      ns_input(call, NS_PRODUCT_INPUT_ZERO_POINT)},
                     {ns_input(call, NS_PRODUCT_WEIGHTS), ns_input(call, NS_PRODUCT_WEIGHTS_SCALE),
                      ns_input(call, NS_PRODUCT_WEIGHTS_ZERO_POINT)},
                     {ns_output(call, 0), ns_input(call, NS_PRODUCT_OUTPUT_SCALE),
                      ns_input(call, NS_PRODUCT_OUTPUT_ZERO_POINT)},
                     ns_input(call, NS_PRODUCT_BIAS)};
}

static bool is_absent_or(const ns_tensor *tensor, ns_dtype dtype, uint32_t channels) {
    return tensor->dtype == NS_DTYPE_NONE ||
           (tensor->dtype == dtype && (tensor->count == 1 || tensor->count == channels));
}

static bool is_quantized(const operand *each, uint32_t channels) {
    return ns_is_byte(each->values.dtype) &&
           is_absent_or(&each->scale, NS_DTYPE_FLOAT32, channels) &&
           is_absent_or(&each->zero_point, each->values.dtype, channels);
}

static bool product_is_valid(const product *p, uint32_t channels) {
    const ns_dtype result = p->y.values.dtype;
    return is_quantized(&p->x, 1) && is_quantized(&p->w, channels) &&
           (result == NS_DTYPE_INT32 || result == NS_DTYPE_FLOAT32 || is_quantized(&p->y, 1));
}

static float scale_of(const operand *each, uint32_t channel) {
    const uint32_t count = each->scale.count;
    return count ? ((const float *)each->scale.data)[channel % count] : 1.0f;
}

static int32_t zero_point_of(const operand *each, uint32_t channel) {
    const uint32_t count = each->zero_point.count;
    return count ? ns_byte_at(&each->zero_point, channel % count) : 0;
}

/* The sum is unsigned so that it may wrap. */
static void store(const product *p, uint32_t index, uint32_t channel, uint32_t sum, float alpha) {
    const ns_tensor *y = &p->y.values;
    if (y->dtype == NS_DTYPE_INT32) {
        ((uint32_t *)y->data)[index] = sum;
        return;
    }
    const float scale = alpha * scale_of(&p->x, 0) * scale_of(&p->w, channel);
    if (y->dtype == NS_DTYPE_FLOAT32) {
        ((float *)y->data)[index] = (float)(int32_t)sum * scale;
        return;
    }
    const float steps = (float)(int32_t)sum * (scale / scale_of(&p->y, 0));
    ((uint8_t *)y->data)[index] =
        (uint8_t)ns_round_to_byte(steps, zero_point_of(&p->y, 0), y->dtype);
}

/* The checks of the float kernels test the geometry, whatever the elements are. */
static ns_tensor as_floats(ns_tensor tensor) {
    tensor.dtype = NS_DTYPE_FLOAT32;
    return tensor;
}

static bool check_conv_integer(const ns_call *call) {
    const ns_conv_nchw_params *params = call->params;
    const product p = product_of(call);
    const ns_tensor x = as_floats(p.x.values);
    const ns_tensor w = as_floats(p.w.values);
    const ns_tensor y = as_floats(p.y.values);
    return ns_has_signature(call, NS_PRODUCT_OPERANDS, 1, sizeof *params) &&
           ns_nchw_window_is_valid(&params->window, &x, &y) &&
           ns_nchw_filters_fit(&params->window, &w, &x, &y) &&
           product_is_valid(&p, (uint32_t)y.shape[1]) &&
           is_absent_or(&p.bias, NS_DTYPE_INT32, (uint32_t)y.shape[1]);
}

/* One filter over one patch, whose group of channels begins at element `first` of the input. */
static uint32_t filter_patch(const product *p, const ns_patch *patch, int32_t first,
                             int32_t filter) {
    const ns_nhwc sizes = ns_sizes_of_nchw(&p->w.values);
    const int32_t x_zero = zero_point_of(&p->x, 0);
    const int32_t w_zero = zero_point_of(&p->w, (uint32_t)filter);
    uint32_t sum = 0;
    for (int32_t channel = 0; channel < sizes.channels; channel++) {
        const int32_t plane = first + channel * patch->input.height * patch->input.width;
        const int32_t top = (filter * sizes.channels + channel) * sizes.height;
        for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
            for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
                const uint32_t x = (uint32_t)(plane + ns_patch_index(patch, row, column));
                const uint32_t w = (uint32_t)((top + row) * sizes.width + column);
                sum += (uint32_t)((ns_byte_at(&p->x.values, x) - x_zero) *
                                  (ns_byte_at(&p->w.values, w) - w_zero));
            }
        }
    }
    return sum;
}

static ns_status run_conv_integer(const ns_call *call) {
    const ns_conv_nchw_params *params = call->params;
    const product p = product_of(call);
    const ns_nhwc from = ns_sizes_of_nchw(&p.x.values);
    const ns_nhwc to = ns_sizes_of_nchw(&p.y.values);
    const ns_nhwc one_plane = {1, from.height, from.width, 1};
    const int32_t group_inputs = p.w.values.shape[1];
    const int32_t group_filters = to.channels / (from.channels / group_inputs);
    uint32_t index = 0;
    for (int32_t plane = 0; plane < to.batches * to.channels; plane++) {
        const int32_t filter = plane % to.channels;
        const int32_t first = plane / group_filters * group_inputs * from.height * from.width;
        const uint32_t bias =
            p.bias.count ? ((const uint32_t *)p.bias.data)[(uint32_t)filter % p.bias.count] : 0;
        for (int32_t pixel = 0; pixel < to.height * to.width; pixel++) {
            const ns_patch patch = ns_patch_of(&params->window, &one_plane, &to, pixel);
            store(&p, index++, (uint32_t)filter, bias + filter_patch(&p, &patch, first, filter), 1);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, conv_nchw_integer, check_conv_integer, run_conv_integer);

static bool check_matmul_integer(const ns_call *call) {
    const ns_matmul_integer_params *params = call->params;
    const product p = product_of(call);
    const ns_tensor a = as_floats(p.x.values);
    const ns_tensor b = as_floats(p.w.values);
    const ns_tensor y = as_floats(p.y.values);
    return ns_has_signature(call, NS_PRODUCT_OPERANDS, 1, sizeof *params) &&
           ns_factors_fit(&params->shape, &a, &b, &y) &&
           product_is_valid(&p, params->shape.columns) &&
           (p.bias.dtype == NS_DTYPE_NONE ||
            (p.bias.dtype == NS_DTYPE_INT32 && ns_broadcasts_to(&p.bias, &y)));
}

static ns_status run_matmul_integer(const ns_call *call) {
    const ns_matmul_integer_params *params = call->params;
    const product p = product_of(call);
    const uint32_t columns = params->shape.columns;
    const int32_t a_zero = zero_point_of(&p.x, 0);
    for (uint32_t row = 0; row < p.y.values.count / columns; row++) {
        const ns_factors at = ns_factors_of(&params->shape, row);
        for (uint32_t column = 0; column < columns; column++) {
            const uint32_t index = row * columns + column;
            const uint32_t b = at.b + column * at.column_step;
            const int32_t b_zero = zero_point_of(&p.w, column);
            uint32_t sum = 0;
            if (p.bias.count) {
                sum = *(const uint32_t *)ns_broadcast_source(&p.bias, &p.y.values, index);
            }
            for (uint32_t k = 0; k < params->shape.depth; k++) {
                sum += (uint32_t)((ns_byte_at(&p.x.values, at.a + k * at.a_step) - a_zero) *
                                  (ns_byte_at(&p.w.values, b + k * at.b_step) - b_zero));
            }
            store(&p, index, column, sum, params->alpha);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, matmul_integer, check_matmul_integer, run_matmul_integer);

/* The outputs are the values, their scale and their zero point. */
static bool check_dynamic_quantize(const ns_call *call) {
    const ns_tensor scale = ns_output(call, 1);
    const ns_tensor zero_point = ns_output(call, 2);
    return ns_has_signature(call, 1, 3, 0) && ns_maps(call, NS_DTYPE_FLOAT32, NS_DTYPE_UINT8) &&
           ns_is_filled(&scale, NS_DTYPE_FLOAT32, 0) &&
           ns_is_filled(&zero_point, NS_DTYPE_UINT8, 0);
}

static ns_status run_dynamic_quantize(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const float *x = input.data;
    uint8_t *y = ns_output(call, 0).data;
    const ns_byte_encoding encoding = ns_encoding_of(x, input.count);
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = (uint8_t)ns_encode(x[i], encoding);
    }
    *(float *)ns_output(call, 1).data = encoding.scale;
    *(uint8_t *)ns_output(call, 2).data = (uint8_t)encoding.zero_point;
    return NS_OK;
}

NS_KERNEL(reference, dynamic_quantize_linear, check_dynamic_quantize, run_dynamic_quantize);
