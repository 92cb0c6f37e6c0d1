// The `microgpt` command: its options, and its exit status.
#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/signals.hpp"
#include "common/drivers.hpp"
#include "common/models.hpp"
#include "microgpt_cuda/io/file.hpp"

namespace {

using namespace cli::flags;
using microgpt::detail::message;

constexpr int failure = 1;
constexpr int wrong_call = 2;

std::vector<int> parse_ids(const std::string& text) {
  std::vector<int> ids;
  for (const std::string& id : CLI::detail::split(text, ',')) {
    ids.push_back(parse_number<int>(CLI::detail::trim_copy(id), "an id in --prompt-ids"));
  }
  return ids;
}

void parse_bias(const std::string& text, std::map<int, float>& biases) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) {
    throw microgpt::ArgumentError("--logit-bias is " + microgpt::detail::quote(text) +
                                  ", but must be an id and a number, such as 13=-2.5");
  }
  const int id = parse_number<int>(text.substr(0, equals), "the id in --logit-bias");
  const bool has_plus = text[equals + 1] == '+' && text[equals + 2] != '-';
  const float bias =
      parse_number<float>(text.substr(equals + (has_plus ? 2 : 1)), "the bias in --logit-bias");
  if (!biases.emplace(id, bias).second)
    throw microgpt::ArgumentError(message("--logit-bias names id ", id, " twice; give it once"));
}

void add_type_option(CLI::App& command, microgpt::LoadOptions& load) {
  const auto choose = [&load](const std::string& text) { programs::set_dtype(load, text); };
  command
      .add_option_function<std::string>(
          "--dtype", choose, "The weights' type; w4g32, say, has 4 bits in groups of 32 [the file's own]")
      ->check(CLI::IsMember(programs::dtypes));
}

void add_model_options(CLI::App& command, cli::Arguments& arguments) {
  using microgpt::Activation;
  using microgpt::RawOrder;
  microgpt::LoadOptions& load = arguments.load;
  add_text(
      command, "MODEL", arguments.model,
      "A Hugging Face folder or cached name, a GGUF file or a microGPT file; the names model if left out");
  add_number<int>(command, "--context", load.context, "Use only this much of the model's context");
  add_type_option(command, load);
  add(command, "--lora", load.lora, "A PEFT adapter to merge into the weights", [](const std::string& text) {
    return std::filesystem::path(text);
  })->type_name("DIR");

  command.option_defaults()->group("What a checkpoint leaves unsaid");
  add_number<int>(command, "--heads", load.heads, "Attention heads");
  add_named<Activation>(command, "--activation", load.activation, "The MLP's activation",
                        {{"relu", Activation::relu}, {"relu2", Activation::relu2}});
  add_named<bool>(command, "--embedding-norm", load.embedding_norm, "Whether RMSNorm follows the embedding",
                  {{"yes", true}, {"no", false}});
  add_text(command, "--vocab", load.vocabulary, "The characters in order, with no special token");
  add_number<int>(command, "--start-token", load.start_token, "The id that starts a text");
  add_number<int>(command, "--end-token", load.end_token, "The id that ends a text");
  add_text(command, "--tensors", load.tensors, "Which set of tensors, in JSON that holds several");
  add_named<RawOrder>(command, "--raw-order", load.raw_order, "Read bare floats, with lm_head here",
                      {{"head-last", RawOrder::head_last}, {"head-third", RawOrder::head_third}});
  add_number<int>(command, "--raw-layers", load.raw_layers, "Their layers [1]");
  add_number<int>(command, "--raw-width", load.raw_width, "Their width [16]");
  add_number<int>(command, "--raw-context", load.raw_context, "Their context [16]");
  command.option_defaults()->group("Options");
}

void add_execution_options(CLI::App& command, cli::Arguments& arguments) {
  add_choice(command, "--driver", arguments.driver, "What runs the model", programs::drivers);
  add_choice(command, "--kernel", arguments.kernel, "The persistent driver's kernel", programs::kernels);
  add_number<int>(command, "--streams", arguments.streams,
                  "The most samples in flight at once [the driver's choice]");
  add_number<int>(command, "--threads", arguments.placement.threads,
                  "The cpu driver's threads [one for each core]");
  add_number<int>(command, "--device", arguments.placement.device, "Which GPU, counted from 0 [0]");
}

