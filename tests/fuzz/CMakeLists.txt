option(MICROGPT_FUZZ "Link the fuzzer, which needs Clang. scripts/fuzz sets this" OFF)

if(MICROGPT_FUZZ)
  add_executable(fuzz main.cpp)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(fuzz PRIVATE -O1 -g1 ${sanitizers})
  target_compile_definitions(fuzz PRIVATE _GLIBCXX_ASSERTIONS) # ASan misses an index that stays inside a capacity
  target_link_options(fuzz PRIVATE ${sanitizers})
  target_link_libraries(fuzz PRIVATE test_settings)
endif()
