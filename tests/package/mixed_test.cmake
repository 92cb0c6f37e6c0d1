# Builds the project in mixed/, with the installed package and with the source tree.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

run(${configure} -S "${SOURCE}" -B headers -DMICROGPT_BUILD_PROGRAMS=OFF)
run("${CMAKE_COMMAND}" --install headers --prefix installed)
set(mixed ${configure} -S "${CMAKE_CURRENT_LIST_DIR}/mixed" -B build "-DCMAKE_CUDA_COMPILER=${NVCC}" -DCMAKE_CUDA_ARCHITECTURES=75)
run(${mixed} "-DCMAKE_PREFIX_PATH=${WORK}/installed")
run("${CMAKE_COMMAND}" --build build)
run(${mixed} -DCMAKE_DISABLE_FIND_PACKAGE_microgpt_cuda=ON "-DSOURCE=${SOURCE}")
run("${CMAKE_COMMAND}" --build build)
expect_compiled(build main.cpp main.cu)
