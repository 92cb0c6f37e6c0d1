file(GLOB_RECURSE headers RELATIVE "${PROJECT_SOURCE_DIR}/include" CONFIGURE_DEPENDS
     "${PROJECT_SOURCE_DIR}/include/*.hpp" "${PROJECT_SOURCE_DIR}/include/*.cuh")

# Every header compiles alone with the host compiler. Only a .cuh may use CUDA, which is the stand-in here.
add_library(headers_alone OBJECT)
target_link_libraries(headers_alone PRIVATE microgpt_cuda)
target_compile_options(headers_alone PRIVATE -O0)
set(stand_in "${PROJECT_SOURCE_DIR}/tests/simt/include" "${PROJECT_SOURCE_DIR}/tests")
set(all "")
foreach(header IN LISTS headers)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"${header}\"\n")
  target_sources(headers_alone PRIVATE "${source}")
  if(header MATCHES "\\.cuh$")
    set_source_files_properties("${source}" PROPERTIES INCLUDE_DIRECTORIES "${stand_in}" COMPILE_OPTIONS -Wno-unknown-pragmas)
  endif()
  if(MICROGPT_HAS_CUDA OR header MATCHES "\\.hpp$")
    string(APPEND all "#include \"${header}\"\n")
  endif()
endforeach()

# nvcc, if it is there, compiles all the headers as one file. Linking that object twice shows what two such files
# would: any definition that lacks `inline`.
set(together "${CMAKE_CURRENT_BINARY_DIR}/together.cpp")
if(MICROGPT_HAS_CUDA)
  set(together "${CMAKE_CURRENT_BINARY_DIR}/together.cu")
endif()
file(CONFIGURE OUTPUT "${together}" CONTENT "${all}")
add_library(headers_together OBJECT "${together}")
target_link_libraries(headers_together PRIVATE microgpt_cuda)
target_compile_options(headers_together PRIVATE $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O0,-O0>)

file(CONFIGURE OUTPUT main.cpp CONTENT "int main() {}\n")
add_executable(headers_test "${CMAKE_CURRENT_BINARY_DIR}/main.cpp")
target_link_libraries(headers_test PRIVATE headers_together)
target_link_options(headers_test PRIVATE $<TARGET_OBJECTS:headers_together>)
add_dependencies(headers_test headers_alone)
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
  set_tests_properties("package.${name}" PROPERTIES COST 100) # long, so start it first
endfunction()

if(MICROGPT_INSTALL)
  add_consumer_test("find_package works from an install that has been moved" install)
endif()
add_consumer_test("add_subdirectory works and builds nothing of ours" subdirectory)
add_consumer_test("FetchContent works from a git URL and builds nothing of ours" git)
