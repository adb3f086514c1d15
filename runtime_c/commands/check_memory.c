/* Finds a kernel's misuse of memory, under the unchanged plan and with no memory of its own.
 *
 * Before each run, what the node must leave alone is digested and all else is filled with one
 * byte. A changed digest or fill is a stray write. Results that change with the fill come from
 * memory that the node did not write, and changing one fill at a time tells which.
 */
#include <string.h>

#include "../core/internal.h"
#include "nodestep/agent.h"
#include "nodestep/inspect.h"
#include "stack.h"

/* The two fills differ widely, whether read as integers of any width or as floats. */
enum { FILL_A = 0xA5, FILL_B = 0x5A };
enum { DIGEST_SLOTS = 48 };
#define STACK_PAINT (NS_STACK_PAINT * 0x01010101u)

typedef struct {
    uint8_t outputs, scratch, unused;
} fills;

typedef struct {
    uint32_t tensors[DIGEST_SLOTS]; /* The last slot takes all that are left over. */
    uint32_t session;
    uint32_t saved_inputs;
} digests;

typedef struct {
    ns_session *session;
    const ns_node_record *record;
    ns_call call;
    ns_memory_check *check;
    uint32_t saved_bytes; /* Spare bytes that hold inputs. */
    uint32_t runs;
    bool strayed;
    bool damaged; /* Further runs might not have the same inputs. */
} probe;

static void report(probe *self, ns_finding_kind kind, int32_t tensor, uint32_t offset,
                   uint32_t bytes) {
    const ns_finding finding = {kind, self->call.node, tensor, offset, bytes};
    self->check->on_finding(self->check->context, &finding);
}

static bool is_input(const probe *self, int32_t id) {
    for (uint32_t i = 0; i < self->call.input_count; i++) {
        if (self->call.operands[i] == id) {
            return true;
        }
    }
    return false;
}

/* Whether the tensor holds a value in the arena's planned part while the node runs. */
static bool is_live(const probe *self, const ns_tensor_record *tensor) {
    const int32_t node = self->call.node;
    if (tensor->role == NS_ROLE_INPUT) {
        return node <= tensor->last || !(tensor->flags & NS_TENSOR_REUSED);
    }
    return (tensor->role == NS_ROLE_ACTIVATION || tensor->role == NS_ROLE_ALIAS) &&
           tensor->first <= node && node <= tensor->last;
}

static bool is_guarded(const probe *self, int32_t id) {
    const ns_tensor_record *tensor = ns_tensor_at(self->session->header, id);
    const uint32_t flags = self->record->flags;
    switch (tensor->role) {
    case NS_ROLE_CONSTANT: /* Digesting every weight at every node would take too long. */
        return is_input(self, id);
    case NS_ROLE_STATE:
        return !(flags & NS_NODE_SHARES_STATE) &&
               !((flags & NS_NODE_OWNS_STATE) && is_input(self, id));
    default:
        return is_live(self, tensor) &&
               (tensor->role == NS_ROLE_INPUT || tensor->first != self->call.node);
    }
}

/* Moves [*start, *end) on to the next stretch of the arena that is not in use. Begin with 0. */
static bool next_gap(const probe *self, uint32_t *start, uint32_t *end) {
    const ns_image_header *header = self->session->header;
    const size_t beyond = self->session->config.arena_bytes - header->arena_bytes;
    const uint32_t guard = beyond < NS_GUARD_BYTES ? (uint32_t)beyond : NS_GUARD_BYTES;
    const uint32_t limit = header->arena_bytes + (header->arena_bytes <= ~guard ? guard : 0);
    uint32_t from = *end ? *end : header->bookkeeping_bytes;
    while (from < limit) {
        const uint32_t tried = from;
        uint32_t to = limit;
        enum { STATE = -2, SCRATCH }; /* Before the tensors' ids. */
        for (int32_t id = STATE; id < (int32_t)header->tensors.count; id++) {
            uint32_t offset = self->record->scratch, bytes = self->record->scratch_bytes;
            if (id == STATE) {
                offset = header->state_offset;
                bytes = 2 * header->state_bytes;
            } else if (id != SCRATCH) {
                const ns_tensor_record *tensor = ns_tensor_at(header, id);
                offset = tensor->offset;
                bytes = is_live(self, tensor) ? tensor->bytes : 0;
            }
            if (offset <= from && from - offset < bytes) {
                from = offset + bytes;
            } else if (bytes != 0 && from < offset && offset < to) {
                to = offset;
            }
        }
        if (from == tried) {
            *start = from;
            *end = to;
            return true;
        }
    }
    return false;
}

