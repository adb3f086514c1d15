/* Checks of int8 layers whose weights the host has packed. Each set pads the output channels to a
 * multiple of `group`, and each channel's weights to a multiple of `step`. */
#ifndef NODESTEP_MICRO_PACKED_H
#define NODESTEP_MICRO_PACKED_H

#include "nodestep/kernel.h"
#include "params/window.h"

static inline uint64_t ns_padded(uint64_t size, uint32_t power_of_two) {
    return (size + power_of_two - 1) & ~(uint64_t)(power_of_two - 1);
}

/* Packed weights have lost the exact sizes, so those of a dense layer come from its output. */
static inline uint32_t ns_units_of(const ns_tensor *output) {
    return (uint32_t)output->shape[output->rank - 1];
}

static inline uint64_t ns_tap_count(const ns_window *window) {
    return (uint64_t)window->height.size * (uint64_t)window->width.size;
}

/* The scratch must hold `patches` padded patches of bytes. */
bool ns_packed_conv_is_valid(const ns_call *call, uint32_t group, uint32_t step, uint32_t patches);

bool ns_packed_dense_is_valid(const ns_call *call, uint32_t group, uint32_t step);

/* The channels must be a multiple of `group`, and the scratch must hold what taps.h describes. */
bool ns_packed_depthwise_is_valid(const ns_call *call, uint32_t group, uint32_t step,
                                  uint32_t weight_bytes);

#endif
