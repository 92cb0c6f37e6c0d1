// What the command line says, and the commands that act on it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load_options.hpp"

namespace cli {

struct Arguments {
  std::optional<std::string> model;
  microgpt::LoadOptions load;
  std::optional<int> context;
  std::string output;

  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::vector<int>> prompt_ids;
  std::optional<std::string> lines;  ///< a file with a prompt, or a text to score, on each line

  microgpt::Options options{20, 0, {}, {}};
  std::optional<std::uint64_t> seed;
  bool json = false;

  std::string driver = "auto";
  std::string kernel = "auto";
  std::string dtype = "f32";
  microgpt::Placement placement;
};

// inputs.cpp

microgpt::Model read_model(const Arguments& arguments);
microgpt::Engine make_engine(const Arguments& arguments);
microgpt::Prompt read_prompt(const Arguments& arguments);

/// The lines that are not blank, without the space around them. `check` sees each, and may throw an
/// ArgumentError, which then gets the line's number.
std::vector<std::string> read_lines(const std::string& path,
                                    const std::function<void(const std::string&)>& check);

/// What the loader guessed, in one line.
std::string assumptions(const microgpt::Model& model);
void report_assumptions(const microgpt::Model& model);

// The commands.

void generate(const Arguments& arguments);
void score(const Arguments& arguments);
void logits(const Arguments& arguments);
void info(const Arguments& arguments);
void convert(const Arguments& arguments);

}  // namespace cli
