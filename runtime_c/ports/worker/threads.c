/* ns_parallel, on a pool of threads that lasts as long as the process. */
#define _DEFAULT_SOURCE

#include "threads.h"

#include "nodestep/kernel.h"

/* Waking a thread takes longer than many nodes do, so it polls this many times before it sleeps. */
enum { LOOKS_BEFORE_SLEEP = 400, STACK_BYTES = 8 << 20 };

#ifdef _WIN32
#include <errno.h>
#include <windows.h>

/* Windows has the same locks under other names. */
typedef SRWLOCK pthread_mutex_t;
typedef CONDITION_VARIABLE pthread_cond_t;
#define PTHREAD_MUTEX_INITIALIZER SRWLOCK_INIT
#define PTHREAD_COND_INITIALIZER CONDITION_VARIABLE_INIT
#define pthread_mutex_lock AcquireSRWLockExclusive
#define pthread_mutex_unlock ReleaseSRWLockExclusive
#define pthread_cond_broadcast WakeAllConditionVariable
#define pthread_cond_wait(changed, lock) SleepConditionVariableSRW(changed, lock, INFINITE, 0)
#define sched_yield SwitchToThread
#else
#include <pthread.h>
#include <sched.h>
#endif

/* A number that only grows, and that threads can wait for. */
typedef struct {
    uint32_t value;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} tally;

static struct {
    uint32_t count;
    bool busy;
    void (*task)(void *context, uint32_t index, uint32_t count);
    void *context;
    tally started;  /* Calls of ns_parallel. */
    tally finished; /* Tasks, other than the caller's own. */
} pool = {.count = 1,
          .started = {0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER},
          .finished = {0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}};

static uint32_t value_of(const tally *self) {
    return __atomic_load_n(&self->value, __ATOMIC_ACQUIRE);
}

static void add_one(tally *self) {
    pthread_mutex_lock(&self->lock);
    __atomic_add_fetch(&self->value, 1, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->changed);
}

static void wait_for(tally *self, uint32_t value) {
    for (uint32_t look = 0; look < LOOKS_BEFORE_SLEEP; look++) {
        if (value_of(self) == value) {
            return;
        }
        sched_yield();
    }
    pthread_mutex_lock(&self->lock);
    while (value_of(self) != value) {
        pthread_cond_wait(&self->changed, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
}

static void *help(void *index) {
    for (uint32_t round = 1;; round++) {
        wait_for(&pool.started, round);
        pool.task(pool.context, (uint32_t)(uintptr_t)index, pool.count);
        add_one(&pool.finished);
    }
    return NULL;
}

#ifdef _WIN32
static DWORD WINAPI help_on_windows(void *index) {
    return help(index) != NULL;
}

static int start_helper(void *index) {
    const DWORD flags = STACK_SIZE_PARAM_IS_A_RESERVATION;
    return CreateThread(NULL, STACK_BYTES, help_on_windows, index, flags, NULL) ? 0 : EAGAIN;
}
#else
static int start_helper(void *index) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setstacksize(&attributes, STACK_BYTES);
    error = error ? error : pthread_create(&thread, &attributes, help, index);
    pthread_attr_destroy(&attributes);
    return error;
}
#endif

int ns_worker_start_threads(uint32_t count) {
    int error = 0;
    while (pool.count < count && error == 0) {
        error = start_helper((void *)(uintptr_t)pool.count++);
    }
    return error;
}

uint32_t ns_thread_count(const ns_call *call) {
    (void)call;
    return pool.count;
}

void ns_parallel(const ns_call *call, void (*task)(void *context, uint32_t index, uint32_t count),
                 void *context) {
    (void)call;
    if (pool.count == 1 || pool.busy) {
        task(context, 0, 1);
        return;
    }
    const uint32_t all_finished = value_of(&pool.finished) + pool.count - 1;
    pool.busy = true;
    pool.task = task;
    pool.context = context;
    add_one(&pool.started);
    task(context, 0, pool.count);
    wait_for(&pool.finished, all_finished);
    pool.busy = false;
}
