# Holds the one-file sample's names to those of the command's CPU driver. With NVCC it first builds the sample, alone in
# a folder, and else it runs PROGRAM.
if(NVCC)
  file(REMOVE_RECURSE "${WORK}")
  file(COPY "${SAMPLE}" DESTINATION "${WORK}")
  execute_process(COMMAND "${NVCC}" microgpt_sample.cu WORKING_DIRECTORY "${WORK}" COMMAND_ERROR_IS_FATAL ANY)
  set(PROGRAM "${WORK}/a.out")
endif()

execute_process(COMMAND "${PROGRAM}" 3 OUTPUT_VARIABLE output ERROR_VARIABLE errors RESULT_VARIABLE status)
if(NVCC AND NOT REQUIRE_GPU AND status EQUAL 1 AND errors MATCHES "^this needs a GPU")
  return()
endif()

execute_process(COMMAND "${MICROGPT}" generate --driver cpu --seed 0 -n 3 OUTPUT_VARIABLE names
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\n" " " names "${names}")
set(row " +[0-9]+ tok/s +[0-9.]+x  ${names}\n")
if(NOT status EQUAL 0 OR NOT output MATCHES "\nnaive${row}persistent${row}$")
  message(FATAL_ERROR "Both rows should end in '${names}', but the sample printed:\n${output}${errors}")
endif()
