/* Uses every C name that the manual of 0.1.0 shows, as it shows it. This is compiled, never run. */
#include "nodestep/agent.h"
#include "nodestep/commands.h"
#include "nodestep/firmware.h"
#include "nodestep/image.h"
#include "nodestep/inspect.h"
#include "nodestep/kernel.h"
#include "nodestep/link.h"
#include "nodestep/session.h"
#include "nodestep/status.h"
#include "nodestep/user_kernel.h"
#include "nodestep_port.h"
#include "nodestep_tap.h"

static ns_status show(void *context, ns_session *session, int32_t node) {
    ns_tensor tensor;
    return ns_get_node_output(session, node, 0, &tensor);
}

void run_a_model(const void *image, void *arena, const int8_t *samples) {
    ns_session session;
    const ns_config firmware = ns_firmware_config();
    ns_open(&session, &(ns_config){.image = image,
                                   .image_bytes = 1,
                                   .arena = arena,
                                   .arena_bytes = 1,
                                   .kernels = firmware.kernels,
                                   .kernel_count = firmware.kernel_count,
                                   .spare = arena});
    ns_set_input(&session, 0, samples, 1);
    if (ns_run(&session, show, NULL) == NS_NEEDS_TENSOR) {
        (void)session.fault;
        (void)ns_write;
    }
}

int32_t check_and_watch(ns_session *session, char *stack_start) {
    ns_memory_check check = {.on_finding = NULL, .stack_limit = stack_start};
    ns_check_memory(session, (int32_t)session->header->step_count - 1, &check);
    (void)check.stack_bytes;

    const ns_watchpoint nan = {.node = NS_NONE, .conditions = NS_WATCH_NON_FINITE};
    ns_watch watch = {.watchpoints = &nan, .count = 1};
    ns_rewind(session);
    (void)watch.statistics;
    return ns_run(session, ns_watch_node, &watch) == NS_STOPPED ? session->cursor : -1;
}

static ns_status my_kernel(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0), output = ns_output(call, 0);
    (void)input.data, (void)input.shape, (void)input.rank;
    (void)output.count, (void)output.bytes, (void)output.dtype;
    (void)ns_quantization_of(call, &input).scales;
    (void)ns_quantization_of(call, &input).zero_points;
    (void)ns_quantization_of(call, &input).count;
    (void)ns_quantization_of(call, &input).axis;
    (void)ns_find_attribute(call, "a").ints, (void)ns_find_attribute(call, "a").floats;
    (void)ns_find_attribute(call, "a").text, (void)ns_find_attribute(call, "a").count;
    (void)ns_float_attribute(call, "alpha"), (void)ns_text_attribute(call, "padding");
    (void)ns_apply_multiplier(1, ns_int_attribute(call, "stride_h"), 0);
    ns_parallel(call, NULL, call->scratch);
    return ns_thread_count(call) ? NS_OK : ns_fail(call, "why");
}
NS_USER_KERNEL(my_kernel, .op = "RELU", .when = "1", .scratch_bytes = 256, .alignment = 16);

void port(ns_link *link, const ns_command *const *commands, const ns_counter *counters) {
    const uint8_t byte = (uint8_t)board_read();
    board_write(&byte, 1);
    nodestep_start(board_ticks(), NULL, 0);
    nodestep_poll();
    ns_link_report_fault(link, NULL);
    (void)(ns_agent_config){.extra_commands = commands, .before_node = NULL, .counters = counters};
    (void)(ns_link_config){.wait = NULL, .pack = NULL};
}

void tap_a_run(const void *data) {
    static ns_tap tap = {NULL, 0, 0};
    ns_tap_begin(&tap);
    ns_tap_input(&tap, 0, data, 1, false);
    ns_tap_output(&tap, 0, 0, data, 1, 0, true);
}
