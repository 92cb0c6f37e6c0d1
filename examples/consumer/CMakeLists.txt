# A project of your own that uses an installed microgpt_cuda:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where it is installed or unpacked> && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80 90)
  endif()
  enable_language(CUDA)
endif()

find_package(microgpt_cuda 0.1 REQUIRED)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE microgpt_cuda::microgpt_cuda)
target_compile_definitions(consumer PRIVATE WEIGHTS_DIR="${microgpt_cuda_WEIGHTS_DIR}")

# The kernels are compiled in one file, and the rest of the program is plain C++.
if(CMAKE_CUDA_COMPILER)
  target_sources(consumer PRIVATE gpu_driver.cu)
  target_compile_definitions(consumer PRIVATE WITH_CUDA)
endif()
