/* CMSIS-NN's int8 operators as kernels, so that one command tests your build of that library:
 *
 *     nodestep sweep -t qemu:mps2-an386 --kernels cmsis_nn.c \
 *         --cflags "-I/path/to/CMSIS-NN/Include" --ldflags /path/to/libcmsis-nn.a
 *
 * The library must be built for the target's core and float ABI.
 */
#include <math.h>

#include "arm_nnfunctions.h"
#include "nodestep/user_kernel.h"

static cmsis_nn_dims dims_of(const ns_tensor *tensor) {
    const int32_t *shape = tensor->shape;
    return (cmsis_nn_dims){.n = shape[0], .h = shape[1], .w = shape[2], .c = shape[3]};
}

static int32_t zero_point(const ns_call *call, const ns_tensor *tensor) {
    return ns_quantization_of(call, tensor).zero_points[0];
}

static double scale(const ns_call *call, const ns_tensor *tensor) {
    return (double)ns_quantization_of(call, tensor).scales[0];
}

#define TILE(call, width, height)                                                                  \
    ((cmsis_nn_tile){.w = ns_int_attribute(call, width), .h = ns_int_attribute(call, height)})

static cmsis_nn_activation activation(const ns_call *call) {
    return (cmsis_nn_activation){.min = ns_int_attribute(call, "activation_min"),
                                 .max = ns_int_attribute(call, "activation_max")};
}

/* The library only reads these, although its pointers are not const. */
static cmsis_nn_per_channel_quant_params rescaling(const ns_call *call) {
    return (cmsis_nn_per_channel_quant_params){
        .multiplier = (int32_t *)ns_find_attribute(call, "multipliers").ints,
        .shift = (int32_t *)ns_find_attribute(call, "shifts").ints};
}

static cmsis_nn_per_tensor_quant_params fixed_point(double real) {
    int shift;
    const long long multiplier = llround(ldexp(frexp(real, &shift), 31));
    const int carry = multiplier == 1LL << 31;
    return (cmsis_nn_per_tensor_quant_params){(int32_t)(multiplier >> carry), shift + carry};
}

/* A declaration cannot call the library, so its .scratch_bytes is only an upper bound. The buffer
 * takes the end of that, where the memory check sees any write past the size that was asked for. */
static bool take_buffer(const ns_call *call, int32_t bytes, cmsis_nn_context *context) {
    if (bytes < 0 || (uint32_t)bytes > call->scratch_bytes) {
        return false;
    }
    const uint32_t start = (call->scratch_bytes - (uint32_t)bytes) / 4 * 4;
    *context = (cmsis_nn_context){bytes ? (uint8_t *)call->scratch + start : NULL, bytes};
    return true;
}

static ns_status too_little_scratch(const ns_call *call) {
    return ns_fail(call, "CMSIS-NN asks for more than this kernel's .scratch_bytes");
}

static ns_status result(const ns_call *call, arm_cmsis_nn_status status) {
    return status == ARM_CMSIS_NN_SUCCESS ? NS_OK : ns_fail(call, "CMSIS-NN returned an error");
}

static ns_status cmsis_conv(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0), weights = ns_input(call, 1), y = ns_output(call, 0);
    const cmsis_nn_dims input = dims_of(&x), filter = dims_of(&weights), output = dims_of(&y);
    const cmsis_nn_dims bias = {1, 1, 1, output.c};
    const cmsis_nn_per_channel_quant_params quantization = rescaling(call);
    const cmsis_nn_conv_params params = {.input_offset = -zero_point(call, &x),
                                         .output_offset = zero_point(call, &y),
                                         .stride = TILE(call, "stride_w", "stride_h"),
                                         .padding = TILE(call, "pad_left", "pad_top"),
                                         .dilation =
                                             TILE(call, "dilation_w_factor", "dilation_h_factor"),
                                         .activation = activation(call)};
    const int32_t bytes =
        arm_convolve_wrapper_s8_get_buffer_size(&params, &input, &filter, &output);
    cmsis_nn_context context;
    if (!take_buffer(call, bytes, &context)) {
        return too_little_scratch(call);
    }
    return result(call, arm_convolve_wrapper_s8(&context, &params, &quantization, &input, x.data,
                                                &filter, weights.data, &bias,
                                                ns_input(call, 2).data, &output, y.data));
}
NS_USER_KERNEL(cmsis_conv, .op = "CONV_2D", .when = "inputs[0].dtype == 'int8'",
               .scratch_bytes = "4 * inputs[1].shape[1] * inputs[1].shape[2] * inputs[0].shape[3]"
                                " + 64");

