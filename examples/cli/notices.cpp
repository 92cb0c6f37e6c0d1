// What the command tells its user beside its output.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <utility>

#include "cli/commands.hpp"
#include "microgpt_cuda/io/hub_cache.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace cli {

namespace detail = microgpt::detail;

std::string flag_for(const char* option) { return "--" + detail::replace_all(option, "_", "-"); }

std::string with_flags(std::string text) {
  constexpr std::pair<const char*, const char*> flags[] = {
      {"LoadOptions::raw_order = RawOrder::head_last", "--raw-order head-last"},
      {"RawOrder::head_third", "--raw-order head-third"},
      {"LoadOptions::raw_order", "--raw-order"},
      {"LoadOptions::raw_layers", "--raw-layers"},
      {"LoadOptions::raw_width", "--raw-width"},
      {"LoadOptions::raw_context", "--raw-context"},
      {"LoadOptions::context", "--context"},
      {"LoadOptions::heads", "--heads"},
      {"LoadOptions::activation", "--activation"},
      {"LoadOptions::embedding_norm", "--embedding-norm"},
      {"LoadOptions::vocabulary", "--vocab"},
      {"LoadOptions::start_token", "--start-token"},
      {"LoadOptions::end_token", "--end-token"},
      {"LoadOptions::tensors", "--tensors"},
      {"LoadOptions::lora", "--lora"},
      {"TemplateOptions::source", "--chat-template"},
      {"Prompt::windows", "--whole"}};
  text.insert(0, " ");
  for (const auto& [option, flag] : flags) {
    for (const char before : {' ', '('})  // and no quote, which would make it a user's own word
      text = detail::replace_all(text, detail::message(before, option), detail::message(before, flag));
  }
  return text.substr(1);
}

std::string assumptions(const microgpt::Model& model) {
  std::string text;
  for (const std::string& assumption : model.assumptions) text += (text.empty() ? "" : "; ") + assumption;
  return with_flags(text);
}

void report_unused(const Arguments& arguments) {
  std::set<std::string> left = arguments.given;
  const auto note = [&](bool unused, std::initializer_list<const char*> options, const char* reason) {
    for (const char* option : options) {
      if (unused && left.erase(option) != 0)
        std::cerr << "ignored " << option << ", since " << reason << '\n';
    }
  };
  const bool tokenizes = arguments.command == "tokenize";
  std::error_code unknown;
  note(tokenizes && std::filesystem::is_directory(detail::locate(arguments.model.value_or("")), unknown),
       {"--vocab", "--start-token", "--end-token", "--tensors", "--raw-order", "--raw-layers", "--raw-width",
        "--raw-context"},
       "a folder describes itself");
  note(tokenizes, {"--context", "--dtype", "--lora", "--heads", "--activation", "--embedding-norm"},
       "it changes no id");
  note(!arguments.load.raw_order, {"--raw-layers", "--raw-width", "--raw-context"},
       "it goes with --raw-order");
  note(arguments.command == "logits" || arguments.command == "info", {"--streams"},
       "this command is about one sample");
  note(arguments.command == "choose", {"--streams"}, "the choices always run together");
  note(arguments.driver == "cpu", {"--device"}, "the cpu driver uses no GPU");
  note(left.count("--threads") != 0 && !runs_on_cpu(arguments), {"--threads"}, "it is for the cpu driver");
  note(!arguments.messages && arguments.command != "chat" && arguments.command != "serve",
       {"--template-args", "--chat-template"}, "it goes with --messages");
  note(!arguments.json, {"--logprobs", "--prompt-logprobs"}, "it goes with --json");
  detail::for_each_filter_option([&](const auto& filter) {
    note(arguments.overrides.temperature == 0.F, {flag_for(filter.name).c_str()},
         "--temperature 0 always takes the best token");
  });
}

void report_notices(const Arguments& arguments, const microgpt::Model& model) {
  report_unused(arguments);
  if (!model.assumptions.empty()) std::cerr << "assumed " << assumptions(model) << '\n';
}

void report_plain_prompt(const Arguments& arguments, const microgpt::Model& model,
                         const std::vector<int>& ids) {
  if (model.chat_template.empty() || !(arguments.prompt || arguments.prompt_file)) return;
  const auto is_marker = [&](int id) { return id < model.tokenizer.size() && !model.tokenizer.has_text(id); };
  const std::size_t added = model.tokenizer.with_special_tokens({}).size();
  if (static_cast<std::size_t>(std::count_if(ids.begin(), ids.end(), is_marker)) > added) return;
  std::cerr << "this model has a chat template, which a plain prompt goes without; for an answer, use "
               "microgpt chat or --messages\n";
}

std::vector<int> noting_doubled_start(std::vector<int> ids, const microgpt::Model& model) {
  static bool noted = false;
  if (noted || ids.size() < 2 || ids[0] != ids[1]) return ids;
  constexpr int text = -1;
  noted = model.tokenizer.with_special_tokens({text}).front() == ids[0];
  if (noted) {
    std::cerr
        << "the start token, id " << ids[0]
        << ", is doubled: the tokenizer adds it, and the text begins with it too; leave it out of the text\n";
  }
  return ids;
}

}  // namespace cli
