/* Arm's MPS3 board with the AN547 image, a Cortex-M55, as QEMU emulates it. */
#include "../shared/mps.h"

const mps_devices mps = {
    .uart = 0x59303000, .uart_receive_irq = 33, .fpga_io = 0x59302000, .nanoseconds_per_tick = 50};
