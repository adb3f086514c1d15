MEMORY
{
    /* The CPU starts in its secure state, so these are the secure aliases of the SSRAMs. */
    VECTORS (r) : ORIGIN = 0x10000000, LENGTH = 1K
    FLASH (rx) : ORIGIN = 0x10000400, LENGTH = 4M - 1K
    RAM (rw) : ORIGIN = 0x38000000, LENGTH = 4M
}

stack_bytes = 64K;

INCLUDE cortex_m.ld
