// The rows that time what a conversation or a server waits for.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <iomanip>
#include <iostream>
#include <memory>

#include "common/timing.hpp"
#include "run.hpp"

namespace bench {
namespace {

using namespace microgpt;

/// The seconds that `action` takes, in each of the timed runs after a warm-up. `prepare` comes before each.
/// A run is the mean of `calls` of them, which is steadier where one is short.
template <class Prepare, class Action>
std::vector<double> time_runs(int calls, Prepare prepare, Action action) {
  std::vector<double> runs(1 + timed_runs);
  for (double& seconds : runs) {
    for (int call = 0; call < calls; ++call) {
      prepare();
      const programs::Stopwatch stopwatch;
      action();
      seconds += stopwatch.seconds() / calls;
    }
  }
  return {runs.begin() + 1, runs.end()};
}

Measurement in_microseconds(std::vector<double> seconds, const ModelWorkload& workload, std::string detail) {
  for (double& value : seconds) value *= 1e6;
  return {seconds, std::move(detail), {{"workload", describe(workload)}}};
}

/// What this program prints when it is started again with `--cold-start name`.
Json run_cold_start(std::string name) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(std::tmpfile(), std::fclose);
  if (!output) throw Error("cannot make a temporary file");
  std::string program = "/proc/self/exe";
  std::string option = "--cold-start";
  char* const words[] = {program.data(), option.data(), name.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  pid_t child = 0;
  int status = posix_spawn(&child, program.c_str(), &actions, nullptr, words, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0 || waitpid(child, &status, 0) != child || status != 0)
    throw Error("the new process failed");
  if (std::fseek(output.get(), 0, SEEK_SET) != 0) throw Error("cannot read the new process's output");
  return Json::parse(output.get());
}

}  // namespace

Measurement measure_session(const ModelWorkload& workload) {
  ModelRun run(workload);
  Session session = run.engine.session(workload.prompt_length + 1 + workload.new_tokens);
  Sampling sampling = workload.sampling;
  sampling.seed = run.generator();
  const auto feed_prompt = [&] {
    session.assign(run.random_ids(workload.prompt_length));
    session.step(sampling);
  };
  const auto steps = [&] {
    for (int step = 0; step < workload.new_tokens; ++step) session.step(sampling);
  };
  feed_prompt();
  steps();
  check_drawn(run, session.tokens(), workload.prompt_length, sampling, 0);
  std::vector<double> rates = time_runs(1, feed_prompt, steps);
  for (double& value : rates) value = workload.new_tokens / value;
  return {rates,
          detail::message("`Session::step` at temperature ", sampling.temperature, ", after a prompt of ",
                          workload.prompt_length),
          {{"workload", describe(workload)}}};
}

Measurement measure_first_tokens(const ModelWorkload& workload) {
  ModelRun run(workload);
  Prompts prompts;
  std::vector<Sample> samples;
  const auto renew = [&] { prompts = run.new_prompts(workload.prompts, workload.prompt_length); };
  const auto generate = [&] { samples = run.engine.generate(prompts, {1, 0, 1, workload.sampling}); };
  renew();
  generate();
  run.last_prompt.push_back(samples.back().tokens.at(0));
  check_drawn(run, run.last_prompt, workload.prompt_length, workload.sampling, samples.back().number);
  return in_microseconds(
      time_runs(10, renew, generate), workload,
      detail::message("The first tokens of ", workload.prompts, " prompts of ", workload.prompt_length));
}

Measurement measure_prefill(const ModelWorkload& workload) {
  constexpr int checked = 2304;  // a whole chunk, and a short one over its keys and values
  ModelRun run(workload);
  Ids ids = run.random_ids(checked);
  const auto last_logits = [&](auto&& engine) {
    Session session = engine.session(checked + 1);
    session.feed(ids);
    return std::vector<float>(session.logits());
  };
  const std::vector<float> expected = last_logits(run.reference.get());
  const std::vector<float> found = last_logits(run.engine);
  for (std::size_t token = 0; token < expected.size(); ++token) {
    if (std::abs(found[token] - expected[token]) <= run.tolerance()) continue;
    throw Error(detail::message("logit ", token, " is ", found[token], ", and the CPU's ", expected[token]));
  }
  const auto renew = [&] { ids = run.random_ids(workload.prompt_length); };
  const auto generate = [&] { run.engine.generate(ids, {1, 0, 1, workload.sampling}); };
  renew();
  generate();  // a shape's graph is captured when it comes a second time, which is then the warm-up
  return in_microseconds(time_runs(1, renew, generate), workload,
                         detail::message("The first token after a prompt of ", workload.prompt_length));
}

Measurement measure_turn(const ModelWorkload& workload) {
  ModelRun run(workload);
  Session session = run.engine.session(workload.cached + workload.prompt_length + 1);
  session.feed(run.random_ids(workload.cached));
  session.logits();
  Ids turn;
  const auto renew = [&] {
    session.rewind(workload.cached);
    turn = run.random_ids(workload.prompt_length);
  };
  const auto answer = [&] {
    session.feed(turn);
    session.step(workload.sampling);
  };
  renew();
  answer();
  check_drawn(run, session.tokens(), workload.cached + workload.prompt_length, workload.sampling, 0);
  return in_microseconds(time_runs(10, renew, answer), workload,
                         detail::message("The first token after ", workload.prompt_length, " new ones on ",
                                         workload.cached, " cached"));
}

void print_cold_start(const std::string& name) {
  for (const ModelWorkload& workload : model_workloads()) {
    if (name != workload.name) continue;
    std::mt19937_64 generator{std::random_device{}()};
    const Model model = programs::random_large_model(workload.config, 0);
    const auto new_prompt = [&] { return random_ids(generator, workload.prompt_length, model.config); };
    const Options options{1, 0, 1, workload.sampling};
    Ids ids = new_prompt();
    const Ids other = new_prompt();

    const programs::Stopwatch stopwatch;
    Engine engine{model, driver_for(workload)};
    const double loaded = stopwatch.seconds();
    const int token = engine.generate(ids, options).at(0).tokens.at(0);
    const double first = stopwatch.seconds();
    engine.generate(other, options);
    const double second = stopwatch.seconds();
    ids.push_back(token);
    std::cout << Json{{"load", loaded}, {"first", first - loaded}, {"second", second - first}, {"ids", ids}}
              << '\n';
    return;
  }
  throw ArgumentError("there is no row " + detail::quote(name));
}

Measurement measure_cold_start(const ModelWorkload& workload) {
  std::vector<double> first;
  std::vector<double> second;
  std::vector<double> load;
  // The first run brings the libraries into the page cache.
  for (int repeat = -1; repeat < timed_runs; ++repeat) {
    const Json times = run_cold_start(workload.name);
    if (repeat < 0) {
      ModelRun run(workload, 0);
      check_drawn(run, times.at("ids").get<Ids>(), workload.prompt_length, workload.sampling, 0);
      continue;
    }
    first.push_back(times.at("first").get<double>());
    second.push_back(1e6 * times.at("second").get<double>());
    load.push_back(1e3 * times.at("load").get<double>());
  }
  Measurement measurement = in_microseconds(
      first, workload,
      detail::message(std::fixed, std::setprecision(0), "A new process's first token, after a prompt of ",
                      workload.prompt_length, ". Its second request takes ", median(second),
                      " us. Making the Engine took ", median(load), " ms, CUDA's start included"));
  measurement.more.update({{"second_us", median(second)}, {"load_ms", median(load)}});
  return measurement;
}

}  // namespace bench
