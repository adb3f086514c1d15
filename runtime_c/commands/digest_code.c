/* Lets the host check that an ELF file holds the very code that the board runs.
 *
 * The digest of one byte gives that byte away, so whoever holds the link can read any memory with
 * this. Firmware has it only if NS_ALLOW_CODE_DIGEST is defined. */
#include "nodestep/agent.h"
#include "nodestep/commands_doctor.h"

extern const ns_command ns_command_digest_code;

/* The host takes the addresses from the ELF file. It must first give this command's own address
 * correctly, so that we never read from another firmware's addresses or from random ones. */
static ns_status digest_code(ns_agent *agent, const ns_request *request) {
    if (request->args[0] != (uintptr_t)&ns_command_digest_code) {
        return NS_ERR_ARGUMENT;
    }
    const void *code = (const void *)(uintptr_t)request->args[1];
    const uint32_t words[] = {(uint32_t)NS_NONE, ns_crc32(0, code, request->args[2])};
    ns_agent_reply(agent, NS_RECORD_DIGEST, words, 2, NULL, 0);
    return NS_OK;
}

const ns_command ns_command_digest_code = {NS_COMMAND_DIGEST_CODE, 3, false, digest_code};
