/* Makes a session from an image, an arena and a set of kernels. */
#include <string.h>

#include "internal.h"

static ns_status check_memory(const ns_config *config) {
    const ns_image_header *header = config->image;
    if (!config->arena || config->arena_bytes < header->arena_bytes) {
        return NS_ERR_ARENA_SIZE;
    }
    if ((uintptr_t)config->image % header->image_alignment != 0 ||
        (uintptr_t)config->arena % header->arena_alignment != 0) {
        return NS_ERR_ALIGNMENT;
    }
    return NS_OK;
}

static ns_status check_weights(ns_session *session) {
    const ns_image_header *header = session->header;
    for (int32_t id = 0; (uint32_t)id < header->tensors.count; id++) {
        const ns_tensor_record *tensor = ns_tensor_at(header, id);
        if (tensor->role == NS_ROLE_CONSTANT &&
            tensor->crc != ns_crc32(0, ns_at(header, tensor->offset), tensor->bytes)) {
            return ns_report(session, NS_ERR_WEIGHT_DAMAGED, NS_NONE, id);
        }
    }
    return NS_OK;
}

static ns_status find_kernels(ns_session *session) {
    const ns_image_header *header = session->header;
    const ns_config *config = &session->config;
    for (uint32_t i = 0; i < header->kernels.count; i++) {
        const char *name = ns_at(header, (uint32_t)ns_ids_at(header, header->kernels.offset)[i]);
        uint32_t found = 0;
        while (found < config->kernel_count && strcmp(config->kernels[found]->name, name) != 0) {
            found++;
        }
        if (found == config->kernel_count || found > UINT16_MAX) {
            session->fault.message = name;
            return NS_ERR_KERNEL_MISSING;
        }
        ns_kernel_map(session)[i] = (uint16_t)found;
    }
    return NS_OK;
}

static ns_status check_nodes(ns_session *session) {
    for (int32_t node = 0; (uint32_t)node < session->header->nodes.count; node++) {
        const ns_kernel *kernel = ns_kernel_for(session, node);
        const ns_call call = ns_call_for(session, node);
        if (kernel && kernel->check && !kernel->check(&call)) {
            session->fault.node = node;
            return NS_ERR_KERNEL_REFUSED;
        }
    }
    return NS_OK;
}

ns_status ns_start_over(ns_session *session) {
    memset(session->config.arena, 0, session->header->bookkeeping_bytes);
    ns_reset_state(session);
    return find_kernels(session);
}

static ns_status prepare(ns_session *session) {
    if (!session->config.skip_weight_check) {
        NS_TRY(check_weights(session));
    }
    NS_TRY(ns_start_over(session));
    return check_nodes(session);
}

ns_status ns_open(ns_session *session, const ns_config *config) {
    *session = (ns_session){.cursor = NS_NONE,
                            .running_node = NS_NONE,
                            .fault = {NS_NONE, NS_NONE, NULL},
                            .config = *config};
    config = &session->config;
    NS_TRY(ns_validate_image(config->image, config->image_bytes, &session->fault));
    NS_TRY(check_memory(config));

    NS_TRY(ns_enter(session));
    session->header = config->image;
    const ns_status status = ns_leave(session, prepare(session));
    if (status != NS_OK) {
        session->header = NULL;
    }
    return status;
}
