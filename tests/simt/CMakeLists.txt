set(pattern "${PROJECT_SOURCE_DIR}/examples/pattern.cu")
set_source_files_properties(${pattern} PROPERTIES LANGUAGE CXX)

add_library(simt OBJECT block.cpp fiber.cpp grid.cpp runtime.cpp shared_memory.cpp)
target_include_directories(simt BEFORE PUBLIC include ..)
# Kernels have `#pragma unroll`, and view shared memory as whatever they keep in it.
target_compile_options(simt PRIVATE -O1 PUBLIC -Wno-unknown-pragmas $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>
                                               -fno-strict-aliasing)
# Every shuffle goes through these two, which touch no memory of a kernel's.
set_source_files_properties(block.cpp fiber.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
set(optimisation -O1)
if(MICROGPT_SANITIZE_KERNELS)
  set(optimisation -O0) # the optimiser would take longer over the sanitizers' checks than the tests do
  target_link_libraries(simt PUBLIC test_sanitizers)
  # Clang's ASan would give each fiber a second stack of megabytes.
  target_compile_options(simt PUBLIC $<$<CXX_COMPILER_ID:Clang>:-fsanitize-address-use-after-return=never>)
endif()

add_executable(simt_pattern ${pattern})
target_link_libraries(simt_pattern PRIVATE simt microgpt_common engine_without_gpu)
target_compile_options(simt_pattern PRIVATE -O0)
add_test(NAME "example.pattern prints names that match, on the stand-in" COMMAND simt_pattern .a.q)
string(REPEAT "[a-z]a[a-z]q\n" 8 matches)
set_tests_properties("example.pattern prints names that match, on the stand-in" PROPERTIES PASS_REGULAR_EXPRESSION "^${matches}$")

file(CONFIGURE OUTPUT sample.cpp CONTENT "#include \"${PROJECT_BINARY_DIR}/microgpt_sample.cu\"\n")
add_executable(simt_sample "${CMAKE_CURRENT_BINARY_DIR}/sample.cpp")
add_dependencies(simt_sample microgpt_sample)
target_link_libraries(simt_sample PRIVATE simt)
target_compile_options(simt_sample PRIVATE -O0)

add_executable(simt_tests)
add_batched_sources(simt_tests cpp "${PROJECT_SOURCE_DIR}/src/gpu_drivers.cu" ${kernel_tests} stand_in_test.cpp)
target_link_libraries(simt_tests PRIVATE simt test_support test_contracts)
target_compile_options(simt_tests PRIVATE ${optimisation})
target_compile_definitions(simt_tests PRIVATE MICROGPT_REAL_GPU=0)
catch_discover_tests(simt_tests TEST_PREFIX simt. PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: huge tensors")
