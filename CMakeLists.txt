cmake_minimum_required(VERSION 3.22)
project(
  microgpt_cuda
  VERSION 0.2.0
  DESCRIPTION "Transformers, from microGPT to small Llamas, in one persistent CUDA kernel"
  LANGUAGES CXX)

option(MICROGPT_BUILD_PROGRAMS "Build the command, the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(MICROGPT_BUILD_TESTS "Build the tests, which need the programs" ${MICROGPT_BUILD_PROGRAMS})
option(MICROGPT_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(MICROGPT_USE_CUDA "Build microgpt_cuda::engine and the programs with the GPU drivers if there is a CUDA compiler" ON)
option(MICROGPT_REQUIRE_GPU "Fail the GPU tests, in place of skipping them, where there is no GPU" OFF)
option(MICROGPT_WERROR "Treat warnings in the programs and tests as errors" OFF)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/download.cmake)
include(cmake/engine.cmake)
include(cmake/grammars.cmake)
include(cmake/unicode.cmake)

# The library: headers, and no compiler flags.
add_library(microgpt_cuda INTERFACE)
add_library(microgpt_cuda::microgpt_cuda ALIAS microgpt_cuda)
target_include_directories(microgpt_cuda INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# CMake fails on a CUDA feature in a folder that has not enabled CUDA, if any other folder has.
target_compile_features(microgpt_cuda INTERFACE cxx_std_17 "$<$<BOOL:$<CUDA_COMPILER_ID>>:cuda_std_17>")
microgpt_find_json()
find_package(Threads REQUIRED)
# The installed package looks for nlohmann/json itself, and does without it.
target_link_libraries(microgpt_cuda INTERFACE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads
                                              ${CMAKE_DL_LIBS})
set(microgpt_cuda_WEIGHTS_DIR "${PROJECT_SOURCE_DIR}/weights" CACHE INTERNAL "Where the bundled model is")

if(MICROGPT_BUILD_PROGRAMS)
  include(cmake/toolchain.cmake)
  set(MICROGPT_USE_UTF8PROC ON) # the command needs it
endif()
microgpt_find_utf8proc()

# The same library, compiled. It is built only for what links it.
microgpt_add_engine("${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include")
add_library(microgpt_cuda::engine ALIAS microgpt_cuda_engine)
microgpt_add_grammars()

if(MICROGPT_BUILD_PROGRAMS)
  microgpt_find_cli11()
  add_subdirectory(examples)
  add_subdirectory(bench)
  if(SKBUILD) # pip
    add_subdirectory(python)
  endif()
  if(MICROGPT_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()

if(MICROGPT_INSTALL)
  include(cmake/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/archive.cmake)
  endif()
endif()
