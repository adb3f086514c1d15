/* Gives the arena one owner at a time: the application, or a debugger's agent.
 *
 * Each side raises its own flag before it looks at the other's, so on one core either may
 * interrupt the other. */
#include "agent_internal.h"

/* Keeps the compiler from moving a use of the arena past a change of the lock. */
#define FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)

/* The debugger has left the arena with its own inputs, marks and state. */
static ns_status take_back(ns_session *session) {
    NS_TRY(ns_start_over(session));
    return session->header->state_bytes != 0 ? NS_ERR_STATE_LOST : NS_OK;
}

ns_status ns_enter(ns_session *session) {
    ns_arena_lock *lock = session->config.lock;
    if (!lock || lock->calls++ != 0) {
        return NS_OK;
    }
    FENCE();
    ns_status status = NS_OK;
    if (lock->debugging) {
        status = NS_ERR_ARENA_BUSY;
    } else if (session->takeovers != lock->takeovers) {
        session->takeovers = lock->takeovers;
        status = session->header ? take_back(session) : NS_OK;
    }
    return status == NS_OK ? NS_OK
                           : ns_leave(session, ns_report(session, status, NS_NONE, NS_NONE));
}

ns_status ns_leave(ns_session *session, ns_status status) {
    FENCE();
    if (session->config.lock) {
        session->config.lock->calls--;
    }
    return status;
}

ns_status ns_agent_take_arena(ns_agent *agent) {
    ns_arena_lock *lock = agent->config.lock;
    if (lock) {
        /* This stays set after a refusal, so that the call under way is the application's last. */
        lock->debugging = true;
        if (lock->calls != 0) {
            return NS_ERR_ARENA_BUSY;
        }
        lock->takeovers++;
        FENCE();
    }
    return NS_OK;
}

void ns_agent_release_arena(ns_agent *agent) {
    if (agent->config.lock) {
        agent->session.header = NULL;
        FENCE();
        agent->config.lock->debugging = false;
    }
}
