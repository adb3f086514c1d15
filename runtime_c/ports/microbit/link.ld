MEMORY
{
    VECTORS (r) : ORIGIN = 0, LENGTH = 1K
    FLASH (rx) : ORIGIN = 0x400, LENGTH = 256K - 1K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

stack_bytes = 4K;

INCLUDE cortex_m.ld
