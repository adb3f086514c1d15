#include "worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nodestep/agent.h"
#include "samples.h"
#include "system.h"
#include "threads.h"

/* Written by the build, from the NS_KERNEL lines of the kernels' sources and from commands/. */
extern const ns_kernel *const ns_builtin_kernels[];
extern const uint32_t ns_builtin_kernel_count;
extern const ns_command *const ns_builtin_commands[];
extern const uint32_t ns_builtin_command_count;

/* Small records are buffered this long, so that a trace streams with few writes. */
#define FLUSH_AFTER_NS 2000000u
#define WATCHED_STACK_BYTES (1u << 20)

typedef struct {
    const ns_worker_config *config;
    uint64_t pending_since;
    uintptr_t stack_limit;
    const ns_kernel *kernels[UINT16_MAX];
    uint32_t kernel_count;
    const ns_command *commands[UINT8_MAX];
} worker;

static uint64_t monotonic_ns(void) {
    return ns_system_counters[0].read();
}

static void send_all(intptr_t socket, const uint8_t *data, size_t bytes) {
    while (bytes != 0) {
        const size_t sent = ns_system_send(socket, data, bytes);
        if (sent == 0) {
            _Exit(0); /* The server is gone, and nobody else can use the result. */
        }
        data += sent;
        bytes -= sent;
    }
}

static bool receive_all(intptr_t socket, void *buffer, size_t bytes) {
    uint8_t *next = buffer;
    while (bytes != 0) {
        const size_t received = ns_system_receive(socket, next, bytes);
        if (received == 0) {
            return false;
        }
        next += received;
        bytes -= received;
    }
    return true;
}

static void flush(worker *self) {
    ns_worker_progress *progress = self->config->progress;
    /* Cleared first, so that the server never gets a byte both ways. */
    const uint32_t bytes = progress->pending_bytes;
    progress->pending_bytes = 0;
    send_all(self->config->socket, progress->pending, bytes);
}

static void write_reply(void *context, const void *data, size_t bytes) {
    worker *self = context;
    ns_worker_progress *progress = self->config->progress;
    if (bytes > sizeof progress->pending - progress->pending_bytes) {
        flush(self);
    }
    if (bytes > sizeof progress->pending) {
        send_all(self->config->socket, data, bytes);
        return;
    }
    if (progress->pending_bytes == 0) {
        self->pending_since = monotonic_ns();
    }
    memcpy(progress->pending + progress->pending_bytes, data, bytes);
    progress->pending_bytes += (uint32_t)bytes;
}

static bool before_node(void *context, int32_t node) {
    worker *self = context;
    ns_worker_progress *progress = self->config->progress;
    if (progress->pending_bytes != 0 && monotonic_ns() - self->pending_since > FLUSH_AFTER_NS) {
        flush(self);
    }
    progress->node = node;
    progress->beats++;
    return !progress->cancel;
}

/* Makes the system map the part of the stack that a memory check paints. */
static void claim_stack(worker *self) {
    volatile uint8_t room[WATCHED_STACK_BYTES];
    room[0] = 0;
    self->stack_limit = (uintptr_t)room;
}

const char *ns_worker_isa(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
        return "";
    }
    const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    return avx512 ? "avx512,avx2" : "avx2";
#elif defined(__aarch64__)
    return "neon";
#else
    return "";
#endif
}

static bool fail(const worker *self, const char *what, const char *why) {
    ns_worker_progress *progress = self->config->progress;
    snprintf(progress->failure, sizeof progress->failure, "%s: %s", what, why);
    return false;
}

static bool add_kernels(worker *self, const ns_kernel *const *kernels, uint32_t count) {
    if (count > UINT16_MAX - self->kernel_count) {
        return fail(self, "cannot load the kernels", "there are too many");
    }
    memcpy(self->kernels + self->kernel_count, kernels, count * sizeof *kernels);
    self->kernel_count += count;
    return true;
}

static bool load_kernels(worker *self) {
    for (const char *const *path = self->config->libraries; *path; path++) {
        const char *why;
        const ns_kernel *const *kernels = ns_system_look_up(*path, "ns_native_kernels", &why);
        const uint32_t *count =
            kernels ? ns_system_look_up(*path, "ns_native_kernel_count", &why) : NULL;
        if (!count) {
            return fail(self, "cannot load the kernels", why);
        }
        if (!add_kernels(self, kernels, *count)) {
            return false;
        }
    }
    return add_kernels(self, ns_builtin_kernels, ns_builtin_kernel_count);
}

static bool start(worker *self, ns_agent *agent) {
    const ns_worker_config *config = self->config;

    /* Do not lose what a kernel prints just before it crashes. */
    setvbuf(stdout, NULL, _IONBF, 0);
    void *memory = ns_system_reserve(config->memory_bytes);
    if (!memory) {
        return fail(self, "cannot reserve the arena", strerror(errno));
    }
    const int error = ns_worker_start_threads(config->threads);
    if (error != 0) {
        return fail(self, "cannot start the threads", strerror(error));
    }
    if (!load_kernels(self)) {
        return false;
    }
    memcpy(self->commands, ns_builtin_commands, ns_builtin_command_count * sizeof *self->commands);
    self->commands[ns_builtin_command_count] = &ns_worker_run_samples;
    /* Called through a pointer so that its frame is gone afterwards. */
    void (*volatile claim)(worker *) = claim_stack;
    claim(self);
    ns_agent_init(agent, &(ns_agent_config){.image = config->image,
                                            .image_bytes = config->image_bytes,
                                            .memory = memory,
                                            .memory_bytes = config->memory_bytes,
                                            .kernels = self->kernels,
                                            .kernel_count = self->kernel_count,
                                            .counters = ns_system_counters,
                                            .counter_count = ns_system_counter_count,
                                            .extra_commands = self->commands,
                                            .extra_command_count = ns_builtin_command_count + 1,
                                            .facts = config->facts,
                                            .stack = (void *)self->stack_limit,
                                            .stack_bytes = WATCHED_STACK_BYTES,
                                            .write = write_reply,
                                            .before_node = before_node,
                                            .context = self});
    return true;
}

void ns_worker_serve(const ns_worker_config *config) {
    static uint8_t request[NS_WORKER_MAX_REQUEST];
    static worker self;
    static ns_agent agent;

    self.config = config;
    if (!start(&self, &agent)) {
        return;
    }
    uint32_t length;
    while (receive_all(config->socket, &length, sizeof length) && length <= sizeof request &&
           receive_all(config->socket, request, length)) {
        ns_agent_handle(&agent, request, length);
        config->progress->node = NS_NONE;
        flush(&self);
    }
}
