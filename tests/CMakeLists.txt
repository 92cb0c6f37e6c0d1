microgpt_find_catch2()
option(MICROGPT_SANITIZE "Build the host's tests with ASan, UBSan and TSan" ON)
option(MICROGPT_SANITIZE_KERNELS "Give the kernels on the stand-in ASan and UBSan too, which makes them far slower" OFF)
set(MICROGPT_TEST_BATCH 12 CACHE STRING "How many test files are compiled as one")

# Adds sources to `target` in batches, as files of type `extension`: a small test costs far less than its headers.
function(add_batched_sources target extension)
  set(script "${PROJECT_SOURCE_DIR}/cmake/combine.cmake")
  list(TRANSFORM ARGN PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" REGEX "^[^/]" OUTPUT_VARIABLE sources)
  math(EXPR last "${ARGC} - 3")
  foreach(first RANGE 0 ${last} ${MICROGPT_TEST_BATCH})
    list(SUBLIST sources ${first} ${MICROGPT_TEST_BATCH} batch)
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${target}_${first}.${extension}")
    add_custom_command(OUTPUT "${output}" DEPENDS ${batch} "${script}" VERBATIM
                       COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${output}" "-DSOURCES=${batch}" -P "${script}")
    target_sources(${target} PRIVATE "${output}")
  endforeach()
endfunction()

# What the three test programs share.
add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE .)
target_link_libraries(test_settings INTERFACE microgpt_cuda microgpt_cuda::unicode microgpt_common Catch2::Catch2)
# For Catch2's TEMPLATE_TEST_CASE.
target_compile_options(test_settings INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-c++20-extensions>)
if(NOT Catch2_VERSION_MAJOR)
  set(Catch2_VERSION_MAJOR 3) # the download
endif()
target_compile_definitions(
  test_settings INTERFACE MICROGPT_CATCH2_MAJOR=${Catch2_VERSION_MAJOR} MICROGPT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                          MICROGPT_PROGRAM_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

# The engine's loaders and CPU driver, for the tests that must not wait for its kernels, or have their own.
add_library(engine_without_gpu STATIC $<TARGET_OBJECTS:microgpt_cuda_host>)
target_link_libraries(engine_without_gpu INTERFACE microgpt_cuda microgpt_cuda::unicode)
target_compile_definitions(engine_without_gpu INTERFACE MICROGPT_COMPILED)

add_library(test_support OBJECT support/session.cpp support/fixtures.cpp)
target_link_libraries(test_support PUBLIC test_settings PRIVATE engine_without_gpu)
target_compile_options(test_support PRIVATE -O0)

add_library(test_sanitizers INTERFACE)
target_compile_options(test_sanitizers INTERFACE -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(test_sanitizers INTERFACE -fsanitize=address,undefined)

# Behaviour that every driver and sampler must have. Each program runs these on its own.
add_library(test_contracts OBJECT)
add_batched_sources(test_contracts cpp core/sampling_rule_test.cpp drivers/every_driver_test.cpp
                    drivers/every_family_test.cpp drivers/every_ending_test.cpp drivers/every_session_test.cpp
                    drivers/every_option_test.cpp drivers/every_request_test.cpp drivers/every_format_test.cpp
                    drivers/every_gguf_test.cpp drivers/every_use_test.cpp drivers/every_draft_test.cpp)
target_link_libraries(test_contracts PUBLIC test_settings PRIVATE engine_without_gpu)
target_compile_options(test_contracts PRIVATE -O1)

# Its own files are header-only, so that the sanitizers see the loaders and the CPU driver.
add_executable(host_tests)
add_batched_sources(
  host_tests cpp
  support/host_target.cpp
  core/drafts_test.cpp
  core/elements_test.cpp
  core/groups_test.cpp
  core/philox_test.cpp
  ops/quantize_test.cpp
  model/model_test.cpp
  model/tokenizer_test.cpp
  io/tokenizer_files_test.cpp
  io/tokenizer_stages_test.cpp
  io/model_file_test.cpp
  io/checkpoint_test.cpp
  io/folder_test.cpp
  io/families_test.cpp
  io/bad_folder_test.cpp
  io/saved_folder_test.cpp
  io/gguf_test.cpp
  io/bad_gguf_test.cpp
  io/any_input_test.cpp
  io/hub_cache_test.cpp
  io/lora_test.cpp
  io/chat_template_test.cpp
  drivers/cpu_test.cpp
  backends/cpu_decoder_test.cpp
  backends/cpu_formats_test.cpp
  backends/cpu_pool_test.cpp
  backends/cut_test.cpp
  runtime/scheduler_test.cpp
  runtime/threads_test.cpp
  engine_test.cpp
  engine_misuse_test.cpp
  engine_reply_test.cpp
  engine_uses_test.cpp
  answer_test.cpp
  chat_test.cpp
  grammars_test.cpp
  cli/bench_test.cpp
  cli/chat_test.cpp
  cli/hugging_face_test.cpp
  cli/microgpt_test.cpp
  cli/options_test.cpp
  cli/uses_test.cpp)
target_link_libraries(host_tests PRIVATE test_support test_contracts microgpt_any_grammars
                                         $<$<BOOL:${MICROGPT_SANITIZE}>:test_sanitizers>)
target_compile_options(host_tests PRIVATE -O0) # the optimiser would take longer than the tests
# libstdc++ then checks indices and empty optionals. That changes no layout, so libraries built without it still link.
target_compile_definitions(host_tests PRIVATE _GLIBCXX_ASSERTIONS)
add_dependencies(host_tests microgpt microgpt_bench microgpt_chat microgpt_route microgpt_fill_json microgpt_complete)
catch_discover_tests(host_tests TEST_PREFIX host. PROPERTIES TIMEOUT 600)

if(MICROGPT_SANITIZE) # ThreadSanitizer cannot share a program with ASan
  add_executable(tsan_tests runtime/threads_test.cpp support/tsan_target.cpp)
  target_link_libraries(tsan_tests PRIVATE test_support engine_without_gpu)
  target_compile_options(tsan_tests PRIVATE -O0 -g1 -fsanitize=thread
                                            -include "${CMAKE_CURRENT_SOURCE_DIR}/support/wall_clock_waits.hpp")
  target_link_options(tsan_tests PRIVATE -fsanitize=thread)
  # Older runtimes of it cannot start under the wider address randomisation of newer kernels.
  add_test(NAME "tsan.threads share an engine with no data race" COMMAND setarch --addr-no-randomize $<TARGET_FILE:tsan_tests>)
  set_tests_properties("tsan.threads share an engine with no data race" PROPERTIES TIMEOUT 600)
endif()

# These build twice: with nvcc for a GPU, and in simt/ with the host compiler.
set(kernel_tests
    support/kernel_target.cu
    core/elements_kernel_test.cu
    core/gumbel_test.cu
    core/resources_test.cu
    warp/attention_test.cu
    warp/embed_test.cu
    warp/matmul_test.cu
    warp/reduce_test.cu
    warp/rmsnorm_test.cu
    warp/sampler_test.cu
    warp/softmax_test.cu
    block/matmul_test.cu
    block/ring_test.cu
    grid/mailbox_test.cu
    ops/attention_test.cu
    ops/large_test.cu
    ops/linear_test.cu
    ops/linear_w4_test.cu
    ops/residual_norm_test.cu
    ops/rope_append_test.cu
    ops/sample_test.cu
    ops/softmax_top_k_test.cu
    drivers/choice_test.cu
    drivers/failure_test.cu
    backends/operators_test.cu
    backends/grid_test.cu
    backends/grid_masks_test.cu
    backends/grid_rows_test.cu
    drivers/thread_test.cu
    decoder_test.cu)
list(TRANSFORM kernel_tests PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
add_subdirectory(simt)
include(one_file.cmake)

if(MICROGPT_HAS_CUDA)
  add_executable(gpu_tests)
  add_batched_sources(gpu_tests cu ${kernel_tests})
  target_link_libraries(gpu_tests PRIVATE test_support test_contracts microgpt_cuda::engine)
  target_compile_options(gpu_tests PRIVATE $<$<CONFIG:Release>:-Xcompiler=-O1>) # enough for its float64 references
  target_compile_definitions(gpu_tests PRIVATE MICROGPT_REAL_GPU=1)
  if(NOT MICROGPT_REQUIRE_GPU)
    set(skip_without_gpu SKIP_RETURN_CODE 77)
  endif()
  catch_discover_tests(gpu_tests TEST_SPEC "~[alone]" TEST_PREFIX gpu. PROPERTIES TIMEOUT 600 ${skip_without_gpu})
  # These fill or count the GPU's memory.
  catch_discover_tests(gpu_tests TEST_SPEC "[alone]" TEST_PREFIX gpu. PROPERTIES RUN_SERIAL ON TIMEOUT 600 ${skip_without_gpu})

  # Code for sm_75 alone, which no later GPU runs.
  add_executable(other_architecture drivers/other_architecture.cu)
  target_link_libraries(other_architecture PRIVATE microgpt_common engine_without_gpu)
  target_compile_options(other_architecture PRIVATE -Xcompiler=-O0)
  set_target_properties(other_architecture PROPERTIES CUDA_ARCHITECTURES 75-real)
  add_test(NAME "gpu.a program built for another GPU says how to rebuild it" COMMAND other_architecture)
  set_tests_properties("gpu.a program built for another GPU says how to rebuild it" PROPERTIES TIMEOUT 600 ${skip_without_gpu})

  add_test(NAME "example.stage_times counts every stage" COMMAND microgpt_stage_times)
  # The block that is timed has no part in attention's output, and so does not wait for attention.
  string(REPEAT "[A-Za-z, ]+ [1-9][0-9]+ +[0-9.]+%\n" 4 four_stages)
  set(stages "${four_stages}wait for attention +[0-9]+ +[0-9.]+%\n${four_stages}${four_stages}")
  set_tests_properties("example.stage_times counts every stage" PROPERTIES PASS_REGULAR_EXPRESSION "share\n${stages}$")
  if(NOT MICROGPT_REQUIRE_GPU)
    set_tests_properties("example.stage_times counts every stage" PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU is available")
  endif()
endif()

add_test(NAME "example.minimal prints names" COMMAND microgpt_minimal)
set_tests_properties("example.minimal prints names" PROPERTIES PASS_REGULAR_EXPRESSION "driver.*\n([a-z]+\n)+$")

add_test(NAME "example.compare prints names and a table" COMMAND microgpt_compare)
set_tests_properties("example.compare prints names and a table"
                     PROPERTIES PASS_REGULAR_EXPRESSION "Names from.*\nnaive .*\npersistent +folded .*\ncpu +none +[0-9]+")

function(add_sample_test name)
  add_test(NAME "example.the one-file sample ${name}"
           COMMAND "${CMAKE_COMMAND}" "-DSAMPLE=${PROJECT_BINARY_DIR}/microgpt_sample.cu" "-DMICROGPT=$<TARGET_FILE:microgpt>"
                   "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/sample" ${ARGN} -P "${CMAKE_CURRENT_SOURCE_DIR}/run_sample.cmake")
endfunction()
add_sample_test("prints the CPU driver's names twice, on the stand-in" "-DPROGRAM=$<TARGET_FILE:simt_sample>")
if(MICROGPT_HAS_CUDA)
  add_sample_test("builds with a bare call of nvcc, and runs where there is a GPU" "-DNVCC=${CMAKE_CUDA_COMPILER}"
                  -DREQUIRE_GPU=${MICROGPT_REQUIRE_GPU})
endif()

add_subdirectory(fuzz)
add_subdirectory(package)
add_subdirectory(released)
