/* Arm's MPS2 and MPS3 boards have the same UART and counters, at different addresses. */
#ifndef NODESTEP_PORTS_MPS_H
#define NODESTEP_PORTS_MPS_H

#include <stdint.h>

typedef struct {
    uintptr_t uart;
    uint32_t uart_receive_irq;
    uintptr_t fpga_io;
    uint32_t nanoseconds_per_tick; /* Of the FPGA's fast counter. */
} mps_devices;

extern const mps_devices mps;

#endif
