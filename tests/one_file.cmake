# One test file as a program of its own, for scripts/test_file. It links no compiled part of the library, so that
# a change to a header builds only what includes it.
set(MICROGPT_TEST_FILE "" CACHE FILEPATH "The test file that the target one_test is made of")
if(NOT EXISTS "${MICROGPT_TEST_FILE}")
  return()
endif()

# A kernel's own tests do without the GPU drivers, which take most of the time.
set(its_target support/host_target.cpp)
if(MICROGPT_TEST_FILE MATCHES "/(drivers|backends)/[^/]*\\.cu$")
  set(its_target support/kernel_target.cu "${PROJECT_SOURCE_DIR}/src/gpu_drivers.cu"
                 "${PROJECT_SOURCE_DIR}/src/cpu_driver.cpp")
endif()

add_executable(one_test EXCLUDE_FROM_ALL)
set(MICROGPT_TEST_BATCH 1) # each file apart, for this target alone
add_batched_sources(one_test cpp "${MICROGPT_TEST_FILE}" ${its_target} support/fixtures.cpp)
unset(MICROGPT_TEST_BATCH)
target_sources(one_test PRIVATE support/session.cpp)
target_link_libraries(one_test PRIVATE test_settings simt microgpt_any_grammars)
target_compile_options(one_test PRIVATE -O0)
target_compile_definitions(one_test PRIVATE MICROGPT_REAL_GPU=0)