void add_template_options(CLI::App& command, cli::Arguments& arguments) {
  command
      .add_option("--template-args", arguments.template_arguments,
                  "More variables for the chat template, such as tools or enable_thinking")
      ->type_name("JSON");
  add_text(command, "--chat-template", arguments.chat_template, "Another chat template than the model's")
      ->type_name("FILE");
}

void add_prompt_options(CLI::App& command, cli::Arguments& arguments) {
  auto* text = add_text(command, "--prompt", arguments.prompt, "Text to start from");
  auto* file = add_file(command, "--prompt-file", arguments.prompt_file, "The same from a file");
  auto* ids =
      add(command, "--prompt-ids", arguments.prompt_ids, "Ids such as 26,0,13, fed as given", &parse_ids);
  text->excludes(file)->excludes(ids);
  file->excludes(ids);
  add_file(command, "--messages", arguments.messages,
           "A JSON array of roles and contents, for the chat template")
      ->excludes(text, file, ids);
  add_template_options(command, arguments);
}

void add_draft_option(CLI::App& command, cli::Arguments& arguments) {
  add_number<int>(command, "--draft", arguments.draft,
                  "The most guessed tokens in a step; 0 is off, and the text is the same [as many as gain]");
}

void add_server_options(CLI::App& command, cli::Arguments& arguments) {
  server::Settings& settings = arguments.server;
  command.add_option("--host", settings.host, "The address to listen on; 0.0.0.0 is all")
      ->capture_default_str();
  add_number<int>(command, "--port", settings.port, "0 is any that is free [8080]");
  add_text(command, "--api-key", settings.api_key, "What clients must send [MICROGPT_API_KEY, or none]");
  command.add_option("--model-name", settings.model_name, "What clients see it called [MODEL's last part]");
  add_number<int>(command, "--max-connections", settings.max_connections, "Any more get a 429 [512]");
  add_number<int>(command, "--timeout", settings.timeout_seconds,
                  "A client's seconds to send a request, or to read on [30]");
  add_number<int>(command, "--max-queue", settings.capacity.waiting,
                  "The most samples that wait their turn [1024]");
  command.add_flag_callback(
      "--no-reuse-prefix", [&settings] { settings.reuse_prefix = false; },
      "Keep no prompt's KV cache for later requests");
  add_draft_option(command, arguments);
  add_template_options(command, arguments);
}

void add_sampling_options(CLI::App& command, cli::Arguments& arguments) {
  add_number<int>(command, "--max-tokens", arguments.overrides.max_tokens,
                  "The most new tokens in a sample [the context; a folder, outside a chat: 128]");
  microgpt::detail::for_each_sampler_option([&](auto option) {
    using Value = typename decltype(option)::Value;
    add_number<Value>(command, cli::flag_for(option.name), arguments.overrides.*option.given, option.help);
  });
  add_repeatable(command, "--logit-bias", "Add B to this id's logit, where -inf bans it",
                 [&arguments](const std::string& text) { parse_bias(text, arguments.logit_bias); })
      ->type_name("ID=B");
  add_repeatable(command, "--stop", "End a sample before this text", [&arguments](const std::string& text) {
    arguments.stop.push_back(text);
  })->type_name("TEXT");
  auto* schema =
      add_file(command, "--json-schema", arguments.json_schema, "The new text is JSON of this schema");
  auto* regex = add_text(command, "--regex", arguments.regex, "The new text matches this, as a whole");
  add_file(command, "--grammar", arguments.grammar, "The new text follows this GBNF grammar")
      ->excludes(schema, regex);
  schema->excludes(regex);
  add_number<std::uint64_t>(command, "--seed", arguments.overrides.seed,
                            "The same seed gives the same samples [random]");
  add_draft_option(command, arguments);
  command.add_flag("--json", arguments.json, "Write each sample as a line of JSON");
  add_number<int>(command, "--logprobs", arguments.logprobs,
                  "Add each token's log-probability to it, with this many best ids");
  command.add_flag("--prompt-logprobs", arguments.prompt_logprobs, "The same for the prompt's tokens");
}

void run_command(const CLI::App& command, void (*run)(const cli::Arguments&), cli::Arguments& arguments) {
  arguments.command = command.get_name();
  for (const CLI::Option* option : command.parse_order()) arguments.given.insert(option->get_name());
  if (run == cli::generate) std::signal(SIGINT, SIG_DFL);  // a script can stop it in the background too
  if (run != cli::convert) cli::watch_signals();           // that one holds them back while it writes
  run(arguments);
}

