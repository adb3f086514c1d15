/* The board's end of docs/internals/link.md. It has no retry timers: the host asks for whatever it
 * lacks. */
#include "nodestep/link.h"

#include <string.h>

#include "frame.h"

enum { DATA_HEADER_BYTES = 5, FAULT_HEADER_BYTES = 29 };
enum { ACK_BYTES = 9, SIZED_ACK_BYTES = 11, GAP_BYTES = 4 };

static uint8_t *outgoing(const ns_link *link) {
    return link->config.buffer + link->config.frame_bytes;
}

static uint8_t *held(const ns_link *link) {
    return outgoing(link) + link->config.frame_bytes;
}

static uint8_t *body(const ns_link *link) {
    return outgoing(link) + ns_frame_headroom(link->config.frame_bytes) + NS_FRAME_HEADER_BYTES;
}

static uint32_t body_capacity(const ns_link *link) {
    return ns_frame_capacity(link->config.frame_bytes) - NS_FRAME_HEADER_BYTES;
}

static uint32_t reply_end(const ns_link *link) {
    return link->acknowledged + link->held_bytes + link->lent_bytes;
}

static uint32_t smaller(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static uint32_t word_at(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Sends what has been put at body(). */
static void send_frame(ns_link *link, ns_frame_kind kind, uint32_t number, uint32_t body_bytes) {
    const uint32_t headroom = ns_frame_headroom(link->config.frame_bytes);
    uint8_t *frame = outgoing(link);
    frame[headroom] = (uint8_t)kind;
    memcpy(frame + headroom + 1, &number, sizeof number);
    link->config.write(link->config.context, frame,
                       ns_frame_encode(frame, headroom, NS_FRAME_HEADER_BYTES + body_bytes));
}

/* Sends this range of the reply, straight from where it lies. An empty range takes one frame. */
static void send_reply(ns_link *link, uint32_t from, uint32_t to) {
    const uint32_t most = body_capacity(link) - DATA_HEADER_BYTES;
    const uint32_t capacity = link->piece_bytes != 0 ? smaller(link->piece_bytes, most) : most;
    do {
        const uint32_t at = from - link->acknowledged;
        const bool is_lent = link->lent_bytes != 0 && at >= link->held_bytes;
        const uint8_t *data = is_lent ? link->lent + (at - link->held_bytes) : held(link) + at;
        uint32_t bytes = is_lent ? to - from : smaller(to - from, link->held_bytes - at);

        uint8_t *out = body(link) + DATA_HEADER_BYTES;
        const uint32_t packed = link->packing ? link->config.pack(out, capacity, data, &bytes) : 0;
        if (!packed) {
            bytes = smaller(bytes, capacity);
            memcpy(out, data, bytes);
        }
        memcpy(body(link) + 1, &from, sizeof from);
        from += bytes;
        body(link)[0] = from == to ? link->turn : (uint8_t)NS_TURN_KEPT;
        send_frame(link, packed ? NS_FRAME_PACKED : NS_FRAME_DATA, link->exchange,
                   DATA_HEADER_BYTES + (packed ? packed : bytes));
    } while (from != to);
}

static void send_welcome(ns_link *link) {
    const uint16_t words[] = {NS_LINK_VERSION, link->config.frame_bytes,
                              link->config.receive_bytes};
    memcpy(body(link), words, sizeof words);
    send_frame(link, NS_FRAME_WELCOME, link->boot_id, sizeof words);
}

static void send_fault(ns_link *link) {
    const ns_cpu_fault *fault = &link->fault;
    const uint64_t addresses[] = {fault->pc, fault->return_address, fault->address};
    const uint32_t cause_bytes =
        smaller((uint32_t)strlen(fault->cause), body_capacity(link) - FAULT_HEADER_BYTES);
    uint8_t *out = body(link);
    memcpy(out, &link->fault_node, sizeof link->fault_node);
    memcpy(out + sizeof link->fault_node, addresses, sizeof addresses);
    out[FAULT_HEADER_BYTES - 1] = fault->has_address;
    memcpy(out + FAULT_HEADER_BYTES, fault->cause, cause_bytes);
    send_frame(link, NS_FRAME_FAULT, link->boot_id, FAULT_HEADER_BYTES + cause_bytes);
}

static void forget_reply(ns_link *link) {
    link->acknowledged = link->sent = link->held_bytes = link->lent_bytes = 0;
}

static void orphan_reply(ns_link *link) {
    link->orphaned = true;
    link->turn = NS_TURN_KEPT;
}

/* Adds the time since the last call to the host's silence. */
static bool is_out_of_patience(ns_link *link) {
    const ns_counter *clock = link->agent.config.counters;
    if (link->config.patience_ms == 0 || link->agent.config.counter_count == 0 || clock->hz == 0) {
        return false;
    }
    const uint64_t now = clock->read();
    link->silent_ticks += (now - link->clock_reading) & (UINT64_MAX >> (64 - clock->bits));
    link->clock_reading = now;
    return link->silent_ticks * 1000 > clock->hz * link->config.patience_ms;
}

static void restart_patience(ns_link *link) {
    (void)is_out_of_patience(link);
    link->silent_ticks = 0;
}

static void on_connect(ns_link *link, uint32_t boot_id, uint8_t flags) {
    if (boot_id != link->boot_id) {
        link->boot_id = link->exchange = boot_id;
        link->packing = link->config.pack && (flags & NS_CONNECT_PACKING);
        link->piece_bytes = 0;
        link->fault.cause = NULL;
        link->host_left = true;
        forget_reply(link);
        if (link->turn != NS_TURN_DONE) {
            orphan_reply(link);
        }
    }
    if (link->turn == NS_TURN_DONE) {
        send_welcome(link);
    }
}

static void on_ack(ns_link *link, const uint8_t *ack, uint32_t bytes) {
    const uint32_t received = word_at(ack), end = reply_end(link);
    restart_patience(link);
    link->cancelled |= ack[8] != 0;
    if (bytes >= SIZED_ACK_BYTES) {
        memcpy(&link->piece_bytes, ack + ACK_BYTES, sizeof link->piece_bytes);
    }
    if (link->turn == NS_TURN_KEPT || received < link->acknowledged || received > end) {
        return;
    }
    if (link->turn == NS_TURN_WAITING && received == end) {
        link->turn = NS_TURN_KEPT;
        return;
    }
    uint32_t from = received, wanted = word_at(ack + 4);
    for (uint32_t at = SIZED_ACK_BYTES;; at += GAP_BYTES) {
        from = wanted == 0 ? end : from;
        const uint32_t to = from + smaller(wanted, end - from);
        send_reply(link, from, to);
        if (at + GAP_BYTES > bytes) {
            return;
        }
        const uint32_t gap = word_at(ack + at);
        from = to + smaller(gap & UINT16_MAX, end - to);
        wanted = gap >> 16;
    }
}

/* Asks at once for what the host would otherwise repeat only after a time-out. */
static void on_damage(ns_link *link) {
    if (link->turn == NS_TURN_DONE && link->boot_id != 0) {
        send_frame(link, NS_FRAME_MISSED, link->exchange + 1, 0);
    }
}

/* Returns whether the frame is the next request. */
static bool on_frame(ns_link *link, const uint8_t *frame, uint32_t bytes) {
    const uint8_t kind = frame[0];
    const uint32_t number = word_at(frame + 1);
    const uint32_t body_bytes = bytes - NS_FRAME_HEADER_BYTES;

    if (kind == NS_FRAME_CONNECT && body_bytes != 0) {
        on_connect(link, number, frame[NS_FRAME_HEADER_BYTES]);
    } else if (kind != NS_FRAME_REQUEST && kind != NS_FRAME_ACK) {
        return false; /* One of our own frames, echoed back. */
    } else if (link->fault.cause) {
        send_fault(link);
    } else if (link->boot_id == 0 || number - link->exchange > 1) {
        send_frame(link, NS_FRAME_STRANGER, link->boot_id, 0);
    } else if (number == link->exchange) {
        if (kind == NS_FRAME_ACK && body_bytes >= ACK_BYTES) {
            on_ack(link, frame + NS_FRAME_HEADER_BYTES, body_bytes);
        }
    } else if (kind == NS_FRAME_ACK) {
        on_damage(link);
    } else {
        return link->turn == NS_TURN_DONE;
    }
    return false;
}

/* Deals with what has arrived, until the turn changes. Returns the length of a frame that holds
 * the next request, or 0. */
static uint32_t receive(ns_link *link) {
    const uint8_t turn = link->turn;
    uint8_t *frame = turn == NS_TURN_DONE ? link->config.buffer : link->control;
    const uint32_t capacity =
        turn == NS_TURN_DONE ? link->config.frame_bytes : sizeof link->control;
    int byte;
    while (link->turn == turn && (byte = link->config.read(link->config.context)) >= 0) {
        if (byte != 0) {
            link->skipping |= link->incoming_bytes == capacity;
            if (!link->skipping) {
                frame[link->incoming_bytes++] = (uint8_t)byte;
            }
            continue;
        }
        const uint32_t encoded = link->skipping ? 0 : link->incoming_bytes;
        const uint32_t bytes = ns_frame_decode(frame, encoded);
        link->incoming_bytes = 0;
        link->skipping = false;
        if (bytes != 0 && on_frame(link, frame, bytes)) {
            return bytes;
        }
        if (bytes == 0 && encoded != 0) {
            on_damage(link);
        }
    }
    return 0;
}

/* Bytes that the host sent out of turn are stale, and an unread UART may have dropped some.
 * But a receive buffer may hold the next requests when a reply ends. */
static void pass_turn(ns_link *link, ns_link_turn turn) {
    if (turn != NS_TURN_DONE || link->config.receive_bytes == 0) {
        receive(link);
    }
    link->skipping |= link->incoming_bytes != 0;
    if (!link->orphaned) {
        link->turn = (uint8_t)turn;
        send_reply(link, link->sent, reply_end(link));
        link->sent = reply_end(link);
    }
}

static void await_acknowledgement(ns_link *link) {
    restart_patience(link);
    for (receive(link); link->turn == NS_TURN_WAITING; receive(link)) {
        if (link->config.wait) {
            link->config.wait(link->config.context);
        }
        if (is_out_of_patience(link)) {
            link->boot_id = 0;
            link->host_left = true;
            orphan_reply(link);
            return;
        }
    }
}

/* Short pieces gather in the buffer. A long one is sent from where it lies, so it has to be
 * acknowledged before its owner may change it. */
static void write_reply(void *context, const void *data, size_t bytes) {
    ns_link *link = context;
    if (link->orphaned) {
        return;
    }
    if (bytes <= link->config.frame_bytes / 2u - link->held_bytes) {
        memcpy(held(link) + link->held_bytes, data, bytes);
        link->held_bytes += (uint32_t)bytes;
        return;
    }
    link->lent = data;
    link->lent_bytes = (uint32_t)bytes;
    pass_turn(link, NS_TURN_WAITING);
    await_acknowledgement(link);
    link->acknowledged = link->sent;
    link->held_bytes = link->lent_bytes = 0;
}

/* The host learns here which node to blame if it hears no more. */
static bool before_node(void *context, int32_t node) {
    ns_link *link = context;
    receive(link);
    if (link->cancelled || link->orphaned ||
        (link->before_node && !link->before_node(link->before_node_context, node))) {
        return false;
    }
    if (link->sent != reply_end(link)) {
        send_reply(link, link->sent, reply_end(link));
        link->sent = reply_end(link);
    }
    memcpy(body(link), &node, sizeof node);
    send_frame(link, NS_FRAME_NODE, link->exchange, sizeof node);
    return true;
}

void ns_link_init(ns_link *link, const ns_agent_config *agent, const ns_link_config *config) {
    *link = (ns_link){.config = *config,
                      .before_node = agent->before_node,
                      .before_node_context = agent->context,
                      .turn = NS_TURN_DONE};
    ns_agent_config linked = *agent;
    linked.write = write_reply;
    linked.before_node = before_node;
    linked.context = link;
    ns_agent_init(&link->agent, &linked);
    send_frame(link, NS_FRAME_STRANGER, 0, 0);
}

bool ns_link_poll(ns_link *link) {
    const uint32_t bytes = receive(link);
    if (link->host_left || (bytes == 0 && is_out_of_patience(link))) {
        link->host_left = false;
        ns_agent_release_arena(&link->agent);
    }
    if (bytes == 0) {
        return false;
    }
    link->exchange++;
    link->turn = NS_TURN_KEPT;
    link->cancelled = link->orphaned = false;
    forget_reply(link);
    ns_agent_handle(&link->agent, link->config.buffer + NS_FRAME_HEADER_BYTES,
                    bytes - NS_FRAME_HEADER_BYTES);
    pass_turn(link, NS_TURN_DONE);
    restart_patience(link);
    if (link->orphaned) {
        link->turn = NS_TURN_DONE;
        forget_reply(link);
        if (link->boot_id != 0) {
            send_welcome(link);
        }
    }
    return true;
}

void ns_link_report_fault(ns_link *link, const ns_cpu_fault *fault) {
    link->fault = *fault;
    link->fault.cause = fault->cause ? fault->cause : "fault";
    link->fault_node = link->agent.session.running_node;
    /* After a fault, neither the session nor its memory can be trusted. The host opens it again. */
    link->agent.session = (ns_session){.cursor = NS_NONE, .running_node = NS_NONE};
    if (link->agent.config.lock) {
        link->agent.config.lock->calls =
            0; /* An interrupted call of the application never resumes either. */
    }
    link->turn = NS_TURN_DONE;
    link->incoming_bytes = 0;
    send_fault(link);
}

bool ns_link_has_fault(const ns_link *link) {
    return link->fault.cause != NULL;
}
