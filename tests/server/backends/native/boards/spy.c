/* Linked around an application with --wrap. It prints the input and the output of each inference,
 * and the status with which ns_open begins to fail. */
#include "nodestep/session.h"
#include "nodestep_port.h"

ns_status __real_ns_open(ns_session *, const ns_config *);
ns_status __real_ns_set_input(ns_session *, uint32_t, const void *, size_t);
ns_status __real_ns_run(ns_session *, ns_observer, void *);

static void print_hex(const uint8_t *data, size_t bytes, uint8_t end) {
    static const uint8_t digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes; i++) {
        board_write((const uint8_t[]){digits[data[i] >> 4], digits[data[i] & 15]}, 2);
    }
    board_write(&end, 1);
}

ns_status __wrap_ns_open(ns_session *session, const ns_config *config) {
    static ns_status last;
    const ns_status status = __real_ns_open(session, config);
    if (!config->skip_weight_check) { /* The agent's calls come here too. */
        if (status != NS_OK && status != last) {
            board_write((const uint8_t *)"status ", 7);
            print_hex(&(uint8_t){(uint8_t)status}, 1, '\n');
        }
        last = status;
    }
    return status;
}

ns_status __wrap_ns_set_input(ns_session *session, uint32_t index, const void *data, size_t bytes) {
    board_write((const uint8_t *)"ran ", 4);
    print_hex(data, bytes, ' ');
    return __real_ns_set_input(session, index, data, bytes);
}

ns_status __wrap_ns_run(ns_session *session, ns_observer observer, void *context) {
    ns_tensor output = {0};
    const ns_status status = __real_ns_run(session, observer, context);
    ns_get_output(session, 0, &output);
    print_hex(output.data, output.bytes, '\n');
    return status;
}
