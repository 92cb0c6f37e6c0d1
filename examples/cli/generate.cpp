#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "common/timing.hpp"

namespace cli {
namespace {

std::string to_json(const microgpt::Sample& sample) {
  return nlohmann::ordered_json{
      {"text", sample.text}, {"tokens", sample.tokens}, {"finish", name(sample.finish)}}
      .dump();
}

}  // namespace

void generate(const Arguments& arguments) {
  microgpt::Options options = arguments.options;
  options.sampling.seed = arguments.seed ? *arguments.seed : std::random_device{}();
  validate(options);
  const microgpt::Prompt prompt = read_prompt(arguments);
  microgpt::Engine engine = make_engine(arguments);

  programs::Timing timing;
  const programs::Stopwatch stopwatch;
  engine.generate(prompt, options, [&](const microgpt::Sample& sample) {
    print(arguments.json ? to_json(sample) : sample.text);
    print("\n");
    timing.tokens += sample.drawn();
    return true;
  });
  flush();
  timing.seconds = stopwatch.seconds();

  std::cerr << describe(engine.info()) << "\nseed " << options.sampling.seed << ", " << timing.tokens
            << " tokens, " << std::fixed << std::setprecision(0) << timing.rate() << " tok/s\n";
}

}  // namespace cli
