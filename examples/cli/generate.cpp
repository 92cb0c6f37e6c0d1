#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <iomanip>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/signals.hpp"
#include "common/timing.hpp"
#include "microgpt_cuda/chat.hpp"

namespace cli {
namespace {

/// A count on standard error, where that is a terminal and the samples are going elsewhere.
class Progress {
 public:
  explicit Progress(std::uint64_t total) : total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_at_ > 0) std::cerr << "\r\033[K";
  }

  void count_one() {
    ++done_;
    // Reading the clock costs as much as writing a sample, so a fast run does it less often.
    if (!wanted_ || done_ < next_look_) return;
    next_look_ = done_ + 1 + std::min<std::uint64_t>(done_ / 64, 1000);
    if (stopwatch_.seconds() < shown_at_ + 0.1) return;
    shown_at_ = stopwatch_.seconds();
    std::cerr << '\r' << done_ << " of " << total_ << " samples ("
              << static_cast<int>(100.0 * static_cast<double>(done_) / static_cast<double>(total_)) << "%)";
  }

 private:
  bool wanted_ = isatty(STDERR_FILENO) != 0 && !output_is_terminal();
  programs::Stopwatch stopwatch_;
  std::uint64_t total_;
  std::uint64_t done_ = 0;
  std::uint64_t next_look_ = 0;
  double shown_at_ = 0;
};

/// As ids, so that a refusal comes before the weights are copied, and nothing is tokenized twice.
microgpt::Prompts read_prompts(const Arguments& arguments, const microgpt::Model& model,
                               microgpt::Options& options) {
  if (arguments.messages) {
    const ChatPrompt prompt = read_messages(arguments, model, Length::within_context);
    options = for_answer(options, model, prompt.end_of_turn);
    return prompt.ids;
  }
  if (!arguments.lines) return read_prompt(arguments, model);
  std::vector<microgpt::Prompt> each;
  read_lines(*arguments.lines, model, [&](const std::string& line) {
    each.emplace_back(noting_doubled_start(microgpt::Prompt(line).ids(model), model));
  });
  return each;
}

/// What standard error gets at the end.
struct Report {
  programs::Stopwatch stopwatch;
  std::uint64_t tokens = 0;
  std::uint64_t guessed = 0;
  std::uint64_t cut_off = 0;
  std::string of_one_sample;
  bool broke_a_line = false;
};

bool has_line_end(const std::string& text) {
  return std::any_of(text.begin(), text.end(), [](char byte) { return byte == '\n' || byte == '\r'; });
}

/// Writes the text of one sample as it is made.
void write_one(microgpt::Engine& engine, const microgpt::Prompts& prompts, const microgpt::Options& options,
               bool json, Report& report) {
  double first_token = 0;
  const auto samples = engine.stream(prompts, options, [&](const microgpt::Token& token) {
    if (report.tokens++ == 0) first_token = report.stopwatch.seconds();
    if (!json) print(token.text);
    flush();
    return !interrupted();
  });
  report.guessed = samples.at(0).guessed;
  report.cut_off = is_cut_off(samples.at(0), options) ? 1 : 0;
  print(json ? to_json(samples.at(0), options) + "\n" : "\n");
  report.broke_a_line = !json && !output_is_terminal() && has_line_end(samples.at(0).text);
  report.of_one_sample =
      microgpt::detail::message(", first token after ", std::fixed, std::setprecision(1), 1000 * first_token,
                                " ms, ", explain(samples.at(0).finish));
}

void write_many(microgpt::Engine& engine, const microgpt::Prompts& prompts, const microgpt::Options& options,
                bool json, Report& report) {
  Progress progress(options.samples);
  const bool samples_are_slow = !engine.model().tokenizer.is_characters();
  std::string line;
  engine.generate(prompts, options, [&](const microgpt::Sample& sample) {
    report.tokens += sample.drawn();
    report.guessed += sample.guessed;
    report.cut_off += is_cut_off(sample, options) ? 1 : 0;
    if (json) {
      line = to_json(sample, options);
    } else {
      line = sample.text;  // into the memory of the last one
    }
    report.broke_a_line = report.broke_a_line || (!json && has_line_end(line));
    print(line += '\n');
    if (samples_are_slow) flush();
    progress.count_one();
    return !interrupted();
  });
}

}  // namespace

void generate(const Arguments& arguments) {
  microgpt::Model model = read_model(arguments);
  microgpt::Options options = options_for(arguments, model);
  const microgpt::Prompts prompts = read_prompts(arguments, model, options);
  if (prompts.one_each) options.samples = prompts.list.size();
  microgpt::Engine engine = make_engine(arguments, std::move(model));
  report_notices(arguments, engine.model());
  report_plain_prompt(arguments, engine.model(), prompts.list.at(0).bare_ids(engine.model()));
  if (engine.model().tokenizer.size() == 0 && !arguments.json)
    std::cerr << "the model has no tokenizer, so its samples have no text; --json gives their ids\n";

  set_last_words(microgpt::detail::message("seed ", options.sampling.seed, ", interrupted\n"));
  Report report;
  try {
    (options.samples == 1 ? write_one : write_many)(engine, prompts, options, arguments.json, report);
    flush();
  } catch (const OutputClosed&) {
    std::clearerr(stdout);  // the reader has had enough, and may still want the seed
  }
  const double rate = programs::Timing{report.tokens, report.stopwatch.seconds()}.rate();

  if (report.broke_a_line)
    std::cerr
        << "a sample holds a newline, so it takes several lines; --json gives one line for each sample\n";
  if (report.cut_off > 0)
    std::cerr << report.cut_off << (report.cut_off == 1 ? " answer was" : " answers were")
              << " cut off, and so may not conform; --max-tokens raises the limit\n";
  const std::string drafts =
      report.guessed == 0 ? "" : microgpt::detail::message(", ", report.guessed, " tokens from drafts");
  // In one write, since the watcher of signals may speak too.
  std::cerr << microgpt::detail::message(
      describe(engine.info()), "\nseed ", options.sampling.seed, ", ", report.tokens, " tokens, ", std::fixed,
      std::setprecision(rate < 100 ? 1 : 0), rate, " tok/s", drafts, report.of_one_sample, '\n');
}

}  // namespace cli
