# What the tests that are CMake scripts share. Including it leaves the folder WORK empty.
cmake_minimum_required(VERSION 3.22)

file(REMOVE_RECURSE "${WORK}")
file(MAKE_DIRECTORY "${WORK}")
unset(ENV{CMAKE_BUILD_TYPE})
unset(ENV{CUDAARCHS})
set(configure "${CMAKE_COMMAND}" "-DCMAKE_CXX_COMPILER=${CXX}" "-Dnlohmann_json_DIR=${JSON_DIR}")

function(run)
  execute_process(COMMAND ${ARGV} WORKING_DIRECTORY "${WORK}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Runs a command, which must end as `outcome` says, success or failure, and print something that matches `pattern`.
function(expect outcome pattern)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${WORK}" RESULT_VARIABLE status OUTPUT_VARIABLE output
                  ERROR_VARIABLE output)
  set(actual failure)
  if(status EQUAL 0)
    set(actual success)
  endif()
  if(NOT actual STREQUAL outcome OR NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "Expected ${outcome} and '${pattern}', but got ${actual} and\n${output}")
  endif()
endfunction()

# Unpacks `name`.tar.gz from `folder` into a path with a space, and gives the prefix that it holds.
function(unpack prefix folder name)
  file(ARCHIVE_EXTRACT INPUT "${folder}/${name}.tar.gz" DESTINATION "${WORK}/unpacked here")
  file(REMOVE_RECURSE "${folder}/_CPack_Packages") # where it was installed, to which nothing may refer
  set(${prefix} "${WORK}/unpacked here/${name}" PARENT_SCOPE)
endfunction()

# Runs a consumer, which must print the names that the command MICROGPT does, and match `pattern` on standard error.
function(expect_names pattern)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${WORK}" OUTPUT_VARIABLE actual ERROR_VARIABLE said)
  execute_process(COMMAND "${MICROGPT}" generate -n 3 --seed 0 OUTPUT_VARIABLE expected COMMAND_ERROR_IS_FATAL ANY)
  if(NOT actual STREQUAL expected OR NOT said MATCHES "${pattern}")
    message(FATAL_ERROR "The consumer printed\n${said}${actual}in place of '${pattern}' and\n${expected}")
  endif()
endfunction()

# The build in `folder` must have compiled the sources with these names, given in alphabetical order, and no other.
function(expect_compiled folder)
  file(GLOB_RECURSE objects "${WORK}/${folder}/*.o")
  list(FILTER objects EXCLUDE REGEX "/CompilerId")
  list(TRANSFORM objects REPLACE ".*/(.*)\\.o$" "\\1")
  list(SORT objects)
  if(NOT "${objects}" STREQUAL "${ARGN}")
    message(FATAL_ERROR "${folder} compiled '${objects}' in place of '${ARGN}'")
  endif()
endfunction()
