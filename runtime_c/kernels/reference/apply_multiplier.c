/* Makes the reference kernels' rounding available to users' kernels. */
#include "nodestep/user_kernel.h"
#include "reference/fixed_point.h"

int32_t ns_apply_multiplier(int32_t sum, int32_t multiplier, int32_t shift) {
    const ns_int_range shifts = {NS_MIN_SHIFT, NS_MAX_SHIFT};
    return ns_rescale(sum, (ns_multiplier){multiplier, ns_clamp_int(shift, shifts)});
}
