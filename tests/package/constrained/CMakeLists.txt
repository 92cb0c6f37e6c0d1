# Uses the installed component that compiles constraints.
cmake_minimum_required(VERSION 3.22)
project(constrained LANGUAGES CXX)

find_package(microgpt_cuda 0.2 REQUIRED COMPONENTS grammars)

add_executable(constrained main.cpp)
target_link_libraries(constrained PRIVATE microgpt_cuda::engine microgpt_cuda::grammars)
