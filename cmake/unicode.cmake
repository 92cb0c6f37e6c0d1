# The optional component microgpt_cuda::unicode: utf8proc, and the definition that makes the tokenizers use it.
# An installed package runs this too. So it enables no language, caches nothing and never fails.
cmake_policy(VERSION 3.22)

# Adds the target if utf8proc is there. It is an imported one, so that a project can export targets that link it.
# Pass GLOBAL for one that every folder sees.
function(microgpt_add_unicode)
  if(TARGET microgpt_cuda::unicode OR (DEFINED MICROGPT_USE_UTF8PROC AND NOT MICROGPT_USE_UTF8PROC))
    return()
  elseif(TARGET utf8proc) # downloaded, or brought by the project that includes this one
    add_library(microgpt_cuda::unicode INTERFACE IMPORTED ${ARGN})
    target_link_libraries(microgpt_cuda::unicode INTERFACE utf8proc)
  else()
    # Debian's has no CMake package. The static library comes first, so that a program runs wherever it is copied.
    find_path(UTF8PROC_INCLUDE_DIR utf8proc.h NO_CACHE)
    find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc NO_CACHE)
    if(NOT UTF8PROC_INCLUDE_DIR OR NOT UTF8PROC_LIBRARY)
      return()
    endif()
    add_library(microgpt_cuda::unicode UNKNOWN IMPORTED ${ARGN})
    set_target_properties(microgpt_cuda::unicode PROPERTIES IMPORTED_LOCATION "${UTF8PROC_LIBRARY}"
                                                            INTERFACE_INCLUDE_DIRECTORIES "${UTF8PROC_INCLUDE_DIR}")
  endif()
  target_compile_definitions(microgpt_cuda::unicode INTERFACE MICROGPT_UTF8PROC)
endfunction()
