#include "tuned/micro/arithmetic.h"

NS_KERNEL(dsp, add_s8, check_add, run_add);
NS_KERNEL(dsp, mul_s8, check_mul, run_mul);
