# The program `target` runs among the files of 0.1.0, and must print what is in `expected` there.
function(add_released_test name target expected)
  add_test(NAME "released.0.1.0 ${name}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/0.1.0"
           COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:${target}>" -DEXPECTED=${expected}
                   "-DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${target}.out" -P "${CMAKE_CURRENT_SOURCE_DIR}/compare.cmake")
endfunction()

add_executable(released_engine 0.1.0/engine.cpp)
target_link_libraries(released_engine PRIVATE microgpt_cuda)
target_compile_options(released_engine PRIVATE -O0)
add_released_test("runs the engine" released_engine engine.txt)

file(CONFIGURE OUTPUT kernels.cpp CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/0.1.0/kernels.cu\"\n")
add_executable(released_simt "${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp")
target_link_libraries(released_simt PRIVATE simt microgpt_cuda)
target_compile_options(released_simt PRIVATE -O0)
# The sanitizers are slow to compile, and simt_tests has the same kernels.
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp" PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-g0")
add_released_test("runs the kernels, on the stand-in" released_simt kernels.txt)

# It compiles every kernel again, which is worth the minutes only where it can run.
if(MICROGPT_REQUIRE_GPU)
  add_executable(released_gpu 0.1.0/kernels.cu)
  target_link_libraries(released_gpu PRIVATE microgpt_cuda)
  target_compile_options(released_gpu PRIVATE -Xcompiler=-O0)
  add_released_test("runs the kernels, on the GPU" released_gpu kernels.txt)
endif()
