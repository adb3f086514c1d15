/* The board's end of the link, driven byte by byte. */
#include "../../runtime_c/link/frame.c"
#include "../../runtime_c/link/link.c"
#include "../../runtime_c/link/pack.c"
#include "check.h"

enum { BOOT_ID = 1000, FRAME_BYTES = 64, COUNT_RUNS = 200, ROOM = 1024 };

static size_t from_hex(uint8_t *bytes, const char *hex) {
    size_t count = 0;
    for (unsigned byte; sscanf(hex + 2 * count, "%2x", &byte) == 1; count++) {
        bytes[count] = (uint8_t)byte;
    }
    return count;
}

static void check_frame(const char *content_hex, const char *wire_hex) {
    uint8_t content[ROOM], wire[ROOM], frame[ROOM];
    const uint32_t content_bytes = from_hex(content, content_hex);
    const uint32_t wire_bytes = from_hex(wire, wire_hex), headroom = ns_frame_headroom(512);
    memcpy(frame + headroom, content, content_bytes);
    CHECK_EQ(ns_frame_encode(frame, headroom, content_bytes), wire_bytes);
    CHECK(memcmp(frame, wire, wire_bytes) == 0);
    CHECK_EQ(ns_frame_decode(wire + 1, wire_bytes - 2), content_bytes);
    CHECK(memcmp(wire + 1, content, content_bytes) == 0);
}

static void check_damaged(const char *hex) {
    uint8_t bytes[ROOM];
    CHECK_EQ(ns_frame_decode(bytes, from_hex(bytes, hex)), 0);
}

static void check_packed(const char *plain_hex, const char *packed_hex) {
    uint8_t plain[ROOM], packed[ROOM], out[ROOM];
    uint32_t bytes = from_hex(plain, plain_hex);
    const size_t packed_bytes = from_hex(packed, packed_hex);
    CHECK_EQ(ns_link_pack(out, sizeof out, plain, &bytes), packed_bytes);
    CHECK_EQ(bytes, strlen(plain_hex) / 2);
    CHECK(memcmp(out, packed, packed_bytes) == 0);
}

static void test_vectors(void) {
#define FRAME(content, wire) check_frame(content, wire);
#define DAMAGED(bytes) check_damaged(bytes);
#define PACKED(plain, packed) check_packed(plain, packed);
#include "link_vectors.inc"
}

/* Bytes without a zero grow the most. The sanitizer watches the buffer's end. */
static void test_the_fullest_frame_fits_its_size(void) {
    for (uint32_t size = NS_LINK_MIN_FRAME_BYTES; size < 1100; size++) {
        uint8_t *frame = malloc(size);
        memset(frame, 0x55, size);
        const uint32_t bytes =
            ns_frame_encode(frame, ns_frame_headroom(size), ns_frame_capacity(size));
        CHECK_EQ(ns_frame_decode(frame + 1, bytes - 2), ns_frame_capacity(size));
        free(frame);
    }
}

static ns_link board;
static uint8_t to_board[ROOM], last_frame[FRAME_BYTES], large[300];
static uint32_t to_board_bytes, to_board_next, runs, frames_sent;
static uint64_t now;

static int board_read(void *context) {
    (void)context;
    return to_board_next < to_board_bytes ? to_board[to_board_next++] : -1;
}

static void board_write(void *context, const uint8_t *data, size_t bytes) {
    (void)context;
    CHECK(bytes <= FRAME_BYTES);
    frames_sent++;
    memcpy(last_frame, data + 1, bytes - 2);
    CHECK(ns_frame_decode(last_frame, bytes - 2) != 0);
}

static uint64_t read_clock(void) {
    return now += 1000;
}

static ns_status count_runs(ns_agent *agent, const ns_request *request) {
    runs++;
    ns_agent_reply(agent, NS_RECORD_DATA, NULL, 0, large, request->payload[0] ? sizeof large : 0);
    return NS_OK;
}

