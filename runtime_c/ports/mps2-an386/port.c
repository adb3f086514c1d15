/* Arm's MPS2 board with the AN386 image, a Cortex-M4F, as QEMU emulates it. */
#include "../shared/mps.h"

const mps_devices mps = {
    .uart = 0x40004000, .uart_receive_irq = 0, .fpga_io = 0x40028000, .nanoseconds_per_tick = 40};
