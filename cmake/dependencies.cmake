# Each dependency comes from the system if it is there, and from a pinned download otherwise.
include(FetchContent)

# Macros, so that what find_package sets reaches the caller.
macro(microgpt_download name repository tag)
  message(STATUS "${name} is not installed: downloading ${tag}. scripts/demo and scripts/test install it instead.")
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON)
  FetchContent_MakeAvailable(${name})
endmacro()

macro(microgpt_find_json)
  if(NOT TARGET nlohmann_json::nlohmann_json)
    find_package(nlohmann_json 3.10 QUIET)
  endif()
  if(NOT TARGET nlohmann_json::nlohmann_json)
    # The installed package needs it, so a downloaded copy is installed beside it.
    set(JSON_Install ${MICROGPT_INSTALL} CACHE BOOL "Install nlohmann/json")
    set(JSON_SystemInclude ON CACHE BOOL "Include nlohmann/json as system headers")
    microgpt_download(nlohmann_json nlohmann/json v3.11.3)
  endif()
endmacro()

macro(microgpt_find_cli11)
  find_package(CLI11 QUIET)
  if(NOT TARGET CLI11::CLI11)
    microgpt_download(CLI11 CLIUtils/CLI11 v2.4.2)
  endif()
endmacro()

# It is optional, so it is downloaded only where MICROGPT_USE_UTF8PROC is on.
macro(microgpt_find_utf8proc)
  microgpt_add_unicode(GLOBAL)
  if(MICROGPT_USE_UTF8PROC AND NOT TARGET microgpt_cuda::unicode)
    set(UTF8PROC_INSTALL OFF CACHE BOOL "Install utf8proc")
    microgpt_download(utf8proc JuliaStrings/utf8proc v2.9.0)
    microgpt_add_unicode(GLOBAL)
  endif()
endmacro()

# Version 2.13 and version 3 both work.
macro(microgpt_find_catch2)
  find_package(Catch2 QUIET)
  if(NOT TARGET Catch2::Catch2)
    microgpt_download(Catch2 catchorg/Catch2 v3.7.1)
    list(APPEND CMAKE_MODULE_PATH "${catch2_SOURCE_DIR}/extras")
  endif()
  include(Catch)
endmacro()
