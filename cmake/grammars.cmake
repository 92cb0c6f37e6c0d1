# The optional component microgpt_cuda::grammars: src/grammars and XGrammar's C++ core, as one static library.
# It is built from source, since it must be told to report what it ignores, and to print nothing.
set(MICROGPT_XGRAMMAR_DIR "" CACHE PATH "XGrammar 0.2.9's unpacked source package, in place of a download")

function(microgpt_add_grammars)
  set(url https://files.pythonhosted.org/packages/3a/2f/5bf8e8fa6619cff534932f79b0abc81a417d354bc5093252c1a6081d0a93)
  microgpt_find_component(folder XGRAMMAR FOR Constraints URL ${url}/xgrammar-0.2.9.tar.gz INSIDE xgrammar-0.2.9
                          SHA256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
  if(NOT folder)
    return()
  endif()

  file(GLOB sources "${folder}/cpp/*.cc" "${folder}/cpp/support/*.cc" "${folder}/cpp/converter_ext/*.cc")
  add_library(microgpt_xgrammar OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(microgpt_xgrammar SYSTEM PUBLIC "${folder}/include" "${folder}/3rdparty/dlpack/include"
                                                             "${folder}/3rdparty/picojson")
  target_compile_definitions(microgpt_xgrammar PRIVATE XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_LOG_CUSTOMIZE=1)
  target_compile_features(microgpt_xgrammar PRIVATE cxx_std_17)
  target_compile_options(microgpt_xgrammar PRIVATE -w)
  # Together its files take a third of the time. One has a name that another has too.
  set_target_properties(microgpt_xgrammar PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  set_source_files_properties("${folder}/cpp/converter_ext/minimax_m3.cc" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

  add_library(microgpt_cuda_grammars STATIC "${PROJECT_SOURCE_DIR}/src/grammars/compiler.cpp")
  add_library(microgpt_cuda::grammars ALIAS microgpt_cuda_grammars)
  target_link_libraries(microgpt_cuda_grammars PUBLIC microgpt_cuda PRIVATE microgpt_xgrammar)
  target_compile_definitions(microgpt_cuda_grammars PUBLIC MICROGPT_XGRAMMAR)
  set_target_properties(microgpt_xgrammar microgpt_cuda_grammars PROPERTIES POSITION_INDEPENDENT_CODE ON)
  microgpt_note_licences(xgrammar "${folder}/LICENSE" "${folder}/NOTICE"
                         "${folder}/3rdparty/picojson/picojson.h") # which holds its own
endfunction()
