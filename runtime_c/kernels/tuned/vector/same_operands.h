/* For kernels that take the operands and the parameters of their references as they are. */
#ifndef NODESTEP_VECTOR_SAME_OPERANDS_H
#define NODESTEP_VECTOR_SAME_OPERANDS_H

#include "nodestep/kernel.h"
#include "tuned/vector/types.h"

extern const ns_kernel ns_kernel_reference_add_f32;
extern const ns_kernel ns_kernel_reference_add_s8;
extern const ns_kernel ns_kernel_reference_arg_extreme;
extern const ns_kernel ns_kernel_reference_arithmetic_f32;
extern const ns_kernel ns_kernel_reference_arithmetic_int;
extern const ns_kernel ns_kernel_reference_arithmetic_quantized;
extern const ns_kernel ns_kernel_reference_avg_pool_f32;
extern const ns_kernel ns_kernel_reference_avg_pool_nchw_f32;
extern const ns_kernel ns_kernel_reference_avg_pool_s8;
extern const ns_kernel ns_kernel_reference_batch_norm_f32;
extern const ns_kernel ns_kernel_reference_clamp_f32;
extern const ns_kernel ns_kernel_reference_concat;
extern const ns_kernel ns_kernel_reference_conv_nchw_f32;
extern const ns_kernel ns_kernel_reference_dequantize;
extern const ns_kernel ns_kernel_reference_dequantize_linear;
extern const ns_kernel ns_kernel_reference_instance_norm_f32;
extern const ns_kernel ns_kernel_reference_layer_norm_f32;
extern const ns_kernel ns_kernel_reference_lookup_8;
extern const ns_kernel ns_kernel_reference_lstm_f32;
extern const ns_kernel ns_kernel_reference_matmul_f32;
extern const ns_kernel ns_kernel_reference_matmul_quantized;
extern const ns_kernel ns_kernel_reference_max_pool_f32;
extern const ns_kernel ns_kernel_reference_max_pool_nchw_f32;
extern const ns_kernel ns_kernel_reference_max_pool_s8;
extern const ns_kernel ns_kernel_reference_pad;
extern const ns_kernel ns_kernel_reference_quantize;
extern const ns_kernel ns_kernel_reference_quantize_linear;
extern const ns_kernel ns_kernel_reference_reduce_f32;
extern const ns_kernel ns_kernel_reference_reduce_int;
extern const ns_kernel ns_kernel_reference_resize_linear_f32;
extern const ns_kernel ns_kernel_reference_resize_linear_quantized;
extern const ns_kernel ns_kernel_reference_resize_nearest;
extern const ns_kernel ns_kernel_reference_select;
extern const ns_kernel ns_kernel_reference_softmax_axis_f32;
extern const ns_kernel ns_kernel_reference_softmax_f32;
extern const ns_kernel ns_kernel_reference_split;
extern const ns_kernel ns_kernel_reference_strided_copy;
extern const ns_kernel ns_kernel_reference_sum_quantized;
extern const ns_kernel ns_kernel_reference_unary_f32;

static bool runs_here(const ns_call *call, const ns_kernel *reference) {
    return cpu_has_instructions() && reference->check(call);
}

#endif
