# Packs a build folder in which nothing was built, and asks the package for versions, with and without nlohmann/json.
# A project that links microgpt_cuda::engine then builds it from the installed sources.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

run(${configure} -S "${SOURCE}" -B unbuilt -DMICROGPT_USE_CUDA=OFF -DMICROGPT_BUILD_TESTS=OFF "-DCLI11_DIR=${CLI11_DIR}")
run("${CMAKE_COMMAND}" --build unbuilt --target package)
expect_compiled(unbuilt)
unpack(prefix "${WORK}/unbuilt" "microgpt_cuda-${VERSION}")
run("${CMAKE_COMMAND}" -E compare_files "${SOURCE}/CHANGELOG.md" "${prefix}/share/doc/microgpt_cuda/CHANGELOG.md")

set(ask ${configure} -S "${CMAKE_CURRENT_LIST_DIR}/asker" -B asker "-DCMAKE_PREFIX_PATH=${prefix}")
# A project that was written for any earlier release accepts this one.
foreach(released 0.1 0.1.0 0.2 0.2.0)
  expect(success "Got ${VERSION}, which links [^\n]*nlohmann_json" ${ask} -DWANTED=${released})
endforeach()
foreach(later 0.99 9.0)
  expect(failure "requested[ \n]+version[ \n]+\"${later}\".*version: ${VERSION}" ${ask} -DWANTED=${later})
endforeach()

expect(failure "needs utf8proc" ${ask} -DWANTED=0.1 -DCOMPONENTS=unicode -DMICROGPT_USE_UTF8PROC=OFF)
expect(success "Got ${VERSION}" ${ask} -DWANTED=0.1 -DCOMPONENTS=unicode -UMICROGPT_USE_UTF8PROC)

expect(success "found no nlohmann/json[^\n]*install" ${ask} -DWANTED=0.1 -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)
run("${CMAKE_COMMAND}" --build asker)
expect_compiled(asker main.cpp)

run(${configure} -S "${SOURCE}/examples/consumer" -B build "-DCMAKE_PREFIX_PATH=${prefix}" -DMICROGPT_USE_CUDA=OFF)
run("${CMAKE_COMMAND}" --build build)
expect_compiled(build chat_templates.cpp cpu_driver.cpp engine.cpp loaders.cpp main.cpp no_gpu_drivers.cpp)
expect_names("^cpu driver .*built without CUDA" build/consumer)
