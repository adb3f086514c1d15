#include "tuned/micro/arithmetic.h"

NS_KERNEL(scalar, add_s8, check_add, run_add);
NS_KERNEL(scalar, mul_s8, check_mul, run_mul);
