/* Runs an image on the inputs from stdin, and writes every node's outputs to stdout. */
#include <stdio.h>

#include "nodestep/kernel.h"
#include "nodestep/session.h"

extern const ns_kernel ns_kernel_tvm_call;

static uint8_t image[1 << 20] __attribute__((aligned(128)));
static uint8_t arena[1 << 24] __attribute__((aligned(128)));
static uint8_t input[1 << 16];

static ns_status write_outputs(void *context, ns_session *session, int32_t node) {
    ns_tensor tensor;
    (void)context;
    for (uint32_t k = 0; ns_get_node_output(session, node, k, &tensor) == NS_OK; k++) {
        fwrite(tensor.data, 1, tensor.bytes, stdout);
    }
    return NS_OK;
}

/* Each piece of stdin follows its size. */
static uint32_t read_piece(uint8_t *buffer, uint32_t room) {
    uint32_t size;
    if (fread(&size, sizeof size, 1, stdin) != 1 || size > room) {
        return 0;
    }
    return (uint32_t)fread(buffer, 1, size, stdin);
}

int main(void) {
    static const ns_kernel *const kernels[] = {&ns_kernel_tvm_call};
    const ns_config config = {.image = image,
                              .image_bytes = read_piece(image, sizeof image),
                              .arena = arena,
                              .arena_bytes = sizeof arena,
                              .kernels = kernels,
                              .kernel_count = 1};
    ns_session session;
    ns_status status = ns_open(&session, &config);
    for (uint32_t k = 0, size; status == NS_OK && (size = read_piece(input, sizeof input)); k++) {
        status = ns_set_input(&session, k, input, size);
    }
    return (int)(status == NS_OK ? ns_run(&session, write_outputs, NULL) : status);
}
