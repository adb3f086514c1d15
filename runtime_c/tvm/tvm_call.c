/* The kernel: describes a node's operands as DLTensors, in its scratch, and calls its operator. */
#include "tvm_glue.h"

/* As lowering/tvm/calls.py packs it. */
typedef struct {
    uint32_t operator_index;
    uint32_t checksum;
    uint32_t workspace_offset; /* In the scratch. The arguments lie before it. */
} call_params;

static ns_tensor operand(const ns_call *call, uint32_t index) {
    return index < call->input_count ? ns_input(call, index)
                                     : ns_output(call, index - call->input_count);
}

static DLDataType data_type(ns_dtype dtype) {
    const uint8_t bits = (uint8_t)(8 * ns_dtype_bytes(dtype));
    switch (dtype) {
    case NS_DTYPE_BOOL:
        return (DLDataType){kDLUInt, 1, 1};
    case NS_DTYPE_FLOAT16:
    case NS_DTYPE_FLOAT32:
    case NS_DTYPE_FLOAT64:
        return (DLDataType){kDLFloat, bits, 1};
    case NS_DTYPE_UINT8:
    case NS_DTYPE_UINT16:
    case NS_DTYPE_UINT32:
    case NS_DTYPE_UINT64:
        return (DLDataType){kDLUInt, bits, 1};
    default:
        return (DLDataType){kDLInt, bits, 1};
    }
}

static bool is_aligned(const void *address) {
    return (uintptr_t)address % ns_tvm_the_model.alignment == 0;
}

/* TVM's C operators check nothing, so the operands must be those that they were compiled for. */
static bool operands_suit(const ns_call *call, const ns_tvm_operator *op, uint32_t room) {
    const int32_t *expected = op->signature;
    size_t needed = 0;
    if (call->input_count != op->input_count || call->output_count != op->output_count) {
        return false;
    }
    for (uint32_t i = 0; i < op->input_count + op->output_count; i++) {
        const ns_tensor tensor = operand(call, i);
        if ((int32_t)tensor.dtype != expected[0] || (int32_t)tensor.rank != expected[1] ||
            memcmp(tensor.shape, expected + 2, tensor.rank * sizeof *expected) != 0 ||
            !is_aligned(tensor.data)) {
            return false;
        }
        expected += 2 + tensor.rank;
        needed += sizeof(TVMValue) + sizeof(DLTensor) + sizeof(int64_t) +
                  (op->flatten ? 1 : tensor.rank) * sizeof(int64_t);
    }
    return needed <= room;
}

static bool check_call(const ns_call *call) {
    const ns_tvm_model *model = &ns_tvm_the_model;
    const call_params *params = call->params;
    if (call->params_bytes != sizeof *params || params->checksum != model->checksum ||
        params->operator_index >= model->operator_count) {
        (void)ns_fail(call, "the target was built with the operators of another TVM model");
        return false;
    }
    ns_tvm_operator *op = &model->operators[params->operator_index];
    if (params->workspace_offset > call->scratch_bytes ||
        params->workspace_offset % model->alignment != 0 || !is_aligned(call->scratch) ||
        !operands_suit(call, op, params->workspace_offset)) {
        return false;
    }
    const char *problem = ns_tvm_resolve(op);
    if (problem) {
        (void)ns_fail(call, problem);
    }
    return !problem;
}

static ns_status run_call(const ns_call *call) {
    const call_params *params = call->params;
    const ns_tvm_operator *op = &ns_tvm_the_model.operators[params->operator_index];
    const uint32_t count = call->input_count + call->output_count;
    TVMValue *values = call->scratch;
    DLTensor *tensors = (void *)(values + count);
    int32_t *codes = (void *)(tensors + count);
    int64_t *sizes = (void *)(codes + 2 * count); /* Doubling `count` keeps these aligned. */

    for (uint32_t i = 0; i < count; i++) {
        const ns_tensor tensor = operand(call, i);
        const uint32_t rank = op->flatten ? 1 : tensor.rank;
        tensors[i] = (DLTensor){.data = tensor.data,
                                .device = {kDLCPU, 0},
                                .ndim = (int32_t)rank,
                                .dtype = data_type(tensor.dtype),
                                .shape = sizes};
        for (uint32_t axis = 0; axis < rank; axis++) {
            *sizes++ = op->flatten ? (int32_t)tensor.count : tensor.shape[axis];
        }
        values[i].v_handle = &tensors[i];
        codes[i] = kTVMDLTensorHandle;
    }

    TVMValue result = {0};
    int32_t result_code = kTVMNullptr;
    ns_tvm_begin(call, params->workspace_offset);
    if (op->function(values, codes, (int32_t)count, &result, &result_code, NULL) == 0) {
        return NS_OK;
    }
    const char *error = ns_tvm_error();
    return ns_fail(call, error ? error : "the operator returned an error without a message");
}

NS_KERNEL(tvm, call, check_call, run_call);
