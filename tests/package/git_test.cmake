# Builds embedder/ with FetchContent, and links microgpt_cuda::engine into a shared library there.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

# A repository of the files as they are now, committed or not.
foreach(part CMakeLists.txt cmake include src weights)
  file(COPY "${SOURCE}/${part}" DESTINATION "${WORK}/repository")
endforeach()

# The real kernels take minutes. This one shows that nvcc gets the architectures, and that the runtime is linked.
file(WRITE "${WORK}/repository/src/gpu_drivers.cu" [[
#include "no_gpu_drivers.cpp"
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 860
#error "not the architecture that was asked for"
#endif
__global__ void kernel() {}
]])
set(git git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false)
run(${git} init --quiet --initial-branch=main)
run(${git} add .)
run(${git} commit --quiet --message=snapshot)

set(settings -DMICROGPT_USE_CUDA=OFF)
set(compiled no_gpu_drivers.cpp)
if(NVCC)
  set(settings "-DCMAKE_CUDA_COMPILER=${NVCC}" -DCMAKE_CUDA_ARCHITECTURES=86)
  set(compiled microgpt_cuda_engine_kernels)
endif()
run(${configure} -S "${CMAKE_CURRENT_LIST_DIR}/embedder" -B build "-DSOURCE=${SOURCE}"
    "-DREPOSITORY=file://${WORK}/repository" ${settings})
run("${CMAKE_COMMAND}" --build build --target consumer)
expect_compiled(build chat_templates.cpp cpu_driver.cpp empty.cpp engine.cpp loaders.cpp main.cpp ${compiled})
expect_names("driver" build/consumer)
