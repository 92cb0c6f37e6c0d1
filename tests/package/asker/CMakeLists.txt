# Asks for the version WANTED and any COMPONENTS, and uses a header that needs no nlohmann/json.
cmake_minimum_required(VERSION 3.22)
project(asker LANGUAGES CXX)

find_package(microgpt_cuda ${WANTED} REQUIRED ${COMPONENTS})
get_target_property(libraries microgpt_cuda::microgpt_cuda INTERFACE_LINK_LIBRARIES)
message(STATUS "Got ${microgpt_cuda_VERSION}, which links ${libraries}")

file(CONFIGURE OUTPUT main.cpp CONTENT "#include \"microgpt_cuda/core/philox.hpp\"\nint main() {}\n")
add_executable(asker "${CMAKE_CURRENT_BINARY_DIR}/main.cpp")
target_link_libraries(asker PRIVATE microgpt_cuda::microgpt_cuda)
