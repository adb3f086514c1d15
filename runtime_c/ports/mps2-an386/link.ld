MEMORY
{
    /* The first kibibyte is kept from use, to catch null pointers. */
    VECTORS (r) : ORIGIN = 0, LENGTH = 1K
    FLASH (rx) : ORIGIN = 0x400, LENGTH = 4M - 1K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

stack_bytes = 64K;

INCLUDE cortex_m.ld
