# What the tests that are CMake scripts share. Including it leaves the folder WORK empty.
cmake_minimum_required(VERSION 3.22)

file(REMOVE_RECURSE "${WORK}")
file(MAKE_DIRECTORY "${WORK}")
unset(ENV{CMAKE_BUILD_TYPE})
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
