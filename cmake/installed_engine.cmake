# microgpt_cuda::engine in an installed package: the library that came with it if that suits the project, and else one
# that the project builds from the installed sources.
cmake_policy(VERSION 3.22)
include("${CMAKE_CURRENT_LIST_DIR}/engine.cmake")

# Whether the library in `library_dir` can stand for the one that would be built with what microgpt_find_cuda found.
function(microgpt_prebuilt_suits result library_dir)
  set(${result} OFF PARENT_SCOPE)
  if((DEFINED MICROGPT_USE_PREBUILT AND NOT MICROGPT_USE_PREBUILT) OR NOT EXISTS "${library_dir}/built_for.cmake"
     OR NOT EXISTS "${library_dir}/libengine.a")
    return()
  endif()
  include("${library_dir}/built_for.cmake")
  if(NOT built_version VERSION_EQUAL microgpt_cuda_VERSION
     OR NOT built_platform STREQUAL "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
    return()
  endif()

  # It calls utf8proc, or else it lacks what a library built here would have.
  if((built_unicode AND NOT TARGET microgpt_cuda::unicode) OR (NOT built_unicode AND TARGET microgpt_cuda::unicode))
    return()
  endif()

  # An object links with the CUDA runtime of its own toolkit, or of a later one with the same major version.
  string(REGEX REPLACE "\\..*" "" built_major "${built_cuda}")
  string(REGEX REPLACE "\\..*" "" major "${cuda_version}")
  if(NOT major STREQUAL built_major OR cuda_version VERSION_LESS built_cuda)
    return()
  endif()

  foreach(architecture IN LISTS cuda_architectures)
    string(REGEX REPLACE "-(real|virtual)$" "" number "${architecture}")
    if(NOT built_architectures MATCHES "(^|;)${number}(-real|-virtual)?(;|$)")
      return()
    endif()
  endforeach()

  set(${result} ON PARENT_SCOPE)
  if(microgpt_cuda_FIND_QUIETLY)
    return()
  elseif(built_cuda)
    message(STATUS "microgpt_cuda::engine is prebuilt with CUDA ${built_cuda} for architectures ${built_architectures}")
  else()
    message(STATUS "microgpt_cuda::engine is prebuilt with the CPU driver alone")
  endif()
endfunction()

# The target is an imported one either way, so that a project can export targets that link it.
function(microgpt_import_engine library_dir source_dir include_dir)
  microgpt_find_cuda()
  microgpt_prebuilt_suits(prebuilt "${library_dir}")
  if(prebuilt)
    add_library(microgpt_cuda::engine STATIC IMPORTED)
    set_target_properties(microgpt_cuda::engine PROPERTIES IMPORTED_LOCATION "${library_dir}/libengine.a")
    target_compile_definitions(microgpt_cuda::engine INTERFACE MICROGPT_COMPILED)
    target_link_libraries(microgpt_cuda::engine INTERFACE ${cuda_runtime} microgpt_cuda::microgpt_cuda)
    if(TARGET microgpt_cuda::unicode)
      target_link_libraries(microgpt_cuda::engine INTERFACE $<LINK_ONLY:microgpt_cuda::unicode>)
    endif()
  else()
    if(NOT TARGET microgpt_cuda_engine) # another folder may have found the package already
      microgpt_add_engine("${source_dir}" "${include_dir}")
    endif()
    add_library(microgpt_cuda::engine INTERFACE IMPORTED)
    target_link_libraries(microgpt_cuda::engine INTERFACE microgpt_cuda_engine)
  endif()
endfunction()
