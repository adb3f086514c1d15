/* Which tensors hold their value now, and the ones that the caller supplies. */
#include <string.h>

#include "internal.h"

ns_status ns_report(ns_session *session, ns_status status, int32_t node, int32_t tensor) {
    session->fault = (ns_fault){node, tensor, NULL};
    return status;
}

static const ns_tensor_record *find(const ns_session *session, int32_t id) {
    if ((uint32_t)id >= session->header->tensors.count) {
        return NULL;
    }
    const ns_tensor_record *tensor = ns_tensor_at(session->header, id);
    return tensor->role == NS_ROLE_UNUSED ? NULL : tensor;
}

static int32_t owner_of(const ns_session *session, int32_t id) {
    const ns_tensor_record *tensor = ns_tensor_at(session->header, id);
    return tensor->role == NS_ROLE_ALIAS ? tensor->origin : id;
}

/* Where the spare memory keeps this input, or NULL. Inputs take their places in order. */
uint8_t *ns_spare_place(const ns_session *session, int32_t id) {
    const ns_image_header *header = session->header;
    const int32_t *inputs = ns_ids_at(header, header->inputs.offset);
    size_t used = 0;
    for (uint32_t i = 0; i < header->inputs.count && session->config.spare; i++) {
        const ns_tensor_record *input = ns_tensor_at(header, inputs[i]);
        if ((input->flags & NS_TENSOR_REUSED) &&
            input->bytes <= session->config.spare_bytes - used) {
            if (inputs[i] == id) {
                return (uint8_t *)session->config.spare + used;
            }
            used += input->bytes;
        }
    }
    return NULL;
}

static ns_status require_present(ns_session *session, int32_t id) {
    uint8_t *mark = &ns_marks(session)[id];
    if (!(*mark & NS_MARK_PRESENT)) {
        const uint8_t *saved = (*mark & NS_MARK_SAVED) ? ns_spare_place(session, id) : NULL;
        if (!saved) {
            return ns_report(session, NS_NEEDS_TENSOR, NS_NONE, id);
        }
        const ns_tensor tensor = ns_view(session, id);
        memcpy(tensor.data, saved, tensor.bytes);
        *mark |= NS_MARK_PRESENT;
    }
    return NS_OK;
}

/* Whatever the caller must supply at this cursor: inputs at first, later the replacements. */
ns_status ns_require_supplied(ns_session *session) {
    const ns_image_header *header = session->header;
    if (session->cursor == NS_NONE) {
        for (uint32_t i = 0; i < header->inputs.count; i++) {
            NS_TRY(require_present(session, ns_ids_at(header, header->inputs.offset)[i]));
        }
        return NS_OK;
    }
    const ns_node_record *node = ns_node_at(header, session->cursor);
    for (uint32_t i = 0; i < node->output_count; i++) {
        const int32_t id = ns_outputs_of(header, node)[i];
        if (ns_marks(session)[id] & NS_MARK_REPLACED) {
            NS_TRY(require_present(session, id));
        }
    }
    return NS_OK;
}

/* Before a rewind: notes which inputs this pass may have overwritten. */
void ns_forget_inputs(ns_session *session, bool all) {
    const ns_image_header *header = session->header;
    for (uint32_t i = 0; i < header->inputs.count; i++) {
        const int32_t id = ns_ids_at(header, header->inputs.offset)[i];
        const ns_tensor_record *input = ns_tensor_at(header, id);
        if (all || ((input->flags & NS_TENSOR_REUSED) && session->cursor > input->last)) {
            ns_marks(session)[id] &= (uint8_t)~NS_MARK_PRESENT;
        }
    }
}

/* Whether the node at the cursor made an alias of these bytes, and that alias is replaced.
 * ns_replace sees to it that no later cursor could read them. */
static bool lost_to_alias(const ns_session *session, int32_t id) {
    if (session->cursor == NS_NONE) {
        return false;
    }
    const ns_node_record *node = ns_node_at(session->header, session->cursor);
    for (uint32_t i = 0; i < node->output_count; i++) {
        const int32_t output = ns_outputs_of(session->header, node)[i];
        if (output != id && (ns_marks(session)[output] & NS_MARK_REPLACED) &&
            owner_of(session, output) == owner_of(session, id)) {
            return true;
        }
    }
    return false;
}

static ns_status get_tensor(ns_session *session, int32_t id, ns_tensor *tensor) {
    const ns_tensor_record *record = find(session, id);
    if (!record) {
        return ns_report(session, NS_ERR_ARGUMENT, NS_NONE, id);
    }
    if (session->cursor < record->first || session->cursor > record->last ||
        lost_to_alias(session, id)) {
        return ns_report(session, NS_ERR_STALE, record->first, id);
    }
    if (record->role == NS_ROLE_INPUT || (ns_marks(session)[id] & NS_MARK_REPLACED)) {
        NS_TRY(require_present(session, id));
    }
    *tensor = ns_view(session, id);
    return NS_OK;
}

