# A project that enables CUDA in one subfolder, and has a C++ target outside it.
cmake_minimum_required(VERSION 3.22)
project(mixed LANGUAGES CXX)

find_package(microgpt_cuda 0.1 QUIET)
if(NOT microgpt_cuda_FOUND)
  add_subdirectory("${SOURCE}" microgpt_cuda)
endif()
set(CMAKE_CXX_STANDARD 14) # which our target must raise, in both languages
set(CMAKE_CUDA_STANDARD 14)
set(text "#include \"microgpt_cuda/core/philox.hpp\"\nstatic_assert(__cplusplus >= 201703L);\nint main() {}\n")
add_subdirectory(kernels)

file(CONFIGURE OUTPUT main.cpp CONTENT "${text}")
add_executable(host "${CMAKE_CURRENT_BINARY_DIR}/main.cpp")
target_link_libraries(host PRIVATE microgpt_cuda::microgpt_cuda)
