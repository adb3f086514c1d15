/* A board that is a process: `firmware --listen PORT` on loopback, or `firmware --pty`.
 * It prints the target that reaches it. SIGHUP is its reset button. */
#define _GNU_SOURCE

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "nodestep/firmware.h"
#include "nodestep/link.h"

#ifndef NS_FRAME_BYTES
#define NS_FRAME_BYTES NS_LINK_DEFAULT_FRAME_BYTES
#endif

static uint8_t buffer[NS_LINK_BUFFER_BYTES(NS_FRAME_BYTES)];
static ns_link host_link;
static ns_cpu_fault fault;
static sigjmp_buf restart;
static int listener = -1, stream = -1;

static void require(bool succeeded, const char *what) {
    if (!succeeded) {
        perror(what);
        exit(2);
    }
}

static bool is_ready(int file, int timeout_ms) {
    return poll(&(struct pollfd){.fd = file, .events = POLLIN}, 1, timeout_ms) > 0;
}

static int stream_read(void *context) {
    static uint8_t received[4096];
    static ssize_t next, count;
    (void)context;
    if (stream < 0 && is_ready(listener, 0)) {
        stream = accept(listener, NULL, NULL);
        setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    if (next >= count && is_ready(stream, 0)) {
        next = count = 0;
        count = read(stream, received, sizeof received);
        if (count <= 0 && listener >= 0) {
            close(stream);
            stream = -1;
        }
    }
    return next < count ? received[next++] : -1;
}

/* As on a UART, what nobody listens to is lost. */
static void stream_write(void *context, const uint8_t *data, size_t bytes) {
    ssize_t sent;
    (void)context;
    while (bytes != 0 && (sent = write(stream, data, bytes)) > 0) {
        data += sent;
        bytes -= (size_t)sent;
    }
}

static void stream_wait(void *context) {
    (void)context;
    is_ready(stream < 0 ? listener : stream, -1);
}

static uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static void on_signal(int number, siginfo_t *info, void *state) {
    fault = (ns_cpu_fault){.cause = number == SIGSEGV  ? "segmentation fault"
                                    : number == SIGBUS ? "bus error"
                                    : number == SIGFPE ? "arithmetic fault"
                                                       : "illegal instruction",
                           .address = (uintptr_t)info->si_addr,
                           .has_address = number == SIGSEGV || number == SIGBUS};
#if defined(__linux__) && defined(__x86_64__)
    fault.pc = (uintptr_t)((ucontext_t *)state)->uc_mcontext.gregs[REG_RIP];
#elif defined(__linux__) && defined(__aarch64__)
    fault.pc = (uintptr_t)((ucontext_t *)state)->uc_mcontext.pc;
#else
    (void)state;
#endif
    siglongjmp(restart, number);
}

static void catch_signals(void) {
    static uint8_t stack[1 << 16];
    static const int caught[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGHUP};
    const struct sigaction action = {.sa_sigaction = on_signal,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < sizeof caught / sizeof *caught; i++) {
        sigaction(caught[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
}

static void listen_on(uint16_t port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    require(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &length) == 0,
            "cannot listen");
    printf("tcp://127.0.0.1:%d\n", ntohs(address.sin_port));
}

static void open_pty(void) {
    struct termios settings;
    stream = posix_openpt(O_RDWR | O_NOCTTY);
    require(stream >= 0 && grantpt(stream) == 0 && unlockpt(stream) == 0, "cannot make a pty");
    /* Kept open, so that the pty outlives each host. */
    const int far_end = open(ptsname(stream), O_RDWR | O_NOCTTY);
    require(tcgetattr(far_end, &settings) == 0, "cannot open the pty");
    cfmakeraw(&settings);
    tcsetattr(far_end, TCSANOW, &settings);
    printf("serial://%s\n", ptsname(stream));
}

static void boot(void) {
    static const ns_counter clock = {"monotonic", monotonic_ns, 1000000000u, 64, NS_COUNTER_TIME};
    ns_agent_config agent = ns_firmware_agent_config();
    agent.counters = &clock;
    agent.counter_count = 1;
    memset(agent.memory, 0xA5, agent.memory_bytes);
    ns_link_init(&host_link, &agent,
                 &(ns_link_config){.read = stream_read,
                                   .write = stream_write,
                                   .buffer = buffer,
                                   .frame_bytes = NS_FRAME_BYTES,
                                   .wait = stream_wait,
                                   .pack = ns_link_pack,
                                   .receive_bytes = 4096});
}

int main(int count, char **arguments) {
    char *rest = NULL;
    const long port = count == 3 ? strtol(arguments[2], &rest, 10) : -1;
    if (count == 2 && strcmp(arguments[1], "--pty") == 0) {
        open_pty();
    } else if (port >= 0 && port <= UINT16_MAX && !*rest && strcmp(arguments[1], "--listen") == 0) {
        listen_on((uint16_t)port);
    } else {
        fprintf(stderr, "usage: %s --listen PORT | --pty\n", arguments[0]);
        return 2;
    }
    switch (sigsetjmp(restart, 1)) {
    case 0:
        catch_signals();
        fflush(stdout);
        boot();
        break;
    case SIGHUP:
        boot();
        break;
    default:
        ns_link_report_fault(&host_link, &fault);
    }
    for (;;) {
        if (!ns_link_poll(&host_link)) {
            stream_wait(NULL);
        }
    }
}
