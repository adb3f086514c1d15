/* Arm's MPS2 board with the AN505 image, a Cortex-M33, as QEMU emulates it. */
#include "../shared/mps.h"

const mps_devices mps = {
    .uart = 0x50200000, .uart_receive_irq = 32, .fpga_io = 0x50302000, .nanoseconds_per_tick = 50};
