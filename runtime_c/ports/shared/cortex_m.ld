/* A board's link.ld gives VECTORS, FLASH, RAM and stack_bytes, and then includes this. */
ENTRY(on_reset)

flash_start = ORIGIN(FLASH);
flash_end = ORIGIN(FLASH) + LENGTH(FLASH);
ram_end = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
    .vectors : { LONG(stack_end) KEEP(*(.vectors)) } > VECTORS
    .text : { *(.text .text.*) *(.rodata .rodata.*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    /* First, so that an overflow faults and damages nothing. */
    .stack (NOLOAD) : { stack_start = .; . += stack_bytes; stack_end = .; } > RAM
    .data : { data_start = .; *(.data .data.*) data_end = .; } > RAM AT > FLASH
    data_source = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) bss_end = .; } > RAM
    /* Last, so that a kernel that overruns the arena spares the link. */
    .arena (NOLOAD) : { *(.noinit .noinit.*) . += stack_bytes / 16; } > RAM
    end = .; /* A heap, only for a user's kernel that asks for one. */
}
