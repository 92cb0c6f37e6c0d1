# Packs a build folder in which nothing was built, and asks the package for versions, with and without nlohmann/json.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

run(${configure} -S "${SOURCE}" -B unbuilt -DMICROGPT_USE_CUDA=OFF -DMICROGPT_BUILD_TESTS=OFF "-DCLI11_DIR=${CLI11_DIR}")
run("${CMAKE_COMMAND}" --build unbuilt --target package)
file(GLOB_RECURSE compiled "${WORK}/unbuilt/*.o")
if(compiled)
  message(FATAL_ERROR "Packing compiled ${compiled}")
endif()
unpack(prefix "${WORK}/unbuilt" "microgpt_cuda-${VERSION}")

set(ask ${configure} -S "${CMAKE_CURRENT_LIST_DIR}/asker" -B asker "-DCMAKE_PREFIX_PATH=${prefix}")
expect(success "Got ${VERSION}, which links [^\n]*nlohmann_json" ${ask} -DWANTED=0.1)
foreach(later 0.99 9.0)
  expect(failure "requested[ \n]+version[ \n]+\"${later}\".*version: ${VERSION}" ${ask} -DWANTED=${later})
endforeach()

expect(success "found no nlohmann/json[^\n]*install" ${ask} -DWANTED=0.1 -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)
run("${CMAKE_COMMAND}" --build asker)
