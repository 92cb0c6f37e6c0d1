# The bundled model becomes an array in the programs, so that they work wherever they are copied.
set(bundled "${microgpt_cuda_WEIGHTS_DIR}/names.safetensors")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${bundled}")
file(READ "${bundled}" bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT bundled_model.inc CONTENT "${bytes}\n")

# One file to copy. It has no loader, so it gets the floats that follow the model's header, which are in the order of
# for_each_tensor.
file(READ "${bundled}" header_length LIMIT 2 HEX)
string(REGEX REPLACE "(..)(..)" "8 + 0x\\2\\1" floats_start "${header_length}")
math(EXPR floats_start "${floats_start}")
file(READ "${bundled}" words OFFSET ${floats_start} HEX)
string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1," words "${words}")
string(REPEAT "[^,]*," 8 line)
string(REGEX REPLACE "(${line})" "      \\1\n" words "${words}")
file(CONFIGURE OUTPUT bundled_weights.inc CONTENT "${words}")

set(sample "${PROJECT_BINARY_DIR}/microgpt_sample.cu")
set(script "${PROJECT_SOURCE_DIR}/cmake/single_file.cmake")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/*")
add_custom_command(
  OUTPUT "${sample}" DEPENDS single_file.cu "${script}" "${bundled}" ${headers} VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${sample}" "-DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/single_file.cu"
          "-DFOLDERS=${PROJECT_SOURCE_DIR}/include;${CMAKE_CURRENT_BINARY_DIR}"
          "-DLICENSE=${PROJECT_SOURCE_DIR}/LICENSE" -P "${script}")
add_custom_target(microgpt_sample ALL DEPENDS "${sample}")

# The headers in common/, which the benchmark and the tests use too.
add_library(microgpt_common INTERFACE)
target_include_directories(microgpt_common INTERFACE . "${CMAKE_CURRENT_BINARY_DIR}")

# Without the component, a program that links this refuses constraints by name.
add_library(microgpt_any_grammars INTERFACE)
target_link_libraries(microgpt_any_grammars INTERFACE $<TARGET_NAME_IF_EXISTS:microgpt_cuda::grammars>)

add_executable(microgpt cli/main.cpp cli/generate.cpp cli/score.cpp cli/inspect.cpp cli/info.cpp cli/convert.cpp
                        cli/chat.cpp cli/choose.cpp cli/inputs.cpp cli/texts.cpp cli/messages.cpp cli/notices.cpp
                        cli/constraints.cpp cli/output.cpp cli/samples.cpp cli/serve.cpp cli/signals.cpp)
target_link_libraries(microgpt PRIVATE microgpt_common microgpt_cuda::engine microgpt_cuda::unicode microgpt_any_grammars
                                       CLI11::CLI11)
file(RELATIVE_PATH installed_weights "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_DATADIR}/microgpt_cuda/weights")
target_compile_definitions(
  microgpt PRIVATE MICROGPT_VERSION="${PROJECT_VERSION}" MICROGPT_INSTALLED_WEIGHTS="${installed_weights}"
                   MICROGPT_SOURCE_WEIGHTS="${microgpt_cuda_WEIGHTS_DIR}")

# `microgpt serve`. Debian 12's cpp-httplib is too old, and so its header comes from a download.
set(MICROGPT_HTTPLIB_DIR "" CACHE PATH "A folder with httplib.h of cpp-httplib 0.43, in place of a download")
microgpt_find_component(httplib HTTPLIB FOR "The server" INSIDE include
                        URL https://conda.anaconda.org/conda-forge/linux-64/cpp-httplib-0.43.2-h3b75817_0.conda
                        SHA256 bfff60626c0998ce62722808c90d1227c17ca5e636ef338c776ee8066cd086d1)
if(httplib)
  target_sources(microgpt PRIVATE server/server.cpp)
  set_source_files_properties(server/server.cpp PROPERTIES COMPILE_OPTIONS "-isystem${httplib}"
                              COMPILE_DEFINITIONS CPPHTTPLIB_LISTEN_BACKLOG=1024)
  set_source_files_properties(cli/serve.cpp PROPERTIES COMPILE_DEFINITIONS MICROGPT_HTTPLIB)
  microgpt_note_licences(httplib "${httplib}/../share/licenses/httplib/LICENSE")
endif()

add_executable(microgpt_compare compare.cpp)
target_link_libraries(microgpt_compare PRIVATE microgpt_common microgpt_cuda::engine)

add_executable(microgpt_minimal minimal.cpp)
target_link_libraries(microgpt_minimal PRIVATE microgpt_cuda::engine)
target_compile_definitions(microgpt_minimal PRIVATE WEIGHTS_DIR="${microgpt_cuda_WEIGHTS_DIR}")

foreach(recipe chat route fill_json complete)
  add_executable(microgpt_${recipe} ${recipe}.cpp)
  target_link_libraries(microgpt_${recipe} PRIVATE microgpt_cuda::engine)
endforeach()
target_link_libraries(microgpt_fill_json PRIVATE microgpt_any_grammars)

if(MICROGPT_HAS_CUDA)
  add_executable(microgpt_pattern pattern.cu)
  target_link_libraries(microgpt_pattern PRIVATE microgpt_common microgpt_cuda::engine)

  add_executable(microgpt_stage_times stage_times.cu)
  target_link_libraries(microgpt_stage_times PRIVATE microgpt_common microgpt_cuda::engine)
endif()
