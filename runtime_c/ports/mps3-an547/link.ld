MEMORY
{
    /* The ITCM, the QSPI flash and the internal SRAM. */
    VECTORS (r) : ORIGIN = 0, LENGTH = 1K
    FLASH (rx) : ORIGIN = 0x28000000, LENGTH = 8M
    RAM (rw) : ORIGIN = 0x21000000, LENGTH = 4M
}

stack_bytes = 64K;

INCLUDE cortex_m.ld