static ns_status cmsis_depthwise(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0), weights = ns_input(call, 1), y = ns_output(call, 0);
    const cmsis_nn_dims input = dims_of(&x), filter = dims_of(&weights), output = dims_of(&y);
    const cmsis_nn_dims bias = {1, 1, 1, output.c};
    const cmsis_nn_per_channel_quant_params quantization = rescaling(call);
    const cmsis_nn_dw_conv_params params = {
        .input_offset = -zero_point(call, &x),
        .output_offset = zero_point(call, &y),
        .ch_mult = output.c / input.c,
        .stride = TILE(call, "stride_w", "stride_h"),
        .padding = TILE(call, "pad_left", "pad_top"),
        .dilation = TILE(call, "dilation_w_factor", "dilation_h_factor"),
        .activation = activation(call)};
    const int32_t bytes =
        arm_depthwise_conv_wrapper_s8_get_buffer_size(&params, &input, &filter, &output);
    cmsis_nn_context context;
    if (!take_buffer(call, bytes, &context)) {
        return too_little_scratch(call);
    }
    return result(call, arm_depthwise_conv_wrapper_s8(&context, &params, &quantization, &input,
                                                      x.data, &filter, weights.data, &bias,
                                                      ns_input(call, 2).data, &output, y.data));
}
/* With Helium it works on blocks of 124 channels, four pixels at a time. */
NS_USER_KERNEL(cmsis_depthwise, .op = "DEPTHWISE_CONV_2D", .when = "inputs[0].dtype == 'int8'",
               .scratch_bytes = "2 * inputs[1].count + 512 * inputs[1].shape[1]"
                                " * inputs[1].shape[2]");

static ns_status cmsis_dense(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0), weights = ns_input(call, 1), y = ns_output(call, 0);
    const int32_t *biases = ns_input(call, 2).data;
    const int32_t units = weights.shape[0], depth = weights.shape[1];
    const int32_t batch = (int32_t)x.count / depth;
    const cmsis_nn_dims input = {batch, 1, 1, depth}, filter = {depth, 1, 1, units};
    const cmsis_nn_dims bias = {1, 1, 1, units}, output = {batch, 1, 1, units};
    const cmsis_nn_per_channel_quant_params each = rescaling(call);
    const cmsis_nn_quant_params quantization = {each.multiplier, each.shift,
                                                ns_quantization_of(call, &weights).count > 1};
    const cmsis_nn_fc_params params = {.input_offset = -zero_point(call, &x),
                                       .output_offset = zero_point(call, &y),
                                       .activation = activation(call)};
    cmsis_nn_context context;
    if (!take_buffer(call, arm_fully_connected_s8_get_buffer_size(&filter), &context)) {
        return too_little_scratch(call);
    }
    if (context.buf) { /* With Helium it expects each unit's sum of weights there. */
        arm_vector_sum_s8(context.buf, depth, units, weights.data, params.input_offset, 0, biases);
    }
    return result(call, arm_fully_connected_wrapper_s8(&context, &params, &quantization, &input,
                                                       x.data, &filter, weights.data, &bias, biases,
                                                       &output, y.data));
}
NS_USER_KERNEL(cmsis_dense, .op = "FULLY_CONNECTED", .when = "inputs[0].dtype == 'int8'",
               .scratch_bytes = "4 * inputs[1].shape[0]");

