#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "common/timing.hpp"

namespace cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

/// The first Ctrl-C ends the output after a whole line. A second ends the program at once.
void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = 1; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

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
  bool wanted_ = isatty(STDERR_FILENO) != 0 && isatty(STDOUT_FILENO) == 0;
  programs::Stopwatch stopwatch_;
  std::uint64_t total_;
  std::uint64_t done_ = 0;
  std::uint64_t next_look_ = 0;
  double shown_at_ = 0;
};

std::string to_json(const microgpt::Sample& sample) {
  return nlohmann::ordered_json{
      {"text", sample.text}, {"tokens", sample.tokens}, {"finish", name(sample.finish)}}
      .dump();
}

/// Writes the text of one sample as it is made.
void write_one(microgpt::Engine& engine, const microgpt::Prompts& prompts, const microgpt::Options& options,
               bool json, std::uint64_t& tokens) {
  const auto samples = engine.stream(prompts, options, [&](const microgpt::Token& token) {
    ++tokens;
    if (!json) print(token.text);
    flush();
    return interrupted == 0;
  });
  print(json ? to_json(samples.at(0)) + "\n" : "\n");
}

void write_many(microgpt::Engine& engine, const microgpt::Prompts& prompts, const microgpt::Options& options,
                bool json, std::uint64_t& tokens) {
  Progress progress(options.samples);
  engine.generate(prompts, options, [&](const microgpt::Sample& sample) {
    tokens += sample.drawn();
    json ? print(to_json(sample)) : print(sample.text);
    print("\n");
    progress.count_one();
    return interrupted == 0;
  });
}

}  // namespace

void generate(const Arguments& arguments) {
  microgpt::Options options = arguments.options;
  options.sampling.seed = arguments.seed ? *arguments.seed : std::random_device{}();
  validate(options);
  microgpt::Engine engine = make_engine(arguments);
  microgpt::Prompts prompts = read_prompt(arguments);
  if (arguments.lines) {
    prompts = read_lines(*arguments.lines, [&](const microgpt::Prompt& line) { line.ids(engine.model()); });
    options.samples = prompts.list.size();
  }

  if (!arguments.lines) prompts.list[0].ids(engine.model());  // so that a refusal is the only line written
  report_assumptions(engine.model());

  catch_interrupts();
  programs::Timing timing;
  const programs::Stopwatch stopwatch;
  try {
    (options.samples == 1 ? write_one : write_many)(engine, prompts, options, arguments.json, timing.tokens);
    flush();
  } catch (const OutputClosed&) {
    std::clearerr(stdout);  // the reader has had enough, and may still want the seed
  }
  timing.seconds = stopwatch.seconds();

  std::cerr << describe(engine.info()) << "\nseed " << options.sampling.seed << ", " << timing.tokens
            << " tokens, " << std::fixed << std::setprecision(0) << timing.rate() << " tok/s\n";
  if (interrupted != 0) std::raise(SIGINT);  // so that a calling shell stops too
}

}  // namespace cli
