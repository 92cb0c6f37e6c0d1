#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"

/// Catch2's main, in a file of its own because it is slow to compile. Returns 0 or 1: Catch2 2 would return
/// the number of failures, which ctest could mistake for the code of a skip.
int run_catch(int argc, char** argv) { return Catch::Session().run(argc, argv) == 0 ? 0 : 1; }
