# A project of your own that uses an installed microgpt_cuda:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where it is installed or unpacked> && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(microgpt_cuda 0.2 REQUIRED)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE microgpt_cuda::engine)
target_compile_definitions(consumer PRIVATE WEIGHTS_DIR="${microgpt_cuda_WEIGHTS_DIR}")
