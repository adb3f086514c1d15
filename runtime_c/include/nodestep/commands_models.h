/* The command of firmware that holds several models, written as in nodestep/commands.h. Its handler
 * is in nodestep/select_model.h, and other firmware pays nothing for it. */
#ifndef NODESTEP_COMMANDS_MODELS_H
#define NODESTEP_COMMANDS_MODELS_H

enum {
    /* (position in the fact "models=PREFIX:DIGEST ..."): closes the session, and gives the agent
     * that model's image, arena and kernels */
    NS_COMMAND_SELECT_MODEL = 96
};

#endif
