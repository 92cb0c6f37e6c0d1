# `cpack`, or the target `package`, packs the install as a .tar.gz. Neither builds anything: the archive holds the
# compiled library and the command if they have been built, and its name then ends with the platform.
set(CPACK_GENERATOR TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_FILE_NAME "${PROJECT_NAME}-${PROJECT_VERSION}")

set(CPACK_PROJECT_CONFIG_FILE "${PROJECT_BINARY_DIR}/archive_name.cmake")
file(CONFIGURE OUTPUT "${CPACK_PROJECT_CONFIG_FILE}" @ONLY CONTENT [[
if(EXISTS "@engine_record@") # the command is never built without the library
  string(APPEND CPACK_PACKAGE_FILE_NAME "-@CMAKE_SYSTEM_NAME@-@CMAKE_SYSTEM_PROCESSOR@")
endif()
]])

set(CMAKE_SKIP_PACKAGE_ALL_DEPENDENCY ON)
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON) # with make, packing depends on whatever installing does

# Out of CMake's sight, so that there is no `package_source`, which would pack the build folders too.
set(CPACK_SOURCE_OUTPUT_CONFIG_FILE "${PROJECT_BINARY_DIR}/CMakeFiles/CPackSourceConfig.cmake")
include(CPack)
