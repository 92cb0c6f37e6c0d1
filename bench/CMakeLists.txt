add_executable(microgpt_bench main.cpp generation.cpp)
target_link_libraries(microgpt_bench PRIVATE microgpt_models microgpt_drivers CLI11::CLI11)
