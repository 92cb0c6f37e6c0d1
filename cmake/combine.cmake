# Writes a file that includes several sources, so that the headers they share are read and instantiated once:
#   cmake -DOUTPUT=<file> -DSOURCES=<absolute paths> -P combine.cmake
# Each source gets a namespace of its own, so that its helpers can have any name. Its headers come before that.
# A source that defines something for other files, in a named namespace or as `test::name`, stays global.
cmake_minimum_required(VERSION 3.22)

foreach(source IN LISTS SOURCES)
  file(STRINGS "${source}" lines ENCODING UTF-8 REGEX "^#include (<|.*\\.(h|hpp|cuh)\")")
  cmake_path(GET source PARENT_PATH folder)
  foreach(line IN LISTS lines)
    string(REGEX MATCH "\"([^\"]+)\"" quoted "${line}")
    if(quoted AND EXISTS "${folder}/${CMAKE_MATCH_1}") # the output is not beside it, as the source is
      set(line "#include \"${folder}/${CMAKE_MATCH_1}\"")
    endif()
    string(APPEND headers "${line}\n")
  endforeach()

  set(line "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
  file(STRINGS "${source}" shared REGEX "^namespace [a-z_:]+ {|^[a-z][^(=]* test::[a-z_]+\\(")
  if(shared)
    string(APPEND global "${line}")
  else()
    math(EXPR count "${count} + 1")
    string(APPEND private "namespace file_${count} {\n${line}}\n")
  endif()
endforeach()
file(WRITE "${OUTPUT}" "${headers}${private}${global}")
