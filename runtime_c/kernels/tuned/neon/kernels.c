/* The kernels of tuned/vector/, compiled for NEON. */
#ifdef __aarch64__

#include "tuned/neon/instructions.h"

#include "tuned/vector/conv.h"
#include "tuned/vector/elementwise.h"
#include "tuned/vector/matmul_s8.h"
#include "tuned/vector/per_plane.h"
#include "tuned/vector/pool.h"
#include "tuned/vector/product.h"

NS_KERNEL(neon, conv_s8, check_conv_s8, run_conv_s8);
NS_KERNEL(neon, conv_f32, check_conv_f32, run_conv_f32);
NS_KERNEL(neon, depthwise_s8, check_depthwise_s8, run_depthwise_s8);
NS_KERNEL(neon, depthwise_f32, check_depthwise_f32, run_depthwise_f32);
NS_KERNEL(neon, dense_s8, check_conv_s8, run_conv_s8);
NS_KERNEL(neon, dense_f32, check_conv_f32, run_conv_f32);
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

#endif