/* The spare memory that holds no input. */
static size_t room(const probe *self, uint8_t **start) {
    const ns_config *config = &self->session->config;
    *start = config->spare ? (uint8_t *)config->spare + self->saved_bytes : config->arena;
    return config->spare ? config->spare_bytes - self->saved_bytes : 0;
}

static uint32_t guard_within(size_t bytes) {
    return bytes < NS_GUARD_BYTES ? (uint32_t)bytes : NS_GUARD_BYTES;
}

/* Where the bytes that are no longer `fill` end: 0 if there are none. */
static uint32_t changed_until(const uint8_t *data, uint32_t bytes, uint8_t fill) {
    while (bytes != 0 && data[bytes - 1] == fill) {
        bytes--;
    }
    return bytes;
}

static void fill_memory(const probe *self, fills with) {
    for (uint32_t start = 0, end = 0; next_gap(self, &start, &end);) {
        memset(ns_arena_at(self->session, start), with.unused, end - start);
    }
    uint8_t *guard;
    const uint32_t guard_bytes = guard_within(room(self, &guard));
    memset(guard, with.unused, guard_bytes);
    memset(self->call.scratch, with.scratch, self->call.scratch_bytes);
    for (uint32_t i = 0; i < self->call.output_count; i++) {
        const ns_tensor output = ns_output(&self->call, i);
        if (output.role == NS_ROLE_ACTIVATION) {
            memset(output.data, with.outputs, output.bytes);
        }
    }
}

static void check_gap(probe *self, uint32_t start, uint32_t end, uint8_t fill) {
    const uint8_t *gap = ns_arena_at(self->session, start);
    const uint32_t until = changed_until(gap, end - start, fill);
    if (until != 0) {
        uint32_t first = 0;
        while (gap[first] == fill) {
            first++;
        }
        report(self, NS_FINDING_STRAY_WRITE, NS_NONE, start + first, until - first);
        self->strayed = true;
    }
}

static void check_fill(probe *self, uint8_t fill) {
    for (uint32_t start = 0, end = 0; next_gap(self, &start, &end);) {
        check_gap(self, start, end, fill);
    }
    uint8_t *guard;
    const uint32_t guard_bytes = guard_within(room(self, &guard));
    if (changed_until(guard, guard_bytes, fill) != 0) {
        report(self, NS_FINDING_PAST_ARENA, NS_NONE, 0, 0);
        self->strayed = true;
    }
}

static void take_digests(const probe *self, digests *taken) {
    const ns_session *session = self->session;
    const ns_image_header *header = session->header;
    uint32_t slot = 0;
    memset(taken, 0, sizeof *taken);
    for (int32_t id = 0; (uint32_t)id < header->tensors.count; id++) {
        if (is_guarded(self, id)) {
            const ns_tensor tensor = ns_view(session, id);
            taken->tensors[slot] = ns_crc32(taken->tensors[slot], tensor.data, tensor.bytes);
            slot += slot < DIGEST_SLOTS - 1;
        }
    }
    taken->session = ns_crc32(ns_crc32(0, session->config.arena, header->bookkeeping_bytes),
                              ns_starting_state(session), header->state_bytes);
    if (self->saved_bytes != 0) {
        taken->saved_inputs = ns_crc32(0, session->config.spare, self->saved_bytes);
    }
}

static ns_status check_digests(probe *self, const digests *before) {
    const ns_image_header *header = self->session->header;
    digests after;
    take_digests(self, &after);
    uint32_t slot = 0;
    for (int32_t id = 0; (uint32_t)id < header->tensors.count && slot < DIGEST_SLOTS; id++) {
        if (is_guarded(self, id)) {
            if (after.tensors[slot] != before->tensors[slot]) {
                report(self, NS_FINDING_DAMAGED_TENSOR, slot < DIGEST_SLOTS - 1 ? id : NS_NONE, 0,
                       0);
                self->strayed = self->damaged = true;
            }
            slot++;
        }
    }
    if (after.session != before->session) {
        report(self, NS_FINDING_DAMAGED_SESSION, NS_NONE, 0, 0);
        self->session->header = NULL;
        return NS_ERR_NOT_OPEN;
    }
    if (after.saved_inputs != before->saved_inputs) {
        report(self, NS_FINDING_PAST_ARENA, NS_NONE, 0, 0);
        self->strayed = true;
        for (uint32_t id = 0; id < header->tensors.count; id++) {
            ns_marks(self->session)[id] &= (uint8_t)~NS_MARK_SAVED;
        }
    }
    return NS_OK;
}

static void find_stack_top(volatile uintptr_t *top) {
    volatile uint32_t here = 0;
    *top = (uintptr_t)&here + sizeof here;
}

