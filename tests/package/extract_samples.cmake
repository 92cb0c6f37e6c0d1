# Writes the ```cpp blocks of Markdown pages as one header, whose errors point at the pages:
#   cmake -DOUTPUT=<file> -DPAGES=<absolute paths> -P extract_samples.cmake
# Each block gets a namespace of its own, and its #include lines go to the top. One that defines a function, a template
# or a namespace stands as it is. Any other is statements, and becomes the body of a function.
#
# A comment just above a block declares what it takes for granted:
#   <!-- given: using namespace microgpt; Engine& engine, int count -->
# What ends with a semicolon goes before the block, and the rest is that function's parameters.
# With `given on the device:` it is a __device__ function.
cmake_minimum_required(VERSION 3.22)

set(function_head "[A-Za-z_][^\n=(;]* [A-Za-z_0-9]+\\([^;{()]*\\)( [a-z]+)* {")
set(whole_declaration "\n(template|namespace [A-Za-z_0-9: ]*{|__global__|__device__|${function_head})")

# A #line directive for where `text`, the start of `page`, ends.
function(line_after result text)
  string(REGEX REPLACE "[^\n]+" "" newlines "\n${text}")
  string(LENGTH "${newlines}" line)
  set(${result} "#line ${line} \"${page}\"\n" PARENT_SCOPE)
endfunction()

# Adds `code`, which follows `above` in `page`, to `includes` and `samples`.
function(add_sample above code)
  line_after(at_code "${above}")
  set(at_given "${at_code}")
  set(qualifier "")
  set(parameters "")
  set(declarations "")
  string(FIND "${above}" "<!--" start REVERSE)
  if(start GREATER -1)
    string(SUBSTRING "${above}" 0 ${start} before_comment)
    string(SUBSTRING "${above}" ${start} -1 comment)
    string(REGEX REPLACE "-->[ \n]*```cpp *\n$" "" comment "${comment}")
    if(NOT comment MATCHES "-->" AND comment MATCHES "^<!-- given( on the device)?:(.*;)?(.*)")
      if(CMAKE_MATCH_1)
        set(qualifier "__device__ ")
      endif()
      set(declarations "${CMAKE_MATCH_2}")
      set(parameters "${CMAKE_MATCH_3}")
      line_after(at_given "${before_comment}")
    endif()
  endif()

  # Each becomes an empty line, so that the numbers of the others stay.
  string(REGEX REPLACE "\n *#include[^\n]*" "\n" body "\n${code}")
  string(REGEX REPLACE "\n *([^ #\n]|#[^i]|#if)[^\n]*" "\n" only_includes "\n${code}")
  string(SUBSTRING "${only_includes}" 1 -1 only_includes)
  set(includes "${includes}${at_code}${only_includes}\n" PARENT_SCOPE)

  set(opening "${qualifier}void statements(${parameters}) {")
  set(closing "}")
  if(body MATCHES "${whole_declaration}")
    set(opening "")
    set(closing "")
  endif()
  string(SUBSTRING "${body}" 1 -1 body)
  set(sample "${at_given}${declarations}${opening}\n${at_code}${body}\n${closing}")
  set(samples "${samples}namespace sample_${count} {\n${sample}\n}\n" PARENT_SCOPE)
endfunction()

set(count 0)
foreach(page IN LISTS PAGES)
  file(READ "${page}" rest)
  set(above "")
  while(rest MATCHES "(^|\n) *```cpp *\n")
    string(FIND "${rest}" "${CMAKE_MATCH_0}" start)
    string(LENGTH "${CMAKE_MATCH_0}" length)
    math(EXPR start "${start} + ${length}")
    string(SUBSTRING "${rest}" 0 ${start} prose)
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(APPEND above "${prose}")
    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)
    math(EXPR count "${count} + 1")
    add_sample("${above}" "${code}")
  endwhile()
endforeach()
if(count EQUAL 0)
  message(FATAL_ERROR "The pages hold no ```cpp block: ${PAGES}")
endif()

# A sample need not use what it declares, and its `main` need not return. The file is touched only if it changes.
file(WRITE "${OUTPUT}.new" "${includes}
#ifdef __NVCC__
#pragma nv_diag_suppress declared_but_not_referenced, set_but_not_used, implicit_return_from_non_void_function
#endif
#pragma GCC diagnostic ignored \"-Wreturn-type\"
namespace code_samples {
${samples}}
")
file(COPY_FILE "${OUTPUT}.new" "${OUTPUT}" ONLY_IF_DIFFERENT)