static void queue(ns_frame_kind kind, uint32_t number, const char *bytes, uint32_t count) {
    uint8_t *frame = to_board + to_board_bytes;
    frame[2] = kind;
    memcpy(frame + 3, &number, 4);
    memcpy(frame + 7, bytes, count);
    to_board_bytes += ns_frame_encode(frame, 2, 5 + count);
}

/* Returns the kind of the board's last frame, or 0 if it said nothing. */
static int say(ns_frame_kind kind, uint32_t number, const char *bytes, uint32_t count) {
    to_board_bytes = to_board_next = last_frame[0] = 0;
    queue(kind, number, bytes, count);
    ns_link_poll(&board);
    return last_frame[0];
}

static void connect_anew(void *context) {
    (void)context;
    queue(NS_FRAME_CONNECT, 2 * BOOT_ID, "\0", 1);
}

static void boot(void (*wait)(void *context), uint32_t patience_ms) {
    static uint8_t buffer[NS_LINK_BUFFER_BYTES(FRAME_BYTES)];
    static const ns_counter clock = {"clock", read_clock, 1000000, 16, NS_COUNTER_TIME};
    static const ns_command command = {COUNT_RUNS, 0, false, count_runs};
    static const ns_command *const commands[] = {&command};
    runs = 0;
    ns_link_init(&board,
                 &(ns_agent_config){.extra_commands = commands,
                                    .extra_command_count = 1,
                                    .counters = &clock,
                                    .counter_count = 1},
                 &(ns_link_config){.read = board_read,
                                   .write = board_write,
                                   .buffer = buffer,
                                   .frame_bytes = FRAME_BYTES,
                                   .wait = wait,
                                   .patience_ms = patience_ms});
}

#define SHORT_REPLY "\xC8\0", 2
#define LONG_REPLY "\xC8\1", 2
#define PROBE "\0\0\0\0\0\0\0\0\0", 9

static void test_no_request_runs_twice(void) {
    boot(NULL, 0);
    CHECK(!ns_link_poll(&board));
    CHECK_EQ(say(NS_FRAME_REQUEST, 1, SHORT_REPLY), NS_FRAME_STRANGER);
    CHECK_EQ(say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1), NS_FRAME_WELCOME);
    CHECK_EQ(say(NS_FRAME_ACK, BOOT_ID + 1, PROBE), NS_FRAME_MISSED);
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY), NS_FRAME_DATA);
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY), 0);
    CHECK_EQ(say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1), NS_FRAME_WELCOME);
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY), 0);
    CHECK_EQ(say(NS_FRAME_ACK, BOOT_ID + 1, PROBE), NS_FRAME_DATA);
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 2, SHORT_REPLY), NS_FRAME_DATA);
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY), NS_FRAME_STRANGER);
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 4, SHORT_REPLY), NS_FRAME_STRANGER);
    CHECK_EQ(runs, 2);
}

static void test_a_reply_stops_waiting_for_a_host_that_has_gone(void) {
    boot(NULL, 500);
    say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
    now = 0;
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 1, LONG_REPLY), NS_FRAME_DATA);
    CHECK(now > 500000 && now < 510000);
    CHECK_EQ(say(NS_FRAME_ACK, BOOT_ID + 1, PROBE), NS_FRAME_STRANGER);
}

static void test_a_new_host_ends_a_reply(void) {
    boot(connect_anew, 0);
    say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 1, LONG_REPLY), NS_FRAME_WELCOME);
    CHECK_EQ(say(NS_FRAME_REQUEST, 2 * BOOT_ID + 1, SHORT_REPLY), NS_FRAME_DATA);
}

static void test_a_fault_is_repeated_until_a_host_connects(void) {
    boot(NULL, 0);
    say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
    ns_link_report_fault(&board,
                         &(ns_cpu_fault){.cause = "a cause that is too long for the frame"});
    CHECK_EQ(say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY), NS_FRAME_FAULT);
    CHECK(ns_link_has_fault(&board));
    CHECK_EQ(say(NS_FRAME_CONNECT, 2 * BOOT_ID, "\0", 1), NS_FRAME_WELCOME);
    CHECK(!ns_link_has_fault(&board));
    CHECK_EQ(runs, 0);
}

