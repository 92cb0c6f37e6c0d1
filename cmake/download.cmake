# Pinned downloads of the optional components.

# Unpacks the archive at `url` into `folder`, unless that is there. If it cannot be had, there is no folder.
function(microgpt_unpack_download folder url sha256)
  if(EXISTS "${folder}")
    return()
  endif()
  message(STATUS "Downloading ${url}")
  file(DOWNLOAD "${url}" "${folder}.download" STATUS ignored INACTIVITY_TIMEOUT 30)
  file(SHA256 "${folder}.download" hash)
  if(hash STREQUAL sha256)
    file(ARCHIVE_EXTRACT INPUT "${folder}.download" DESTINATION "${folder}.part")
    file(GLOB conda_contents "${folder}.part/pkg-*.tar.zst") # a conda package holds a second archive
    if(conda_contents)
      file(ARCHIVE_EXTRACT INPUT "${conda_contents}" DESTINATION "${folder}.part")
    endif()
    file(RENAME "${folder}.part" "${folder}")
  endif()
  file(REMOVE "${folder}.download")
endfunction()

# Sets `result` to the folder of the component `name`: MICROGPT_<name>_DIR, or else `inside` the download.
# It is empty where MICROGPT_USE_<name> is off. Left unset, the component is tried for the programs.
function(microgpt_find_component result name)
  cmake_parse_arguments(its "" "FOR;URL;SHA256;INSIDE" "" ${ARGN})
  set(${result} "" PARENT_SCOPE)
  if(NOT MICROGPT_USE_${name} AND (DEFINED MICROGPT_USE_${name} OR NOT MICROGPT_BUILD_PROGRAMS))
    return()
  endif()
  set(folder "${MICROGPT_${name}_DIR}")
  if(NOT folder)
    string(TOLOWER "${name}" place)
    microgpt_unpack_download("${PROJECT_BINARY_DIR}/_deps/${place}" "${its_URL}" ${its_SHA256})
    set(folder "${PROJECT_BINARY_DIR}/_deps/${place}/${its_INSIDE}")
  endif()
  set(severity WARNING)
  if(MICROGPT_USE_${name} OR MICROGPT_${name}_DIR)
    set(severity FATAL_ERROR)
  endif()
  if(EXISTS "${folder}")
    set(${result} "${folder}" PARENT_SCOPE)
  else()
    message(${severity} "${its_FOR} cannot be built, since ${its_URL} could not be had. Set MICROGPT_${name}_DIR to "
                        "its folder ${its_INSIDE}, or MICROGPT_USE_${name} to OFF.")
  endif()
endfunction()

# Notes the files that must go wherever the code of the component `name` goes.
function(microgpt_note_licences name)
  set_property(GLOBAL APPEND PROPERTY MICROGPT_LICENSED ${name})
  set_property(GLOBAL PROPERTY MICROGPT_LICENCES_${name} ${ARGN})
endfunction()

# Installs them under `destination`. Further arguments go to install().
function(microgpt_install_licences destination)
  get_property(names GLOBAL PROPERTY MICROGPT_LICENSED)
  foreach(name IN LISTS names)
    get_property(files GLOBAL PROPERTY MICROGPT_LICENCES_${name})
    install(FILES ${files} DESTINATION "${destination}/${name}" OPTIONAL ${ARGN})
  endforeach()
endfunction()