/* Painting and scanning are written out here, since a call would use the stack being painted. */
static ns_status call_on_painted_stack(probe *self, const ns_kernel *kernel) {
    void (*volatile never_inlined)(volatile uintptr_t *) = find_stack_top;
    volatile uintptr_t top;
    never_inlined(&top);
    const uintptr_t limit = ((uintptr_t)self->check->stack_limit + 3) & ~(uintptr_t)3;
    const uintptr_t end = top;
    for (uintptr_t word = limit; word < end; word += 4) {
        *(volatile uint32_t *)word = STACK_PAINT;
    }
    const ns_status status = kernel->run(&self->call);
    uintptr_t deepest = limit;
    while (deepest < end && *(volatile uint32_t *)deepest == STACK_PAINT) {
        deepest += 4;
    }
    self->check->stack_bytes = deepest < end ? (int32_t)(end - deepest) : 0;
    if (deepest == limit) {
        report(self, NS_FINDING_STACK_EXHAUSTED, NS_NONE, 0, (uint32_t)self->check->stack_bytes);
    }
    return status;
}

static ns_status call_kernel(probe *self) {
    ns_session *session = self->session;
    const ns_config *config = &session->config;
    const ns_kernel *kernel = ns_kernel_for(session, self->call.node);
    if (config->before_node && !config->before_node(config->context, self->call.node)) {
        /* The fill has destroyed tensors that are readable at this cursor. */
        ns_forget_inputs(session, true);
        ns_rewind(session);
        return ns_report(session, NS_CANCELLED, self->call.node, NS_NONE);
    }
    if (self->runs != 0 && (self->record->flags & NS_NODE_OWNS_STATE)) {
        ns_restore_own_state(session, self->record);
    }
    session->fault.message = NULL;
    session->running_node = self->call.node;
    const bool measures = self->runs++ == 0 && self->check->stack_limit;
    if ((measures ? call_on_painted_stack(self, kernel) : kernel->run(&self->call)) != NS_OK) {
        return ns_fail_node(session, session->fault.message);
    }
    session->running_node = NS_NONE;
    return NS_OK;
}

/* Runs the node once, reports stray writes, and digests its outputs and the state. */
static ns_status run(probe *self, fills with, uint32_t *results) {
    const ns_image_header *header = self->session->header;
    digests before;
    fill_memory(self, with);
    take_digests(self, &before);
    NS_TRY(call_kernel(self));
    if (!self->strayed) {
        check_fill(self, with.unused);
    }
    NS_TRY(check_digests(self, &before));

    *results = ns_crc32(0, ns_arena_at(self->session, header->state_offset), header->state_bytes);
    for (uint32_t i = 0; i < self->call.output_count; i++) {
        const ns_tensor output = ns_output(&self->call, i);
        *results = ns_crc32(*results, output.data, output.bytes);
    }
    return NS_OK;
}

static void show_outputs(const probe *self, uint8_t fill) {
    for (uint32_t i = 0; i < self->call.output_count && self->check->on_evidence; i++) {
        const ns_tensor output = ns_output(&self->call, i);
        self->check->on_evidence(self->check->context, &output, fill);
    }
}

/* The results under FILL_A were `expected`, and under FILL_B something else. */
static ns_status find_dependence(probe *self, uint32_t expected) {
    uint32_t scratch, unused, outputs, again;
    NS_TRY(run(self, (fills){FILL_A, FILL_B, FILL_A}, &scratch));
    NS_TRY(run(self, (fills){FILL_A, FILL_A, FILL_B}, &unused));
    NS_TRY(run(self, (fills){FILL_B, FILL_A, FILL_A}, &outputs));
    if (outputs != expected) {
        show_outputs(self, FILL_B);
    }
    NS_TRY(run(self, (fills){FILL_A, FILL_A, FILL_A}, &again));
    if (self->damaged) {
        return NS_OK;
    }
    if (again != expected || (scratch == expected && unused == expected && outputs == expected)) {
        report(self, NS_FINDING_UNREPEATABLE, NS_NONE, 0, 0);
        return NS_OK;
    }
    if (outputs != expected) {
        show_outputs(self, FILL_A);
        report(self, NS_FINDING_OLD_OUTPUT, NS_NONE, 0, 0);
    }
    if (scratch != expected) {
        report(self, NS_FINDING_OLD_SCRATCH, NS_NONE, 0, 0);
    }
    if (unused != expected) {
        report(self, NS_FINDING_OLD_ARENA, NS_NONE, 0, 0);
    }
    return NS_OK;
}

/* In the plan, the scratch and an output can overrun into each other unseen. So one run has its
 * scratch in the spare memory, if it fits there, and a last one puts the real results back. */
