set(gpu_drivers "${PROJECT_SOURCE_DIR}/examples/common/gpu_drivers.cu")
set_source_files_properties(${kernel_tests} ${gpu_drivers} PROPERTIES LANGUAGE CXX)

add_executable(simt_tests block.cpp fiber.cpp runtime.cpp stand_in_test.cpp ${kernel_tests} ${gpu_drivers}
                          "${PROJECT_SOURCE_DIR}/examples/common/drivers.cpp")
target_include_directories(simt_tests BEFORE PRIVATE include)
target_link_libraries(simt_tests PRIVATE test_support test_contracts test_sanitizers microgpt_models)
target_compile_definitions(simt_tests PRIVATE MICROGPT_REAL_GPU=0)
# Kernels have `#pragma unroll`, and view shared memory as whatever they keep in it.
target_compile_options(simt_tests PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
catch_discover_tests(simt_tests TEST_PREFIX simt.)
