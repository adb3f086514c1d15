# Stands for your own firmware project. docs/guide/new-board.md walks through it.
cmake_minimum_required(VERSION 3.16)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(board C)

set(CMAKE_C_FLAGS "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -g")
add_link_options(-nostartfiles --specs=nano.specs -Wl,--gc-sections -T${CMAKE_SOURCE_DIR}/link.ld)

add_subdirectory(nodestep)
# For --elf. It lets the link read any memory of debug.elf.
target_compile_definitions(nodestep PRIVATE NS_ALLOW_CODE_DIGEST)

add_executable(debug.elf board.c debug.c nodestep_port.c)
target_compile_definitions(debug.elf PRIVATE NODESTEP_FAULT_HOOK)
target_link_libraries(debug.elf nodestep)

add_executable(product.elf board.c product.c)
target_link_libraries(product.elf nodestep)
