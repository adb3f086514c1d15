/* Operators in TVM's calling convention, written for the tests.
 *
 * With LIKE_LLVM they declare the convention themselves and reach the services through pointers,
 * as LLVM's output does. Otherwise they use the headers, as TVM's C output does.
 */
#include <stddef.h>
#include <stdint.h>

#ifdef LIKE_LLVM
typedef struct {
    void *data;
    struct {
        int32_t device_type, device_id;
    } device;
    int32_t ndim;
    struct {
        uint8_t code, bits;
        uint16_t lanes;
    } dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;
typedef union {
    int64_t v_int64;
    void *v_handle;
} TVMValue;
typedef struct {
    void *sync_handle;
    int32_t num_task;
} TVMParallelGroupEnv;
#define POINTER(result, name, ...) __attribute__((weak)) result (*__##name)(__VA_ARGS__) = 0
POINTER(void, TVMAPISetLastError, const char *);
POINTER(void *, TVMBackendAllocWorkspace, int, int, uint64_t, int, int);
POINTER(int, TVMBackendFreeWorkspace, int, int, void *);
POINTER(int, TVMBackendParallelLaunch, int (*)(int, TVMParallelGroupEnv *, void *), void *, int);
POINTER(int, TVMBackendParallelBarrier, int, TVMParallelGroupEnv *);
POINTER(int, TVMBackendGetFuncFromEnv, void *, const char *, void **);
#define SERVICE(name) __##name
#define ALIGNMENT 128
#else
#include "tvm/runtime/c_backend_api.h"
#include "tvm/runtime/c_runtime_api.h"
#define SERVICE(name) name
#define ALIGNMENT 16
#endif

#define OPERATOR(name)                                                                             \
    int32_t name(void *args, int32_t *codes, int32_t count, void *result, int32_t *result_code,    \
                 void *resource)
#define TENSOR(index) ((DLTensor *)((TVMValue *)args)[index].v_handle)
#define FLOATS(index) ((float *)TENSOR(index)->data)
#define INTEGERS(index) ((int32_t *)TENSOR(index)->data)

static int64_t size_of(const DLTensor *tensor) {
    int64_t size = 1;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        size *= tensor->shape[axis];
    }
    return size;
}

OPERATOR(multiply) {
    for (int64_t i = 0; i < size_of(TENSOR(2)); i++) {
        FLOATS(2)[i] = FLOATS(0)[i] * FLOATS(1)[i];
    }
    return 0;
}

OPERATOR(halves) {
    const int64_t half_size = size_of(TENSOR(1));
    for (int64_t i = 0; i < half_size; i++) {
        FLOATS(1)[i] = FLOATS(0)[i];
        FLOATS(2)[i] = FLOATS(0)[half_size + i];
    }
    return 0;
}

/* Writes what it is told about the call, then about each input, to its last argument. */
OPERATOR(describe) {
    int32_t *next = INTEGERS(count - 1);
    *next++ = count;
    *next++ = result != NULL && resource == NULL;
    *next++ = *result_code;
    for (int i = 0; i < count - 1; i++) {
        const DLTensor *tensor = TENSOR(i);
        *next++ = codes[i];
        *next++ = tensor->device.device_type == 1 && tensor->device.device_id == 0 &&
                  !tensor->strides && !tensor->byte_offset && tensor->dtype.lanes == 1;
        *next++ = (int32_t)((uintptr_t)tensor->data % ALIGNMENT);
        *next++ = tensor->dtype.code;
        *next++ = tensor->dtype.bits;
        *next++ = tensor->ndim;
        for (int axis = 0; axis < tensor->ndim; axis++) {
            *next++ = (int32_t)tensor->shape[axis];
        }
    }
    return 0;
}

typedef struct {
    int32_t *shared, *output;
} ring;

/* Each task takes workspace of its own, and reports what the next task left in the shared one. */
static int pass_around(int task, TVMParallelGroupEnv *group, void *closure) {
    const ring *state = closure;
    int32_t *mine = SERVICE(TVMBackendAllocWorkspace)(1, 0, 2048, 0, 32);
    if (!mine || (uintptr_t)mine % ALIGNMENT != 0) {
        return -1;
    }
    mine[0] = mine[511] = state->shared[task] = 100 + task;
    if (SERVICE(TVMBackendParallelBarrier)(task, group) != 0) {
        return -1;
    }
    const int kept = mine[0] == 100 + task && mine[511] == 100 + task;
    state->output[task] = kept ? state->shared[(task + 1) % group->num_task] : -1;
    return SERVICE(TVMBackendFreeWorkspace)(1, 0, mine);
}

/* Needs 3,072 bytes of workspace. */
OPERATOR(neighbours) {
    ring state = {SERVICE(TVMBackendAllocWorkspace)(1, 0, 1024, 0, 32), INTEGERS(1)};
    if (!state.shared) {
        return -1;
    }
    for (int64_t i = 0; i < size_of(TENSOR(1)); i++) {
        state.output[i] = 0;
    }
    if (SERVICE(TVMBackendParallelLaunch)(pass_around, &state, 0) != 0) {
        return -1;
    }
    return SERVICE(TVMBackendFreeWorkspace)(1, 0, state.shared);
}

static int fail_last(int task, TVMParallelGroupEnv *group, void *closure) {
    if (task == group->num_task - 1) {
        SERVICE(TVMAPISetLastError)("the last task gave up");
        return -1;
    }
    return SERVICE(TVMBackendParallelBarrier)(task, group);
}

/* Its input chooses how. It keeps its workspace, as TVM's error paths do. */
OPERATOR(misbehave) {
    void *function;
    if (!SERVICE(TVMBackendAllocWorkspace)(1, 0, 3072, 0, 32)) {
        return -1;
    }
    switch (INTEGERS(0)[0]) {
    case 1:
        SERVICE(TVMAPISetLastError)("Assert fail: 100% wrong");
        return -1;
    case 2:
        return -1;
    case 3:
        return SERVICE(TVMBackendParallelLaunch)(fail_last, NULL, 0);
    case 4:
        return SERVICE(TVMBackendGetFuncFromEnv)(NULL, "tvm.contrib.sort.topk", &function);
    case 5:
        __builtin_trap();
    case 6:
        while (*(volatile int32_t *)INTEGERS(0)) {
        }
    }
    INTEGERS(1)[0] = 42;
    return 0;
}
