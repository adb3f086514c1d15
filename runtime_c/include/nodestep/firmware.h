/* What `nodestep-server export` and `firmware` generate for one firmware. */
#ifndef NODESTEP_FIRMWARE_H
#define NODESTEP_FIRMWARE_H

#include "nodestep/agent.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The linked model, if there is one, with the firmware's memory and kernels. It is ready for
 * ns_open, and using it links neither the agent nor the link. Of several models this is the first:
 * an export's nodestep/models.h has them all. */
ns_config ns_firmware_config(void);

/* The same for ns_link_init, with the optional commands and the facts of the build. The port adds
 * its counters and its stack. The two share one arena, and the lock that says whose it is. */
ns_agent_config ns_firmware_agent_config(void);

#ifdef __cplusplus
}
#endif

#endif
