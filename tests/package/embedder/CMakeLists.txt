# The examples' programs, with microgpt_cuda as a part of its build in place of an install.
cmake_minimum_required(VERSION 3.22)
project(embedder LANGUAGES CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(microgpt_cuda GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
  FetchContent_MakeAvailable(microgpt_cuda)
else()
  add_subdirectory("${SOURCE}" microgpt_cuda)
endif()

foreach(ours microgpt microgpt_common microgpt_bench host_tests)
  if(TARGET ${ours})
    message(FATAL_ERROR "A consumer's build holds the target ${ours}")
  endif()
endforeach()
get_target_property(flags microgpt_cuda::microgpt_cuda INTERFACE_COMPILE_OPTIONS)
get_target_property(engine_flags microgpt_cuda::engine INTERFACE_COMPILE_OPTIONS)
get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
if(flags OR engine_flags OR CMAKE_BUILD_TYPE OR CUDA IN_LIST languages)
  message(FATAL_ERROR "A consumer's build got the settings '${flags}', '${engine_flags}', '${CMAKE_BUILD_TYPE}' "
                      "and '${languages}'")
endif()

add_executable(cpu_only "${SOURCE}/examples/cpu_only.cpp")
target_link_libraries(cpu_only PRIVATE microgpt_cuda::microgpt_cuda)

# The whole program is in a shared library, which takes only position-independent code.
add_library(program SHARED EXCLUDE_FROM_ALL "${SOURCE}/examples/consumer/main.cpp")
target_link_libraries(program PRIVATE microgpt_cuda::engine)
target_compile_definitions(program PRIVATE WEIGHTS_DIR="${microgpt_cuda_WEIGHTS_DIR}")
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_executable(consumer EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
target_link_libraries(consumer PRIVATE program)
