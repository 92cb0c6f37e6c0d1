# Packs this build, unpacks it elsewhere, and builds the consumer example against the library that it holds.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

run("${CMAKE_CPACK_COMMAND}" --config "${BINARY}/CPackConfig.cmake" -B "${WORK}")
unpack(prefix "${WORK}" "microgpt_cuda-${VERSION}-${PLATFORM}")
set(MICROGPT "${prefix}/bin/microgpt")

set(consumer ${configure} -S "${SOURCE}/examples/consumer" -B build "-DCMAKE_PREFIX_PATH=${prefix}")
if(NVCC)
  set(ENV{CUDACXX} "${NVCC}")
else()
  list(APPEND consumer -DMICROGPT_USE_CUDA=OFF)
endif()

# The prebuilt library needs no nlohmann/json, even to load a model.
expect(success "engine is prebuilt" ${consumer} -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)
run("${CMAKE_COMMAND}" --build build)
expect_compiled(build main.cpp)
expect_names("driver" build/consumer)

# Where it does not suit, the project would build its own.
expect(success "is built with" ${consumer} -DMICROGPT_USE_PREBUILT=OFF)
list(APPEND consumer -DMICROGPT_USE_PREBUILT=ON)
expect(success "is built with[^\n]*without utf8proc" ${consumer} -DMICROGPT_USE_UTF8PROC=OFF)
list(APPEND consumer -UMICROGPT_USE_UTF8PROC)
if(NVCC)
  expect(success "is built with the CPU driver alone" ${consumer} -DMICROGPT_USE_CUDA=OFF)
  list(APPEND consumer -DMICROGPT_USE_CUDA=ON)
  expect(success "is built with CUDA [0-9.]+ for architectures 999" ${consumer} -DCMAKE_CUDA_ARCHITECTURES=999)
  list(APPEND consumer -UCMAKE_CUDA_ARCHITECTURES)
endif()
expect(success "engine is prebuilt" ${consumer})

file(GLOB_RECURSE record "${prefix}/*/built_for.cmake")
file(READ "${record}" original)
set(changes "built_cuda 11.8" "built_platform Other" "built_version 0.0.1")
if(NVCC)
  list(APPEND changes "built_cuda \${cuda_version}.1")
endif()
foreach(change IN LISTS changes)
  file(WRITE "${record}" "${original}set(${change})\n")
  expect(success "is built with" ${consumer})
endforeach()
