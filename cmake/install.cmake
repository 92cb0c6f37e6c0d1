# The installed package. Every path in it is relative, so the install can be moved.
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/microgpt_cuda")
set(weights_dir "${CMAKE_INSTALL_DATADIR}/microgpt_cuda/weights")

configure_package_config_file(cmake/microgpt_cudaConfig.cmake.in microgpt_cudaConfig.cmake
                              INSTALL_DESTINATION "${package_dir}" PATH_VARS weights_dir)
write_basic_package_version_file(microgpt_cudaConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(TARGETS microgpt_cuda EXPORT microgpt_cudaTargets)
install(EXPORT microgpt_cudaTargets NAMESPACE microgpt_cuda:: DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/microgpt_cudaConfig.cmake" "${PROJECT_BINARY_DIR}/microgpt_cudaConfigVersion.cmake"
        DESTINATION "${package_dir}")
install(DIRECTORY include/microgpt_cuda TYPE INCLUDE)
install(FILES weights/names.safetensors DESTINATION "${weights_dir}")
install(PROGRAMS weights/convert.py weights/train.py weights/model_file.py weights/output_file.py DESTINATION "${weights_dir}")
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(MICROGPT_BUILD_PROGRAMS)
  install(TARGETS microgpt OPTIONAL)
endif()
