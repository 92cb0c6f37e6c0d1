# Builds embedder/ with add_subdirectory. Its default target is the CPU-only example, which uses the headers alone.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

run(${configure} -S "${CMAKE_CURRENT_LIST_DIR}/embedder" -B build "-DSOURCE=${SOURCE}")
run("${CMAKE_COMMAND}" --build build)
expect_compiled(build cpu_only.cpp)
expect_names("^$" build/cpu_only "${SOURCE}/weights/names.safetensors")
