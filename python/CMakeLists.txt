# The Python package's compiled parts. pip builds this; see ../pyproject.toml.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS src/core.cpp)
target_link_libraries(_core PRIVATE microgpt_common microgpt_cuda::engine microgpt_any_grammars)
target_compile_definitions(_core PRIVATE MICROGPT_VERSION="${PROJECT_VERSION}")

if(MICROGPT_HAS_CUDA)
  target_sources(_core PRIVATE src/operators.cu)
  target_compile_definitions(_core PRIVATE MICROGPT_HAS_CUDA)
endif()
# So that our CUDA runtime and another in the same process, such as PyTorch's, never call into each other.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

add_custom_target(microgpt_python DEPENDS _core microgpt)
install(TARGETS _core DESTINATION microgpt_cuda COMPONENT python)
install(TARGETS microgpt DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT python)
microgpt_install_licences("${SKBUILD_METADATA_DIR}/licenses" COMPONENT python)
