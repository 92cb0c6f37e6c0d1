// What the command line says, and the commands that act on it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/model/chat_template.hpp"
#include "microgpt_cuda/overrides.hpp"
#include "server/server.hpp"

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

  std::optional<std::string> messages;       ///< a file
  std::optional<std::string> chat_template;  ///< a file
  std::string template_arguments;
  std::optional<std::string> system;
  std::vector<std::string> choices;

  microgpt::Overrides overrides;
  std::map<int, float> logit_bias;
  std::optional<int> logprobs;
  bool prompt_logprobs = false;
  std::uint64_t first_sample = 0;
  std::vector<std::string> stop;
  bool heal = false;
  std::optional<std::string> json_schema;  ///< a file
  std::optional<std::string> regex;
  std::optional<std::string> grammar;  ///< a file
  std::optional<int> draft;
  bool json = false;

  std::string driver = "auto";
  std::string kernel = "auto";
  int streams = 0;
  microgpt::Placement placement;

  server::Settings server;

  std::string command;
  std::set<std::string> given;  ///< the options, by their long names
};

// inputs.cpp

microgpt::Model read_model(const Arguments& arguments);
bool runs_on_cpu(const Arguments& arguments);
microgpt::Engine make_engine(const Arguments& arguments, microgpt::Model model,
                             const microgpt::Capacity& capacity = {});

/// The model's own options, but for those that the command line gives.
microgpt::Options options_for(const Arguments& arguments, const microgpt::Model& model);

// texts.cpp. A file's text is kept exactly, except for microGPT, which reads it as its trainer does.

enum class Length { within_context, any };

/// A file's text exactly as it is, but in UTF-8.
std::string read_text(const std::string& path);

/// A file as a message names it.
std::string name_of(const std::string& path);

/// For microGPT: composed, as the trainer has it. A model that was trained elsewhere may have only the
/// characters of the text as it is, or decomposed.
std::string spelled_for(const microgpt::Model& model, std::string_view text);

/// The prompt's ids. What the model refuses is a wrong call if it was typed, and a failure if a file held it.
std::vector<int> read_prompt(const Arguments& arguments, const microgpt::Model& model,
                             Length length = Length::within_context);

/// The file as one text to score, in windows of the context.
std::vector<microgpt::Prompt> read_windows(const std::string& path, const microgpt::Model& model);

/// Calls `use` for each line that is not empty. An ArgumentError from it gets the line's number.
void read_lines(const std::string& path, const microgpt::Model& model,
                const std::function<void(const std::string&)>& use);

// messages.cpp

microgpt::TemplateOptions template_options(const Arguments& arguments);

struct ChatPrompt {
  std::vector<int> ids;
  std::optional<std::string> end_of_turn;
};

/// The file of `--messages`, put through the template with the opening of the answer.
ChatPrompt read_messages(const Arguments& arguments, const microgpt::Model& model, Length length);

// constraints.cpp

/// Null if the arguments have none.
std::shared_ptr<const microgpt::Constraint> read_constraint(const Arguments& arguments,
                                                            const microgpt::Model& model);

/// Whether a sample ended before its constraint allowed.
bool is_cut_off(const microgpt::Sample& sample, const microgpt::Options& options);

// samples.cpp

/// A sample as one line.
std::string to_json(const microgpt::Sample& sample, const microgpt::Options& options);

/// Why a sample stopped, in words.
const char* explain(microgpt::Finish finish);

// notices.cpp

/// Such as --min-p for min_p.
std::string flag_for(const char* option);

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

/// Says how to chat, if the model is for that and is given a text with none of its markers.
void report_plain_prompt(const Arguments& arguments, const microgpt::Model& model,
                         const std::vector<int>& ids);

// The commands.

void generate(const Arguments& arguments);
void chat(const Arguments& arguments);
void choose(const Arguments& arguments);
void serve(const Arguments& arguments);
void score(const Arguments& arguments);
void logits(const Arguments& arguments);
void tokenize(const Arguments& arguments);
void info(const Arguments& arguments);
void convert(const Arguments& arguments);

}  // namespace cli
