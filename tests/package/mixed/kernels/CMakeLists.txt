enable_language(CUDA)

file(CONFIGURE OUTPUT main.cu CONTENT "${text}")
add_executable(device "${CMAKE_CURRENT_BINARY_DIR}/main.cu")
target_link_libraries(device PRIVATE microgpt_cuda::microgpt_cuda)
