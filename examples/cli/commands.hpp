// What the command line says, and the commands that act on it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/engine.hpp"

namespace cli {

struct Arguments {
  std::optional<std::string> model;
  std::optional<int> context;

  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::vector<int>> prompt_ids;

  microgpt::Options options{20, 0, {}, {}};
  std::optional<std::uint64_t> seed;
  bool json = false;

  std::string driver = "auto";
  std::string kernel = "auto";
  std::string dtype = "f32";
  microgpt::Placement placement;
};

// inputs.cpp
microgpt::Engine make_engine(const Arguments& arguments);
microgpt::Prompt read_prompt(const Arguments& arguments);

// generate.cpp
void generate(const Arguments& arguments);

// inspect.cpp
void logits(const Arguments& arguments);
void info(const Arguments& arguments);

}  // namespace cli
