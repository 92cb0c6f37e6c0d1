add_executable(microgpt_bench main.cpp generation.cpp models/rows.cpp operators/rows.cpp)
target_link_libraries(microgpt_bench PRIVATE microgpt_common microgpt_cuda::engine microgpt_any_grammars CLI11::CLI11)

# The prompts become a string in the program, so that it works wherever it is copied.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS models/prompts.json)
file(READ models/prompts.json prompts)
file(CONFIGURE OUTPUT prompts.inc CONTENT "R\"json(@prompts@)json\"\n" @ONLY)
target_include_directories(microgpt_bench PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(microgpt_library_speed library_speed.cpp)
target_link_libraries(microgpt_library_speed PRIVATE microgpt_common microgpt_cuda::engine)

if(NOT MICROGPT_HAS_CUDA)
  return()
endif()

set(operators timing.cu norm.cu linear.cu linear_w4.cu rope_append.cu softmax_top_k.cu sample.cu cublas.cpp)
list(TRANSFORM operators PREPEND operators/)
target_sources(microgpt_bench PRIVATE many_streams.cu models/measure.cu models/latency.cpp models/drafted.cpp
                                      ${operators})
target_compile_definitions(microgpt_bench PRIVATE MICROGPT_HAS_CUDA)
target_include_directories(microgpt_bench SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cublas AND TARGET CUDA::cublasLt)
  target_link_libraries(microgpt_bench PRIVATE CUDA::cublas CUDA::cublasLt)
  set_source_files_properties(operators/cublas.cpp PROPERTIES COMPILE_DEFINITIONS MICROGPT_HAS_CUBLAS)
else()
  message(STATUS "The toolkit has no cuBLAS: the benchmark will leave out those peers")
endif()
