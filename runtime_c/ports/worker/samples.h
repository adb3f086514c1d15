#ifndef NODESTEP_WORKER_SAMPLES_H
#define NODESTEP_WORKER_SAMPLES_H

#include "nodestep/agent.h"

/* Firmware does without it: beside a link's traffic, a few more requests cost next to nothing. */
extern const ns_command ns_worker_run_samples;

#endif
