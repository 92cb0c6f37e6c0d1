# The installed package. Every path in it is relative, so the install can be moved.
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/microgpt_cuda")
set(weights_dir "${CMAKE_INSTALL_DATADIR}/microgpt_cuda/weights")
set(source_dir "${CMAKE_INSTALL_DATADIR}/microgpt_cuda/src")
set(library_dir "${CMAKE_INSTALL_LIBDIR}/microgpt_cuda")

configure_package_config_file(cmake/microgpt_cudaConfig.cmake.in microgpt_cudaConfig.cmake
                              INSTALL_DESTINATION "${package_dir}"
                              PATH_VARS weights_dir source_dir library_dir CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(microgpt_cudaConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(TARGETS microgpt_cuda EXPORT microgpt_cudaTargets)
install(EXPORT microgpt_cudaTargets NAMESPACE microgpt_cuda:: DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/microgpt_cudaConfig.cmake" "${PROJECT_BINARY_DIR}/microgpt_cudaConfigVersion.cmake"
        DESTINATION "${package_dir}")
install(DIRECTORY include/microgpt_cuda TYPE INCLUDE)
install(FILES weights/names.safetensors DESTINATION "${weights_dir}")
install(PROGRAMS weights/convert.py weights/train.py weights/model_file.py weights/output_file.py DESTINATION "${weights_dir}")
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(MICROGPT_BUILD_PROGRAMS)
  install(TARGETS microgpt OPTIONAL)
endif()

# microgpt_cuda::engine: always its sources, and the library if that has been built. The record of what it was built
# for is put in place by the build, since the settings may change afterwards.
set(engine_record "${PROJECT_BINARY_DIR}/built_for.cmake")
get_target_property(built_for microgpt_cuda_engine MICROGPT_BUILT_FOR)
file(CONFIGURE OUTPUT "${engine_record}.next" CONTENT "set(built_version ${PROJECT_VERSION})\n${built_for}")
add_custom_command(TARGET microgpt_cuda_engine POST_BUILD VERBATIM
                   COMMAND "${CMAKE_COMMAND}" -E copy "${engine_record}.next" "${engine_record}"
                   BYPRODUCTS "${engine_record}")
install(FILES cmake/engine.cmake cmake/installed_engine.cmake cmake/unicode.cmake DESTINATION "${package_dir}")
install(DIRECTORY src/ DESTINATION "${source_dir}")
install(FILES $<TARGET_FILE:microgpt_cuda_engine> DESTINATION "${library_dir}" RENAME libengine.a OPTIONAL)
install(FILES "${engine_record}" DESTINATION "${library_dir}" OPTIONAL)

if(TARGET microgpt_cuda_grammars)
  install(FILES $<TARGET_FILE:microgpt_cuda_grammars> DESTINATION "${library_dir}" RENAME libgrammars.a OPTIONAL)
endif()
microgpt_install_licences("${CMAKE_INSTALL_DOCDIR}")
