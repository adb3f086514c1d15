/* The kernels of tuned/vector/, compiled for NEON. */
#ifdef __aarch64__

#include "tuned/neon/instructions.h"

#include "tuned/vector/conv.h"
#include "tuned/vector/depthwise.h"
#include "tuned/vector/elementwise.h"
#include "tuned/vector/extremes.h"
#include "tuned/vector/lstm.h"
#include "tuned/vector/matmul_s8.h"
#include "tuned/vector/movement.h"
#include "tuned/vector/per_plane.h"
#include "tuned/vector/pool.h"
#include "tuned/vector/product.h"
#include "tuned/vector/quantize.h"
#include "tuned/vector/reduce.h"
#include "tuned/vector/resize.h"
#include "tuned/vector/softmax.h"
#include "tuned/vector/standardize.h"
#include "tuned/vector/transpose_conv.h"
#include "tuned/vector/unary.h"

NS_KERNEL(neon, conv_s8, check_conv_s8, run_conv_s8);
NS_KERNEL(neon, conv_f32, check_conv_f32, run_conv_f32);
NS_KERNEL(neon, depthwise_s8, check_depthwise_s8, run_depthwise_s8);
NS_KERNEL(neon, depthwise_f32, check_depthwise_f32, run_depthwise_f32);
NS_KERNEL(neon, dense_s8, check_conv_s8, run_conv_s8);
NS_KERNEL(neon, dense_f32, check_conv_f32, run_conv_f32);
NS_KERNEL(neon, transpose_conv_s8, check_transpose_conv_s8, run_transpose_conv_s8);
NS_KERNEL(neon, transpose_conv_f32, check_transpose_conv_f32, run_transpose_conv_f32);
NS_KERNEL(neon, conv_nchw_f32, check_conv_nchw_f32, run_conv_nchw_f32);
NS_KERNEL(neon, depthwise_nchw_f32, check_depthwise_nchw_f32, run_depthwise_nchw_f32);
NS_KERNEL(neon, matmul_s8, check_matmul_s8, run_matmul_s8);
NS_KERNEL(neon, matmul_f32, check_matmul_f32, run_matmul_f32);
NS_KERNEL(neon, avg_pool_s8, check_avg_pool_s8, run_avg_pool);
NS_KERNEL(neon, avg_pool_f32, check_avg_pool_f32, run_avg_pool);
NS_KERNEL(neon, max_pool_s8, check_max_pool_s8, run_max_pool);
NS_KERNEL(neon, max_pool_f32, check_max_pool_f32, run_max_pool);
NS_KERNEL(neon, avg_pool_nchw_f32, check_avg_pool_nchw_f32, run_avg_pool_nchw_f32);
NS_KERNEL(neon, max_pool_nchw_f32, check_max_pool_nchw_f32, run_max_pool_nchw_f32);
NS_KERNEL(neon, batch_norm_f32, check_batch_norm_f32, run_batch_norm_f32);
NS_KERNEL(neon, add_s8, check_add_s8, run_add_s8);
NS_KERNEL(neon, add_f32, check_add_f32, run_add_f32);
NS_KERNEL(neon, arithmetic_s8, check_arithmetic_s8, run_arithmetic_s8);
NS_KERNEL(neon, arithmetic_f32, check_arithmetic_f32, run_arithmetic_f32);
NS_KERNEL(neon, clamp_f32, check_clamp_f32, run_clamp_f32);
NS_KERNEL(neon, select, check_select, run_select);
NS_KERNEL(neon, unary_f32, check_unary_f32, run_unary_f32);
NS_KERNEL(neon, lookup_8, check_lookup_8, run_lookup_8);
NS_KERNEL(neon, quantize, check_quantize, run_quantize);
NS_KERNEL(neon, dequantize, check_dequantize, run_dequantize);
NS_KERNEL(neon, quantize_linear, check_quantize_linear, run_quantize_linear);
NS_KERNEL(neon, dequantize_linear, check_dequantize_linear, run_dequantize_linear);
NS_KERNEL(neon, reduce_f32, check_reduce_f32, run_reduce_f32);
NS_KERNEL(neon, sum_s8, check_sum_s8, run_sum_s8);
NS_KERNEL(neon, reduce_extreme, check_reduce_extreme, run_reduce_extreme);
NS_KERNEL(neon, arg_extreme, check_arg_extreme, run_arg_extreme);
NS_KERNEL(neon, extreme_s8, check_extreme_s8, run_extreme_s8);
NS_KERNEL(neon, softmax_s8, check_softmax_s8, run_softmax_s8);
NS_KERNEL(neon, softmax_f32, check_softmax_f32, run_softmax_f32);
NS_KERNEL(neon, softmax_axis_f32, check_softmax_axis_f32, run_softmax_axis_f32);
NS_KERNEL(neon, layer_norm_f32, check_layer_norm_f32, run_layer_norm_f32);
NS_KERNEL(neon, instance_norm_f32, check_instance_norm_f32, run_instance_norm_f32);
NS_KERNEL(neon, concat, check_concat, run_concat);
NS_KERNEL(neon, split, check_split, run_split);
NS_KERNEL(neon, pad, check_pad, run_pad);
NS_KERNEL(neon, strided_copy, check_strided_copy, run_strided_copy);
NS_KERNEL(neon, resize_nearest, check_resize_nearest, run_resize_nearest);
NS_KERNEL(neon, resize_linear_s8, check_resize_linear_s8, run_resize_linear_s8);
NS_KERNEL(neon, resize_linear_f32, check_resize_linear_f32, run_resize_linear_f32);
NS_KERNEL(neon, lstm_f32, check_lstm_f32, run_lstm_f32);

#endif