void add_commands(CLI::App& app, cli::Arguments& arguments) {
  const auto add_command = [&](const char* name, const char* help,
                               void (*run)(const cli::Arguments&)) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    command.callback([&command, run, &arguments] { run_command(command, run, arguments); });
    add_model_options(command, arguments);
    if (run != cli::convert && run != cli::tokenize) add_execution_options(command, arguments);
    return command;
  };

  CLI::App& generate = add_command("generate", "Write samples, one a line", cli::generate);
  add_prompt_options(generate, arguments);
  add_number<std::uint64_t>(generate, "-n,--samples", arguments.overrides.samples,
                            "How many samples [20; a folder: 1]");
  add_number<std::uint64_t>(generate, "--first-sample", arguments.first_sample, "The first one's number [0]");
  add_sampling_options(generate, arguments);
  generate.add_flag("--heal", arguments.heal, "Draw the prompt's last token again, as it may stop in a word");
  add_file(generate, "--prompts-file", arguments.lines, "One sample for each line")
      ->excludes("--prompt", "--prompt-file", "--prompt-ids", "--messages", "--samples");

  CLI::App& chat = add_command("chat", "Answer each line of standard input, as one conversation", cli::chat);
  chat.get_option("MODEL")->required()->description("A Hugging Face folder or cached name, or a GGUF file");
  add_text(chat, "--system", arguments.system, "The system prompt [the template's own, if it has one]");
  add_template_options(chat, arguments);
  add_sampling_options(chat, arguments);

  CLI::App& choose = add_command("choose", "Write each choice's probability after a prompt", cli::choose);
  add_prompt_options(choose, arguments);
  add_repeatable(choose, "--choice", "A text that may follow, with any space before it",
                 [&arguments](const std::string& text) { arguments.choices.push_back(text); })
      ->type_name("TEXT")
      ->required();
  choose.add_flag("--json", arguments.json, "Write one JSON array");

  add_server_options(add_command("serve", "Answer OpenAI clients over HTTP", cli::serve), arguments);

  CLI::App& score =
      add_command("score", "Write each line's log-probability, and their perplexity", cli::score);
  add_file(score, "--file", arguments.lines, "The texts, one a line")->required();
  score.add_flag("--whole", arguments.whole, "Take the file as one text, in windows of the context");
  score.add_flag("--json", arguments.json, "Write one JSON object");

  add_prompt_options(
      add_command("logits", "Write the logits at each position of a prompt, as JSON", cli::logits),
      arguments);
  add_prompt_options(add_command("tokenize", "Write the ids that a prompt is fed as, as JSON", cli::tokenize),
                     arguments);
  add_command("info", "Describe a model, and the driver that would run it", cli::info);

  CLI::App& convert =
      add_command("convert", "Write a checkpoint as a model file that leaves nothing unsaid", cli::convert);
  convert.get_option("MODEL")->required();
  convert.add_option("OUT", arguments.output, "The .safetensors file to write")->required();
}

int fail(const std::string& cause, int status) {
  std::cerr << "microgpt: " << microgpt::detail::printable(cli::with_flags(cause)) << '\n';
  return status;
}

}  // namespace

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);  // a write then fails, and the GPU is left in order
  cli::Arguments arguments;
  CLI::App app{"Runs small language models on a GPU or the CPU.", "microgpt"};
  app.set_version_flag("--version", MICROGPT_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app, arguments);

  try {
    app.parse(words_for(app, argc, argv));
    cli::end_if_interrupted();
  } catch (const CLI::Success& help) {
    std::ostringstream text;
    app.exit(help, text);
    cli::print(text.str());
    cli::flush();
    return 0;
  } catch (const CLI::ParseError& error) {
    const auto named = app.get_subcommands();
    const std::string command = named.empty() ? "" : named[0]->get_name() + " ";
    return fail(message(error.what(), "; see microgpt ", command, "--help"), wrong_call);
  }
  return app.get_subcommands().empty()
             ? fail("name a command, such as generate; see microgpt --help", wrong_call)
             : 0;
} catch (const cli::OutputClosed&) {
  cli::end_if_interrupted();
  return 0;
} catch (const microgpt::ArgumentError& error) {
  return fail(error.what(), wrong_call);
} catch (const microgpt::detail::OptionError& error) {
  return fail(error.what(), wrong_call);
} catch (const std::bad_alloc&) {
  return fail("out of memory; use a smaller model or input", failure);
} catch (const std::exception& error) {
  return fail(error.what(), failure);
}