ns_status ns_get_tensor(ns_session *session, int32_t id, ns_tensor *tensor) {
    NS_RETURN_AS_OWNER(session, get_tensor(session, id, tensor));
}

uint32_t ns_node_output_count(const ns_session *session, int32_t node) {
    const bool exists = (uint32_t)node < session->header->step_count;
    return exists ? ns_node_at(session->header, node)->output_count : 0;
}

ns_status ns_get_node_output(ns_session *session, int32_t node, uint32_t index, ns_tensor *tensor) {
    if (index >= ns_node_output_count(session, node)) {
        return ns_report(session, NS_ERR_ARGUMENT, node, NS_NONE);
    }
    const ns_node_record *record = ns_node_at(session->header, node);
    return ns_get_tensor(session, ns_outputs_of(session->header, record)[index], tensor);
}

/* NS_NONE past the end of the table. */
static int32_t listed(const ns_session *session, const ns_table *table, uint32_t index) {
    return index < table->count ? ns_ids_at(session->header, table->offset)[index] : NS_NONE;
}

ns_status ns_get_output(ns_session *session, uint32_t index, ns_tensor *tensor) {
    return ns_get_tensor(session, listed(session, &session->header->outputs, index), tensor);
}

static ns_status replace(ns_session *session, int32_t id) {
    const ns_tensor_record *tensor = find(session, id);
    if (!tensor || (tensor->role != NS_ROLE_ACTIVATION && tensor->role != NS_ROLE_ALIAS)) {
        return ns_report(session, NS_ERR_READ_ONLY, NS_NONE, id);
    }
    for (int32_t other = 0; (uint32_t)other < session->header->tensors.count; other++) {
        const ns_tensor_record *sharer = find(session, other);
        /* Aliases made after this one inherit the replacement, as they should. */
        if (sharer && other != id && owner_of(session, other) == owner_of(session, id) &&
            sharer->first <= tensor->first && sharer->last > tensor->first) {
            return ns_report(session, NS_ERR_SHARED, sharer->last, other);
        }
    }
    if (session->cursor > tensor->first) {
        ns_rewind(session);
    }
    ns_marks(session)[id] = NS_MARK_REPLACED;
    return NS_OK;
}

ns_status ns_replace(ns_session *session, int32_t id) {
    NS_RETURN_AS_OWNER(session, replace(session, id));
}

static ns_status write_part(ns_session *session, int32_t id, uint32_t offset, const void *data,
                            uint32_t bytes) {
    const ns_tensor_record *tensor = find(session, id);
    if (!tensor || !ns_fits(offset, bytes, tensor->bytes)) {
        return ns_report(session, NS_ERR_ARGUMENT, NS_NONE, id);
    }
    uint8_t *marks = ns_marks(session);
    const bool input = tensor->role == NS_ROLE_INPUT;
    if (input ? session->cursor != NS_NONE
              : !(marks[id] & NS_MARK_REPLACED) || session->cursor != tensor->first) {
        return ns_report(session, NS_ERR_READ_ONLY, NS_NONE, id);
    }

    uint8_t *start = ns_arena_at(session, tensor->offset);
    if (bytes != 0) {
        memcpy(start + offset, data, bytes);
    }
    marks[id] &= NS_MARK_REPLACED;
    /* Writing an alias destroys the tensor beneath it, which may be an input. */
    marks[owner_of(session, id)] &= (uint8_t)~NS_MARK_PRESENT;
    if (offset + bytes == tensor->bytes) {
        uint8_t *spare = input ? ns_spare_place(session, id) : NULL;
        if (spare) {
            memcpy(spare, start, tensor->bytes);
            marks[id] |= NS_MARK_SAVED;
        }
        marks[id] |= NS_MARK_PRESENT;
    }
    return NS_OK;
}

ns_status ns_write(ns_session *session, int32_t id, uint32_t offset, const void *data,
                   uint32_t bytes) {
    NS_RETURN_AS_OWNER(session, write_part(session, id, offset, data, bytes));
}

ns_status ns_set_input(ns_session *session, uint32_t index, const void *data, size_t bytes) {
    const int32_t id = listed(session, &session->header->inputs, index);
    if (id == NS_NONE || bytes != ns_tensor_at(session->header, id)->bytes) {
        return ns_report(session, NS_ERR_ARGUMENT, NS_NONE, id);
    }
    NS_TRY(ns_begin_pass(session));
    return ns_write(session, id, 0, data, (uint32_t)bytes);
}

static ns_status lend_input(ns_session *session, uint32_t index, ns_tensor *tensor) {
    const int32_t id = listed(session, &session->header->inputs, index);
    if (id == NS_NONE) {
        return ns_report(session, NS_ERR_ARGUMENT, NS_NONE, id);
    }
    NS_TRY(ns_begin_pass(session));
    ns_marks(session)[id] = NS_MARK_PRESENT;
    *tensor = ns_view(session, id);
    return NS_OK;
}

ns_status ns_lend_input(ns_session *session, uint32_t index, ns_tensor *tensor) {
    NS_RETURN_AS_OWNER(session, lend_input(session, index, tensor));
}
