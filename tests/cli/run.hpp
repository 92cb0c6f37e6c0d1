#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/files.hpp"

namespace test {

struct Outcome {
  int status = -1;
  std::string output;
  std::string errors;

  std::vector<std::string> lines() const {
    std::vector<std::string> result;
    std::istringstream stream(output);
    for (std::string line; std::getline(stream, line);) result.push_back(line);
    return result;
  }
};

/// Runs one of the project's programs in an empty folder, with no shell and with every GPU hidden.
/// Its standard output goes to `output_path` if that is given.
inline Outcome run(std::vector<std::string> words, const std::string& input = "",
                   const std::string& output_path = "") {
  const Scratch scratch;
  words[0] = MICROGPT_PROGRAM_DIR "/" + words[0];
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  const std::string output = output_path.empty() ? scratch.path("out") : output_path;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, scratch.write("in", input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, output.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, scratch.path("err").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addchdir_np(&actions, scratch.path().c_str());
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  REQUIRE(error == 0);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents(scratch.path("out")),
          contents(scratch.path("err"))};
}

/// The program wrote nothing but one line with each of `parts`, and ended with `status`.
inline void check_failed(const Outcome& outcome, int status, const std::vector<std::string>& parts) {
  CAPTURE(outcome.errors);
  CHECK(outcome.status == status);
  CHECK(outcome.output.empty());
  check_message(outcome.errors.substr(0, outcome.errors.size() - 1), parts);
}

}  // namespace test
