/* Runs an image outside the server, so that it can be emulated or sanitized.
 *
 *   run_image IMAGE THREADS         for each set of inputs on stdin, every node's outputs on stdout
 *   run_image IMAGE THREADS mutate  runs each node with every changed parameter that it accepts,
 *                                   and prints how many it accepted and refused
 *
 * Under AddressSanitizer a kernel can touch nothing but its own operands and scratch.
 */
#define _DEFAULT_SOURCE

#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/internal.h"
#include "ports/worker/threads.h"

extern const ns_kernel *const test_kernels[];
extern const uint32_t test_kernel_count;

static ns_session session;

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "%s: node %d\n", what, (int)session.fault.node);
        exit(1);
    }
}

static uint8_t *allocate(size_t bytes) {
    void *memory;
    require(posix_memalign(&memory, 4096, bytes) == 0, "no memory");
    return memset(memory, 0xFF, bytes);
}

static void fence(bool closed) {
    const ns_image_header *header = session.header;
    const void *starts[] = {(const uint8_t *)header + header->tables_bytes,
                            (uint8_t *)session.config.arena + header->bookkeeping_bytes};
    const size_t sizes[] = {header->image_bytes - header->tables_bytes,
                            header->arena_bytes - header->bookkeeping_bytes};
    for (int i = 0; i < 2; i++) {
        if (closed) {
            ASAN_POISON_MEMORY_REGION(starts[i], sizes[i]);
        } else {
            ASAN_UNPOISON_MEMORY_REGION(starts[i], sizes[i]);
        }
    }
}

static bool fence_node(void *context, int32_t node) {
    const ns_call call = ns_call_for(&session, node);
    (void)context;
    /* As floats these bytes are NaNs, which show in any result that depends on them. */
    memset(call.scratch, 0xFF, call.scratch_bytes);
    fence(true);
    ASAN_UNPOISON_MEMORY_REGION(call.scratch, call.scratch_bytes);
    for (uint32_t i = 0; i < call.input_count + call.output_count; i++) {
        const ns_tensor operand = ns_view(&session, call.operands[i]);
        ASAN_UNPOISON_MEMORY_REGION(operand.data, operand.bytes);
        if (i >= call.input_count) {
            memset(operand.data, 0xFF, operand.bytes);
        }
    }
    return true;
}

static ns_status write_outputs(void *context, ns_session *observed, int32_t node) {
    (void)context;
    fence(false);
    for (uint32_t i = 0; i < ns_node_output_count(observed, node); i++) {
        ns_tensor tensor;
        require(ns_get_node_output(observed, node, i, &tensor) == NS_OK, "no output");
        fwrite(tensor.data, 1, tensor.bytes, stdout);
    }
    return NS_OK;
}

static bool read_inputs(void) {
    for (uint32_t i = 0; i < session.header->inputs.count; i++) {
        ns_tensor tensor;
        require(ns_lend_input(&session, i, &tensor) == NS_OK, "no input");
        if (fread(tensor.data, 1, tensor.bytes, stdin) != tensor.bytes) {
            return false;
        }
    }
    return true;
}

static void mutate(void) {
    unsigned long accepted = 0, refused = 0;
    for (int32_t node = 0; node < (int32_t)session.header->nodes.count; node++) {
        const ns_kernel *kernel = ns_kernel_for(&session, node);
        ns_call call = ns_call_for(&session, node);
        uint32_t *words = memcpy(allocate(call.params_bytes), call.params, call.params_bytes);
        call.params = words;
        fence_node(NULL, node);
        for (uint32_t i = 0; i < call.params_bytes / 4; i++) {
            const uint32_t was = words[i];
            const uint32_t values[] = {0,       was - 1,    was + 1,   2 * was,    0xFFFF,
                                       1 << 29, 0x1FFFFFFF, INT32_MAX, 0x80000000, UINT32_MAX};
            for (size_t k = 0; k < sizeof values / sizeof *values; k++) {
                words[i] = values[k];
                if (kernel->check(&call)) {
                    (void)kernel->run(&call);
                    accepted++;
                } else {
                    refused++;
                }
            }
            words[i] = was;
        }
        fence(false);
        free(words);
    }
    printf("%lu %lu\n", accepted, refused);
}

int main(int count, char **arguments) {
    FILE *file = count >= 3 ? fopen(arguments[1], "rb") : NULL;
    ns_image_header header;
    require(file && fread(&header, sizeof header, 1, file) == 1, "no image");
    uint8_t *image = allocate(header.image_bytes);
    rewind(file);
    require(fread(image, header.image_bytes, 1, file) == 1, "a short image");
    require(ns_worker_start_threads((uint32_t)atoi(arguments[2])) == 0, "no threads");
    const ns_config config = {.image = image,
                              .image_bytes = header.image_bytes,
                              .arena = allocate(header.arena_bytes),
                              .arena_bytes = header.arena_bytes,
                              .kernels = test_kernels,
                              .kernel_count = test_kernel_count,
                              .before_node = fence_node};
    require(ns_open(&session, &config) == NS_OK, "the image was refused");
    if (count > 3) {
        mutate();
        return 0;
    }
    while (read_inputs()) {
        require(ns_run(&session, write_outputs, NULL) == NS_OK, "the pass failed");
    }
    return 0;
}