static void test_the_arena_goes_back_when_its_host_leaves_or_falls_silent(void) {
    static const char alive[] = "\xFF\xFF\xFF\xFF\0\0\0\0\0";
    ns_arena_lock lock = {0};
    boot(NULL, 50);
    board.agent.config.lock = &lock;
    say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
    say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY);
    CHECK_OK(ns_agent_take_arena(&board.agent));
    for (int i = 0; i < 1000; i++) {
        CHECK_EQ(say(NS_FRAME_ACK, BOOT_ID + 1, alive, 9), 0);
    }
    CHECK(lock.debugging);
    for (int i = 0; i < 1000; i++) {
        ns_link_poll(&board);
    }
    CHECK(!lock.debugging);

    say(NS_FRAME_REQUEST, BOOT_ID + 2, SHORT_REPLY);
    CHECK_OK(ns_agent_take_arena(&board.agent));
    say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
    CHECK(lock.debugging);
    say(NS_FRAME_CONNECT, 2 * BOOT_ID, "\0", 1);
    CHECK(!lock.debugging);
}

static void test_only_a_board_with_a_receive_buffer_takes_requests_ahead(void) {
    for (uint16_t receive_bytes = 0; receive_bytes <= 128; receive_bytes += 128) {
        boot(NULL, 0);
        board.config.receive_bytes = receive_bytes;
        say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
        CHECK_EQ(last_frame[NS_FRAME_HEADER_BYTES + 4], receive_bytes);
        queue(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY);
        queue(NS_FRAME_REQUEST, BOOT_ID + 2, SHORT_REPLY);
        while (ns_link_poll(&board)) {
        }
        CHECK_EQ(runs, receive_bytes ? 2 : 1);
    }
}

static void test_frames_are_as_short_as_the_host_asks_until_another_connects(void) {
    boot(NULL, 0);
    say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
    say(NS_FRAME_ACK, BOOT_ID, "\xFF\xFF\xFF\xFF\0\0\0\0\0\x08\0", 11);
    frames_sent = 0;
    say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY);
    CHECK_EQ(frames_sent, 3); /* The reply has 22 bytes. */
    say(NS_FRAME_CONNECT, 2 * BOOT_ID, "\0", 1);
    frames_sent = 0;
    say(NS_FRAME_REQUEST, 2 * BOOT_ID + 1, SHORT_REPLY);
    CHECK_EQ(frames_sent, 1);
}

static void test_an_ack_lists_gaps_and_none_reaches_past_the_reply(void) {
    static const char gaps[] = "\1\0\0\0\2\0\0\0\0\0\0"
                               "\3\0\4\0"
                               "\xFF\xFF\xFF\xFF";
    boot(NULL, 0);
    say(NS_FRAME_CONNECT, BOOT_ID, "\0", 1);
    say(NS_FRAME_REQUEST, BOOT_ID + 1, SHORT_REPLY);
    frames_sent = 0;
    say(NS_FRAME_ACK, BOOT_ID + 1, gaps, 15);
    CHECK_EQ(frames_sent, 2);
    CHECK_EQ(word_at(last_frame + NS_FRAME_HEADER_BYTES + 1), 1 + 2 + 3);
    say(NS_FRAME_ACK, BOOT_ID + 1, gaps, 19);
    CHECK_EQ(word_at(last_frame + NS_FRAME_HEADER_BYTES + 1), 22);
}

int main(void) {
    test_vectors();
    test_the_fullest_frame_fits_its_size();
    test_no_request_runs_twice();
    test_a_reply_stops_waiting_for_a_host_that_has_gone();
    test_a_new_host_ends_a_reply();
    test_an_ack_lists_gaps_and_none_reaches_past_the_reply();
    test_only_a_board_with_a_receive_buffer_takes_requests_ahead();
    test_frames_are_as_short_as_the_host_asks_until_another_connects();
    test_a_fault_is_repeated_until_a_host_connects();
    test_the_arena_goes_back_when_its_host_leaves_or_falls_silent();
    return 0;
}
