/* Between your firmware and nodestep_port.c. Copy both files, and change them as you like. */
#ifndef NODESTEP_PORT_H
#define NODESTEP_PORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* You write these. */
int board_read(void); /* The next byte received, or -1 at once. */
void board_write(const uint8_t *data, size_t bytes);
uint32_t board_ticks(void); /* Counts up, and wraps at 32 bits. */

/* You call these: one once, the other from your main loop or a task. The stack is the one on
 * which nodestep_poll runs (under an RTOS, the task's), to measure its use; it may be NULL. */
void nodestep_start(uint32_t ticks_per_second, void *stack, size_t stack_bytes);
void nodestep_poll(void);

/* Your application may run the model too, with ns_firmware_config(). While a debug session holds
 * the arena, its calls do nothing and return NS_ERR_ARENA_BUSY, so check each status:
 *
 *     if (ns_set_input(&session, 0, samples, sizeof samples) == NS_OK &&
 *         ns_run(&session, NULL, NULL) == NS_OK && ns_get_output(&session, 0, &scores) == NS_OK) {
 *         act_on(scores.data);
 *     }
 *     nodestep_poll();
 *
 * They work again once the session ends, or its host has been silent for `patience_ms`. Finish
 * with a tensor's `data` before nodestep_poll next runs. */

#ifdef __cplusplus
}
#endif

#endif
