/* Defines the command of nodestep/commands_models.h. Only the generated source of a firmware with
 * several models includes this, after it has defined NS_MODEL_CONFIGS as their config functions. */
#ifndef NODESTEP_SELECT_MODEL_H
#define NODESTEP_SELECT_MODEL_H

#include "nodestep/agent.h"
#include "nodestep/commands_models.h"

#ifdef NS_MODEL_CONFIGS

static ns_status select_model(ns_agent *agent, const ns_request *request) {
    static ns_config (*const models[])(void) = {NS_MODEL_CONFIGS};
    if (request->args[0] >= sizeof models / sizeof *models) {
        return NS_ERR_ARGUMENT;
    }
    const ns_config model = models[request->args[0]]();
    ns_agent_release_arena(agent);
    agent->config.image = model.image;
    agent->config.image_bytes = model.image_bytes;
    agent->config.memory = model.arena;
    agent->config.memory_bytes = model.arena_bytes;
    agent->config.lock = model.lock;
    agent->config.kernels = model.kernels;
    agent->config.kernel_count = model.kernel_count;
    return NS_OK;
}

const ns_command ns_command_select_model = {NS_COMMAND_SELECT_MODEL, 1, false, select_model};

#endif

#endif
