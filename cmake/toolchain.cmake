# Compilers and flags for the project's own programs and tests. Nothing here reaches a consumer.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

set(MICROGPT_HAS_CUDA OFF)
if(MICROGPT_USE_CUDA)
  if(NOT DEFINED ENV{CUDACXX})
    find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin) # the toolkit does not put itself on PATH
  endif()
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(MICROGPT_HAS_CUDA ON)
  endif()
endif()

if(MICROGPT_HAS_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Not named `architectures`, to which CMake 3.22's enable_language appends without clearing it.
    microgpt_choose_architectures(chosen_architectures "${CMAKE_CUDA_COMPILER}")
    set(CMAKE_CUDA_ARCHITECTURES "${chosen_architectures}" CACHE STRING "CUDA architectures")
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4)
    message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_CUDA_COMPILER_VERSION}, and 12.4 or later is needed. "
                        "Upgrade it, or configure with -DMICROGPT_USE_CUDA=OFF for the CPU driver alone.")
  endif()
  # nvcc's -O is for host code. Spelt this way, a target can lower it with its own -Xcompiler=-O0.
  string(REGEX REPLACE "(^| )-O" "\\1-Xcompiler=-O" CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")
  message(STATUS "Building the GPU drivers for architectures ${CMAKE_CUDA_ARCHITECTURES}")
elseif(MICROGPT_REQUIRE_GPU)
  message(FATAL_ERROR "MICROGPT_REQUIRE_GPU is on, but this build has no CUDA compiler.")
else()
  message(STATUS "Building without CUDA: the programs will have the CPU driver alone")
endif()

# A switch that lacks a case is always an error, so that a new value of an enum finds the code that must handle it.
set(host_warnings -Wall -Wextra -Wpedantic -Werror=switch)
add_compile_options(
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang,AppleClang>:${host_warnings};$<$<BOOL:${MICROGPT_WERROR}>:-Werror>>"
  # Always errors: a host function called from a kernel is only a warning, and yields an empty kernel.
  "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Werror=switch>")
