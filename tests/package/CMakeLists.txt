file(GLOB_RECURSE headers RELATIVE "${PROJECT_SOURCE_DIR}/include" CONFIGURE_DEPENDS
     "${PROJECT_SOURCE_DIR}/include/*.hpp" "${PROJECT_SOURCE_DIR}/include/*.cuh")

# Every header compiles alone with the host compiler. Only a .cuh may use CUDA, which is the stand-in here.
# Other libraries' largest headers are precompiled, since they would take most of the time.
foreach(target headers_alone io_headers_alone)
  add_library(${target} OBJECT)
  target_link_libraries(${target} PRIVATE microgpt_cuda)
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <memory> <sstream> <string> <vector>)
endforeach()
target_precompile_headers(io_headers_alone PRIVATE <nlohmann/json.hpp>)
set(stand_in "${PROJECT_SOURCE_DIR}/tests/simt/include" "${PROJECT_SOURCE_DIR}/tests")
set(all "")
foreach(header IN LISTS headers)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"${header}\"\n")
  if(header MATCHES "^microgpt_cuda/io/")
    target_sources(io_headers_alone PRIVATE "${source}")
  else()
    target_sources(headers_alone PRIVATE "${source}")
  endif()
  if(header MATCHES "\\.cuh$")
    set_source_files_properties("${source}" PROPERTIES INCLUDE_DIRECTORIES "${stand_in}" COMPILE_OPTIONS -Wno-unknown-pragmas)
  endif()
  if(MICROGPT_HAS_CUDA OR header MATCHES "\\.hpp$")
    string(APPEND all "#include \"${header}\"\n")
  endif()
endforeach()

# nvcc, if it is there, compiles all the headers and a whole program as one file. Only here does it compile every
# kernel without microgpt_cuda::engine.
set(together "${CMAKE_CURRENT_BINARY_DIR}/together.cpp")
set(program cpu_only.cpp)
if(MICROGPT_HAS_CUDA)
  set(together "${CMAKE_CURRENT_BINARY_DIR}/together.cu")
  set(program minimal.cpp)

  # The pages' code samples follow the headers there, where they cost little more.
  file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
  set(samples "${CMAKE_CURRENT_BINARY_DIR}/samples.cuh")
  set(script "${CMAKE_CURRENT_SOURCE_DIR}/extract_samples.cmake")
  add_custom_command(OUTPUT "${samples}" DEPENDS ${pages} "${script}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${samples}" "-DPAGES=${pages}" -P "${script}")
  string(APPEND all "#include \"${samples}\"\n")
endif()
string(APPEND all "#include \"${PROJECT_SOURCE_DIR}/examples/${program}\"\n")
file(CONFIGURE OUTPUT "${together}" CONTENT "${all}")
add_library(headers_together OBJECT "${together}" ${samples})
target_link_libraries(headers_together PRIVATE microgpt_cuda)
target_compile_options(headers_together PRIVATE $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O0,-O0>)
target_compile_definitions(headers_together PRIVATE WEIGHTS_DIR="${microgpt_cuda_WEIGHTS_DIR}")

# Linking that object twice shows what two such files would: any definition that lacks `inline`.
add_executable(headers_twice)
target_link_libraries(headers_twice PRIVATE headers_together)
set(twin "${CMAKE_CURRENT_BINARY_DIR}/twin.o") # in which `main` and the samples, which are not inline, give way
add_custom_command(TARGET headers_twice PRE_LINK VERBATIM
                   COMMAND "${CMAKE_OBJCOPY}" --wildcard --weaken-symbol=*code_samples* --weaken-symbol=main
                           $<TARGET_OBJECTS:headers_together> "${twin}")
target_link_options(headers_twice PRIVATE "${twin}")

add_executable(headers_test)
target_link_libraries(headers_test PRIVATE headers_together)
add_dependencies(headers_test headers_alone io_headers_alone headers_twice)
set(name "package.every header compiles alone and links from two files, and a header-only program prints names")
add_test(NAME "${name}" COMMAND headers_test "${microgpt_cuda_WEIGHTS_DIR}/names.safetensors")
set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "(^|driver.*\n)([a-z]+\n)+$")

# One program, with the headers alone and with the compiled loaders, which have utf8proc.
function(add_normalize_test name target library pattern)
  add_executable(${target} normalize.cpp)
  target_link_libraries(${target} PRIVATE ${library})
  target_compile_options(${target} PRIVATE -O0)
  add_test(NAME "package.${name}" COMMAND ${target} "${CMAKE_CURRENT_SOURCE_DIR}/nfc")
  set_tests_properties("package.${name}" PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}")
endfunction()
add_normalize_test("without utf8proc, only a text that NFC may change is refused" normalize_alone microgpt_cuda
                   "^assumed [^\n]*NFC[^\n]*\n0 1 2 3 \n[^\n]*NFC[^\n]*utf8proc[^\n]*microgpt_cuda::unicode")
add_normalize_test("the compiled loaders normalize" normalize_compiled engine_without_gpu "^0 1 2 3 \n0 1 \n$")

# A test that is a CMake script. It gets a folder of its own, and any further definitions.
function(add_script_test name script)
  string(MAKE_C_IDENTIFIER "${name}" folder)
  add_test(
    NAME "package.${name}"
    COMMAND
      "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DBINARY=${PROJECT_BINARY_DIR}" -DVERSION=${PROJECT_VERSION}
      "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/${folder}" "-DCXX=${CMAKE_CXX_COMPILER}" "-DJSON_DIR=${nlohmann_json_DIR}"
      ${ARGN} -P "${CMAKE_CURRENT_SOURCE_DIR}/${script}")
endfunction()

add_script_test("includes follow the layers" check_layers.cmake "-DROOT=${PROJECT_SOURCE_DIR}/include/microgpt_cuda")
add_script_test("the check of the layers reports each broken rule" check_layers_test.cmake)
add_script_test("a mistake in a code sample is reported at its line of the page" extract_samples_test.cmake)
string(REPLACE ";" "$<SEMICOLON>" flags "${host_warnings}")
add_script_test("a new value of an enum, or __shared__ on the stand-in, fails to compile" compile_errors_test.cmake
                "-DFLAGS=${flags}")
if(MICROGPT_HAS_CUDA)
  add_script_test("a project can enable CUDA in one subfolder alone" mixed_test.cmake "-DNVCC=${CMAKE_CUDA_COMPILER}")
endif()

# A script that builds a consumer, which must print what our own program does.
function(add_consumer_test name script)
  add_script_test("${name}" ${script} "-DMICROGPT=$<TARGET_FILE:microgpt>"
                  "-DNVCC=$<$<BOOL:${MICROGPT_HAS_CUDA}>:${CMAKE_CUDA_COMPILER}>" ${ARGN})
  set_tests_properties("package.${name}" PROPERTIES COST 100) # long, so start it first
endfunction()

if(MICROGPT_INSTALL AND PROJECT_IS_TOP_LEVEL)
  add_consumer_test("find_package gives the prebuilt engine from the archive, where that suits" built_archive_test.cmake
                    -DPLATFORM=${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
                    -DHAS_GRAMMARS=$<TARGET_EXISTS:microgpt_cuda_grammars>)
  add_consumer_test("an archive of the headers needs no build, checks versions, does without JSON and builds the engine"
                    headers_archive_test.cmake "-DCLI11_DIR=${CLI11_DIR}")
endif()
add_consumer_test("add_subdirectory builds the CPU-only example and nothing of ours" subdirectory_test.cmake)
add_consumer_test("FetchContent builds the engine from a git URL, for a project that has only C++" git_test.cmake)
