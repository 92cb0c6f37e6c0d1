# The program `target` runs among the files of `release`, and must print what is in `expected` there.
function(add_released_test release name target expected)
  add_test(NAME "released.${release} ${name}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${release}"
           COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:${target}>" -DEXPECTED=${expected}
                   "-DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${target}.out" -P "${CMAKE_CURRENT_SOURCE_DIR}/compare.cmake")
endfunction()

# Builds `program`.cpp of `release` as `target`, with the libraries that follow. Its output is `program`.txt.
function(add_released_program release name target program)
  add_executable(${target} ${release}/${program}.cpp)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_compile_options(${target} PRIVATE -O0)
  add_released_test(${release} "${name}" ${target} ${program}.txt)
endfunction()

function(add_released_kernels release)
  set(target released_${release}_simt)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/${release}/kernels.cu\"\n")
  add_executable(${target} "${source}")
  target_link_libraries(${target} PRIVATE simt microgpt_cuda)
  target_compile_options(${target} PRIVATE -O0)
  # The sanitizers are slow to compile, and simt_tests has the same kernels.
  set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-g0")
  add_released_test(${release} "runs the kernels, on the stand-in" ${target} kernels.txt)

  # It compiles the kernels again, which is worth the minutes only where they can run.
  if(MICROGPT_REQUIRE_GPU)
    set(target released_${release}_gpu)
    add_executable(${target} ${release}/kernels.cu)
    target_link_libraries(${target} PRIVATE microgpt_cuda)
    target_compile_options(${target} PRIVATE -Xcompiler=-O0)
    add_released_test(${release} "runs the kernels, on the GPU" ${target} kernels.txt)
  endif()
endfunction()

add_released_program(0.1.0 "runs the engine" released_0.1.0_engine engine microgpt_cuda)
add_released_kernels(0.1.0)

add_released_program(0.2.0 "runs the engine, from the headers" released_0.2.0_engine engine microgpt_cuda)
add_released_program(0.2.0 "runs the engine, from the compiled library" released_0.2.0_compiled engine
                     microgpt_cuda::engine)
if(TARGET microgpt_cuda::grammars)
  add_released_program(0.2.0 "constrains answers" released_0.2.0_constraints constraints microgpt_cuda::engine
                       microgpt_cuda::grammars)
endif()
add_released_kernels(0.2.0)
