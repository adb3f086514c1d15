/* An operator that the host has spelled out as nested nodes. Its parameters are their range. */
#include "nodestep/kernel.h"
#include "params/control.h"

static bool check_nested(const ns_call *call) {
    return call->params_bytes == sizeof(ns_node_range);
}

static ns_status run_nested(const ns_call *call) {
    const ns_node_range *body = call->params;
    return ns_run_nested(call, body->first, body->count);
}

NS_KERNEL(reference, nested, check_nested, run_nested);
