# Runs PROGRAM, which may write the file SCRATCH, and holds its output to the file EXPECTED.
execute_process(COMMAND "${PROGRAM}" "${SCRATCH}" OUTPUT_VARIABLE actual COMMAND_ERROR_IS_FATAL ANY)
file(READ "${EXPECTED}" expected)
if(NOT actual STREQUAL expected)
  message(FATAL_ERROR "The program printed\n${actual}in place of\n${expected}")
endif()