static ns_status check_scratch_alone(probe *self) {
    uint8_t *start;
    const size_t available = room(self, &start);
    const uint32_t padding =
        (uint32_t)(0u - (uintptr_t)start) & (self->session->header->arena_alignment - 1);
    const uint32_t bytes = self->call.scratch_bytes;
    if (available < padding || available - padding < bytes ||
        guard_within(available - padding - bytes) < NS_GUARD_BYTES) {
        return NS_OK;
    }
    void *planned = self->call.scratch;
    self->call.scratch = start + padding;
    memset(planned, FILL_A, bytes);
    memset(start + padding, FILL_A, (size_t)bytes + NS_GUARD_BYTES);
    NS_TRY(call_kernel(self));
    self->call.scratch = planned;
    check_gap(self, self->record->scratch, self->record->scratch + bytes, FILL_A);
    const uint32_t until = changed_until(start + padding + bytes, NS_GUARD_BYTES, FILL_A);
    if (until != 0) {
        report(self, NS_FINDING_PAST_SCRATCH, NS_NONE, 0, until);
    }
    return call_kernel(self);
}

static ns_status examine(probe *self) {
    uint32_t first, second;
    self->session->ran_nested = false;
    NS_TRY(run(self, (fills){FILL_A, FILL_A, FILL_A}, &first));
    /* State that other nodes have written cannot be put back for another run. */
    if (self->damaged || (self->record->flags & NS_NODE_SHARES_STATE)) {
        return NS_OK;
    }
    NS_TRY(run(self, (fills){FILL_B, FILL_B, FILL_B}, &second));
    if (!self->damaged && first != second) {
        NS_TRY(find_dependence(self, first));
    }
    /* Nested nodes have their tensors within the scratch, which therefore cannot move. */
    const bool can_move = self->call.scratch_bytes != 0 && !self->session->ran_nested;
    return can_move && !self->strayed ? check_scratch_alone(self) : NS_OK;
}

static uint32_t saved_bytes(const ns_session *session) {
    const ns_image_header *header = session->header;
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < header->inputs.count; i++) {
        const int32_t id = ns_ids_at(header, header->inputs.offset)[i];
        bytes += ns_spare_place(session, id) ? ns_tensor_at(header, id)->bytes : 0;
    }
    return bytes;
}

static ns_status check_node_memory(ns_session *session, int32_t node, ns_memory_check *check) {
    if (node < 0 || node > ns_last_node(session)) {
        return ns_report(session, NS_ERR_ARGUMENT, node, NS_NONE);
    }
    check->stack_bytes = check->stack_limit ? 0 : NS_NONE;
    NS_TRY(ns_advance(session, node - 1, NULL, NULL));
    probe self = {.session = session,
                  .record = ns_node_at(session->header, node),
                  .call = ns_call_for(session, node),
                  .check = check,
                  .saved_bytes = saved_bytes(session)};
    if (ns_kernel_for(session, node)) {
        NS_TRY(examine(&self));
    }
    ns_finish_node(session, node, self.runs ? self.runs : 1);
    session->complete |= node == ns_last_node(session);
    return NS_OK;
}

ns_status ns_check_memory(ns_session *session, int32_t node, ns_memory_check *check) {
    NS_RETURN_AS_OWNER(session, check_node_memory(session, node, check));
}

static void reply_finding(void *agent, const ns_finding *finding) {
    const uint32_t words[] = {(uint32_t)finding->kind, (uint32_t)finding->tensor, finding->offset,
                              finding->bytes};
    ns_agent_reply(agent, (ns_record_kind)NS_RECORD_FINDING, words, 4, NULL, 0);
}

static void reply_evidence(void *agent, const ns_tensor *output, uint8_t fill) {
    const uint32_t words[] = {(uint32_t)output->id, fill};
    ns_agent_reply(agent, (ns_record_kind)NS_RECORD_EVIDENCE, words, 2, output->data,
                   output->bytes);
}

static ns_status check_memory(ns_agent *agent, const ns_request *request) {
    ns_memory_check check = {reply_finding, reply_evidence, agent, NULL, NS_NONE};
    check.stack_limit = ns_stack_limit(agent, &check);
    NS_TRY(ns_check_memory(&agent->session, (int32_t)request->args[0], &check));
    if (check.stack_bytes != NS_NONE) {
        const uint32_t bytes = (uint32_t)check.stack_bytes;
        ns_agent_reply(agent, (ns_record_kind)NS_RECORD_STACK, &bytes, 1, NULL, 0);
    }
    return NS_OK;
}

extern const ns_command ns_command_check_memory;
const ns_command ns_command_check_memory = {NS_COMMAND_CHECK_MEMORY, 1, true, check_memory};
