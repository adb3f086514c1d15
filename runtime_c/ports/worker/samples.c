/* NS_COMMAND_RUN_SAMPLES, which worker.h describes. */
#include "samples.h"

#include "../../core/internal.h"
#include "worker.h"

static uint32_t input_bytes(const ns_image_header *header, uint32_t index) {
    return ns_tensor_at(header, ns_ids_at(header, header->inputs.offset)[index])->bytes;
}

static ns_status add_ticks(void *context, ns_session *session, int32_t node) {
    (void)node;
    *(uint64_t *)context += session->node_ticks;
    return NS_OK;
}

static ns_status run_sample(ns_agent *agent, const uint8_t *values) {
    ns_session *session = &agent->session;
    const ns_image_header *header = session->header;

    NS_TRY(ns_reset_state(session));
    for (uint32_t i = 0; i < header->inputs.count; i++) {
        NS_TRY(ns_set_input(session, i, values, input_bytes(header, i)));
        values += input_bytes(header, i);
    }
    uint64_t ticks = 0;
    NS_TRY(ns_run(session, add_ticks, &ticks));

    for (uint32_t i = 0; i < header->outputs.count; i++) {
        ns_tensor output;
        NS_TRY(ns_get_output(session, i, &output));
        ns_agent_reply(agent, NS_RECORD_DATA, NULL, 0, output.data, output.bytes);
    }
    const uint32_t words[] = {1, (uint32_t)ticks, (uint32_t)(ticks >> 32)};
    ns_agent_reply(agent, NS_RECORD_SAMPLE, words, 3, NULL, 0);
    return NS_OK;
}

static ns_status run_samples(ns_agent *agent, const ns_request *request) {
    ns_session *session = &agent->session;
    const uint32_t count = request->args[0];
    uint64_t sample_bytes = 0;
    for (uint32_t i = 0; i < session->header->inputs.count; i++) {
        sample_bytes += input_bytes(session->header, i);
    }
    if (sample_bytes > request->payload_bytes || sample_bytes * count != request->payload_bytes) {
        return NS_ERR_ARGUMENT;
    }
    session->counter = request->args[1] ? session->config.counters : NULL;
    for (uint32_t sample = 0; sample < count; sample++) {
        NS_TRY(run_sample(agent, request->payload + sample * sample_bytes));
    }
    return NS_OK;
}

const ns_command ns_worker_run_samples = {NS_COMMAND_RUN_SAMPLES, 2, true, run_samples};
