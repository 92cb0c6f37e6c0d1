# Every header compiles alone, with the plain compiler if it is an .hpp. One more file includes them all, so
# each is also linked from two files.
file(GLOB_RECURSE headers RELATIVE "${PROJECT_SOURCE_DIR}/include" CONFIGURE_DEPENDS
     "${PROJECT_SOURCE_DIR}/include/*.hpp" "${PROJECT_SOURCE_DIR}/include/*.cuh")
set(all_extension cu)
if(NOT MICROGPT_HAS_CUDA)
  list(FILTER headers EXCLUDE REGEX "\\.cuh$")
  set(all_extension cpp)
endif()

add_executable(headers_test)
target_link_libraries(headers_test PRIVATE microgpt_cuda)
target_compile_options(headers_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
set(all "")
foreach(header IN LISTS headers)
  string(REGEX REPLACE "\\.hpp$" ".cpp" source "${header}")
  string(REGEX REPLACE "\\.cuh$" ".cu" source "${source}")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"${header}\"\n")
  target_sources(headers_test PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${source}")
  string(APPEND all "#include \"${header}\"\n")
endforeach()
file(CONFIGURE OUTPUT all.${all_extension} CONTENT "${all}int main() {}\n")
target_sources(headers_test PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/all.${all_extension}")
add_test(NAME "package.every header compiles alone and links from two files" COMMAND headers_test)

# A consumer, built the way `route` says, must print what our own program does.
function(add_consumer_test name route)
  add_test(
    NAME "package.${name}"
    COMMAND
      "${CMAKE_COMMAND}" -DROUTE=${route} "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DBINARY=${PROJECT_BINARY_DIR}"
      "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/${route}" "-DMICROGPT=$<TARGET_FILE:microgpt>" "-DCXX=${CMAKE_CXX_COMPILER}"
      "-DNVCC=$<$<BOOL:${MICROGPT_HAS_CUDA}>:${CMAKE_CUDA_COMPILER}>" "-DARCHITECTURES=${CMAKE_CUDA_ARCHITECTURES}"
      "-DJSON_DIR=${nlohmann_json_DIR}" -P "${CMAKE_CURRENT_SOURCE_DIR}/build_consumer.cmake")
endfunction()

if(MICROGPT_INSTALL)
  add_consumer_test("find_package works from an install that has been moved" install)
endif()
add_consumer_test("add_subdirectory works and builds nothing of ours" subdirectory)
add_consumer_test("FetchContent works from a git URL and builds nothing of ours" git)