typedef arm_cmsis_nn_status pooling(const cmsis_nn_context *, const cmsis_nn_pool_params *,
                                    const cmsis_nn_dims *, const int8_t *, const cmsis_nn_dims *,
                                    const cmsis_nn_dims *, int8_t *);

static ns_status pool(const ns_call *call, pooling *function, int32_t buffer_bytes) {
    const ns_tensor x = ns_input(call, 0), y = ns_output(call, 0);
    const cmsis_nn_tile window = TILE(call, "filter_width", "filter_height");
    const cmsis_nn_dims input = dims_of(&x), filter = {1, window.h, window.w, 1};
    const cmsis_nn_dims output = dims_of(&y);
    const cmsis_nn_pool_params params = {.stride = TILE(call, "stride_w", "stride_h"),
                                         .padding = TILE(call, "pad_left", "pad_top"),
                                         .activation = activation(call)};
    cmsis_nn_context context;
    if (!take_buffer(call, buffer_bytes, &context)) {
        return too_little_scratch(call);
    }
    return result(call, function(&context, &params, &input, x.data, &filter, &output, y.data));
}

static ns_status cmsis_average_pool(const ns_call *call) {
    const int32_t *shape = ns_output(call, 0).shape;
    return pool(call, arm_avgpool_s8, arm_avgpool_s8_get_buffer_size(shape[2], shape[3]));
}
NS_USER_KERNEL(cmsis_average_pool, .op = "AVERAGE_POOL_2D", .when = "inputs[0].dtype == 'int8'",
               .scratch_bytes = "4 * inputs[0].shape[3]");

static ns_status cmsis_max_pool(const ns_call *call) {
    return pool(call, arm_max_pool_s8, 0);
}
NS_USER_KERNEL(cmsis_max_pool, .op = "MAX_POOL_2D", .when = "inputs[0].dtype == 'int8'");

/* TFLite brings both inputs to twice the larger scale, with 20 bits to spare. */
static ns_status cmsis_add(const ns_call *call) {
    enum { SPARE_BITS = 20 };
    const ns_tensor a = ns_input(call, 0), b = ns_input(call, 1), y = ns_output(call, 0);
    const double common = 2 * fmax(scale(call, &a), scale(call, &b));
    const cmsis_nn_per_tensor_quant_params first = fixed_point(scale(call, &a) / common);
    const cmsis_nn_per_tensor_quant_params second = fixed_point(scale(call, &b) / common);
    const cmsis_nn_per_tensor_quant_params sum =
        fixed_point(ldexp(common / scale(call, &y), -SPARE_BITS));
    const cmsis_nn_activation limits = activation(call);
    return result(call, arm_elementwise_add_s8(a.data, b.data, -zero_point(call, &a),
                                               first.multiplier, first.shift, -zero_point(call, &b),
                                               second.multiplier, second.shift, SPARE_BITS, y.data,
                                               zero_point(call, &y), sum.multiplier, sum.shift,
                                               limits.min, limits.max, (int32_t)y.count));
}
NS_USER_KERNEL(cmsis_add, .op = "ADD",
               .when = "inputs[0].dtype == 'int8' and inputs[0].shape == inputs[1].shape");

/* Differences from a row's maximum have 26 bits of fraction, and go down to -31. */
static ns_status cmsis_softmax(const ns_call *call) {
    enum { FRACTION_BITS = 26 };
    const ns_tensor x = ns_input(call, 0);
    const double step = (double)ns_float_attribute(call, "beta") * scale(call, &x);
    const cmsis_nn_per_tensor_quant_params input =
        fixed_point(fmin(ldexp(step, FRACTION_BITS), INT32_MAX));
    const int32_t columns = x.shape[x.rank - 1];
    arm_softmax_s8(x.data, (int32_t)x.count / columns, columns, input.multiplier, input.shift,
                   -((31 << FRACTION_BITS) >> input.shift), ns_output(call, 0).data);
    return NS_OK;
}
NS_USER_KERNEL(cmsis_softmax, .op = "SOFTMAX",
               .when = "inputs[0].dtype == 'int8' and outputs[0].dtype == 'int8'");
