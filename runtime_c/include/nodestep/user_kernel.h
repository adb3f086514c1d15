/* Your own kernel for an operator or a node. See docs/reference/kernels.md.
 *
 *     static ns_status my_conv(const ns_call *call) {
 *         const ns_tensor input = ns_input(call, 0), output = ns_output(call, 0);
 *         const int32_t stride = ns_int_attribute(call, "stride_h");
 *         ...
 *         return NS_OK;
 *     }
 *     NS_USER_KERNEL(my_conv, .op = "CONV_2D", .scratch_bytes = "2 * inputs[1].count");
 *
 * The operands are the source model's, in its order and layout. nodestep/kernel.h has the rest.
 */
#ifndef NODESTEP_USER_KERNEL_H
#define NODESTEP_USER_KERNEL_H

#include "nodestep/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes `function` the kernel "user/function". The fields are read from the source text, before
 * anything is compiled, so each is a literal and the declaration stands outside any #if.
 *
 *     .op = "CONV_2D"         Every node of this operator, built in or custom.
 *     .node = 3               One node, by index or by "name". May be repeated.
 *     .when = "formula"       Only those nodes for which this holds.
 *     .scratch_bytes = 256    Or a "formula". It is planned into the arena, as call->scratch.
 *     .alignment = 16         Of the operands and the scratch.
 */
#define NS_USER_KERNEL(function, ...)                                                              \
    static ns_status ns_run_user_##function(const ns_call *call) {                                 \
        return ns_user_result(call, function(call));                                               \
    }                                                                                              \
    NS_KERNEL(user, function, 0, ns_run_user_##function)

/* `count` values of one type. The other pointers are NULL, and all are for an absent attribute. */
typedef struct {
    const int32_t *ints;
    const float *floats;
    const char *text; /* `count` bytes, then a NUL. An enum is its name, such as "SAME". */
    uint32_t count;
} ns_attribute;

/* Looks names up one by one: call it outside your loops. */
ns_attribute ns_find_attribute(const ns_call *call, const char *name);

/* An attribute that is one value. If the node has no such thing these give 0 or "", and the node
 * fails when the kernel returns. */
#define ns_int_attribute(call, name)                                                               \
    ns_require_int(call, name, "the node has no attribute " #name " that is one integer")
#define ns_float_attribute(call, name)                                                             \
    ns_require_float(call, name, "the node has no attribute " #name " that is one float")
#define ns_text_attribute(call, name)                                                              \
    ns_require_text(call, name, "the node has no attribute " #name " that is text")

/* sum * multiplier * 2^(shift - 31), rounded as the reference kernels do, for a pair from the
 * attributes "multipliers" and "shifts". */
int32_t ns_apply_multiplier(int32_t sum, int32_t multiplier, int32_t shift);

/* What the macros expand to. */
int32_t ns_require_int(const ns_call *call, const char *name, const char *failure);
float ns_require_float(const ns_call *call, const char *name, const char *failure);
const char *ns_require_text(const ns_call *call, const char *name, const char *failure);
ns_status ns_user_result(const ns_call *call, ns_status status);

#ifdef __cplusplus
}
#endif

#endif
