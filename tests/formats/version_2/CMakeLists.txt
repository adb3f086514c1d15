# Written by nodestep-server export. In your project, once your compiler flags are set:
#     add_subdirectory(this-folder)
#     target_link_libraries(your-firmware nodestep)
cmake_minimum_required(VERSION 3.13)

add_library(nodestep STATIC
    "commands/check_memory.c"
    "commands/compare.c"
    "commands/digest_code.c"
    "commands/doctor.c"
    "commands/statistics.c"
    "core/agent.c"
    "core/arena.c"
    "core/call.c"
    "core/commands.c"
    "core/crc32.c"
    "core/execute.c"
    "core/open.c"
    "core/tensors.c"
    "core/timing.c"
    "core/user_kernel.c"
    "core/validate.c"
    "generated/facts.c"
    "generated/model.c"
    "kernels/reference/apply_multiplier.c"
    "kernels/reference/broadcast.c"
    "kernels/reference/checks.c"
    "kernels/reference/elements.c"
    "kernels/reference/factors.c"
    "kernels/reference/fixed_point_functions.c"
    "kernels/reference/nchw.c"
    "kernels/reference/sigmoid.c"
    "kernels/reference/softmax.c"
    "kernels/reference/walk.c"
    "kernels/reference/weighted.c"
    "kernels/reference/window.c"
    "kernels/tuned/dsp/conv.c"
    "kernels/tuned/dsp/dense.c"
    "kernels/tuned/dsp/depthwise.c"
    "kernels/tuned/dsp/elementwise.c"
    "kernels/tuned/dsp/pool.c"
    "kernels/tuned/dsp/requantize.c"
    "link/frame.c"
    "link/link.c"
    "link/pack.c")
target_include_directories(nodestep PUBLIC include PRIVATE kernels)
target_compile_features(nodestep PRIVATE c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    # A fused multiply-add would round otherwise than the reference does.
    target_compile_options(nodestep PRIVATE -ffp-contract=off -ffunction-sections -fdata-sections)
endif()
target_link_libraries(nodestep PUBLIC "m")

# For `nodestep doctor` to show.
string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
get_directory_property(options COMPILE_OPTIONS)
string(REGEX MATCHALL "[ ;]-[mOf][-+=.A-Za-z0-9_]*" flags
    " ${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${type}} ${options}")
string(REGEX REPLACE "[ ;]+" " " flags "${flags}")
string(STRIP "${flags}" flags)
set_source_files_properties(generated/facts.c PROPERTIES
    COMPILE_DEFINITIONS "NS_BUILD_FLAGS=\"${flags}\"")
