// What the command line says, and the commands that act on it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load_options.hpp"

namespace cli {

struct Arguments {
  std::optional<std::string> model;
  microgpt::LoadOptions load;
  std::string output;

  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::vector<int>> prompt_ids;
  std::optional<std::string> lines;  ///< a file with a prompt, or a text to score, on each line
  bool whole = false;                ///< whether that file is one text instead

  // What is left out here is the model's own choice.
  std::optional<std::uint64_t> samples;
  std::optional<int> max_tokens;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> repetition_penalty;

  float min_p = 0;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<int, float> logit_bias;
  std::optional<int> logprobs;
  bool prompt_logprobs = false;
  std::optional<std::uint64_t> seed;
  std::uint64_t first_sample = 0;
  std::vector<std::string> stop;
  bool json = false;

  std::string driver = "auto";
  std::string kernel = "auto";
  int streams = 0;
  microgpt::Placement placement;

  std::string command;
  std::set<std::string> given;  ///< the options, by their long names
};

// inputs.cpp

microgpt::Model read_model(const Arguments& arguments);
bool runs_on_cpu(const Arguments& arguments);
microgpt::Engine make_engine(const Arguments& arguments, microgpt::Model model);

// texts.cpp. A file's text is kept exactly, except for microGPT, which reads it as its trainer does.

enum class Length { within_context, any };

/// The prompt's ids. What the model refuses is a wrong call if it was typed, and a failure if a file held it.
std::vector<int> read_prompt(const Arguments& arguments, const microgpt::Model& model,
                             Length length = Length::within_context);

/// The file as one text to score, in windows of the context.
std::vector<microgpt::Prompt> read_windows(const std::string& path, const microgpt::Model& model);

/// Calls `use` for each line that is not empty. An ArgumentError from it gets the line's number.
void read_lines(const std::string& path, const microgpt::Model& model,
                const std::function<void(const std::string&)>& use);

// notices.cpp

/// One of the library's messages, with the command's flags where it names the library's options.
std::string with_flags(std::string text);

/// What the loader guessed, in one line.
std::string assumptions(const microgpt::Model& model);

/// Tells standard error of the options that have no effect.
void report_unused(const Arguments& arguments);

/// The same, and what the loader guessed.
void report_notices(const Arguments& arguments, const microgpt::Model& model);

/// Returns a text's `ids`. The first time that they start with the tokenizer's start token twice, it says so.
std::vector<int> noting_doubled_start(std::vector<int> ids, const microgpt::Model& model);

// The commands.

void generate(const Arguments& arguments);
void score(const Arguments& arguments);
void logits(const Arguments& arguments);
void tokenize(const Arguments& arguments);
void info(const Arguments& arguments);
void convert(const Arguments& arguments);

}  // namespace cli
