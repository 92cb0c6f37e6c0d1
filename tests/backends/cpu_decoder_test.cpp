#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "common/random_large_model.hpp"
#include "microgpt_cuda/backends/cpu/decoder.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/quantized.hpp"
#include "support/softmax.hpp"

using namespace microgpt;

namespace {

namespace cpu = detail::cpu;

/// Those that this processor has. A test that takes them all reports the others.
std::vector<cpu::InstructionSet> instruction_sets() {
  std::vector<cpu::InstructionSet> sets{cpu::InstructionSet::baseline, cpu::InstructionSet::avx2,
                                        cpu::InstructionSet::avx512};
  while (sets.back() > cpu::best_instruction_set()) {
    WARN("skipped instruction set " << sets.size() - 1 << ", which this processor lacks");
    sets.pop_back();
  }
  return sets;
}

std::vector<int> counting(int count, int first = 0) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// A decoder with all that it needs.
struct Rig {
  static constexpr int page_count = 32;

  cpu::Pool pool;
  cpu::Network network;
  cpu::Cache cache{network.config};
  cpu::Decoder decoder{network, cache, pool};
  std::vector<int> pages = counting(page_count);

  Rig(const Model& model, cpu::InstructionSet set, int threads = 1)
      : pool(threads), network(model, pool, set) {
    REQUIRE(network.instructions == set);
    cache.grow(page_count);
  }

  /// The logits after each of `ids` from `first` on, which are fed `at_once` at a time.
  std::vector<float> logits(const std::vector<int>& ids, int at_once, int first = 0) {
    std::vector<float> all;
    for (int position = first; position < static_cast<int>(ids.size()); position += at_once) {
      const int count = std::min(at_once, static_cast<int>(ids.size()) - position);
      decoder.feed({{&ids[position], count, position, pages.data()}});
      const std::vector<float>& rows = decoder.logits(counting(count)).values;
      all.insert(all.end(), rows.begin(), rows.end());
    }
    return all;
  }

  /// Writes `value` to every key and value of every page.
  void fill_cache(float value) {
    const std::vector<float> row(network.config.kv_width(), value);
    for (int slot = 0; slot < page_count * cpu::Cache::page_size; ++slot) {
      cache.allocate(slot / cpu::Cache::page_size);
      for (int layer = 0; layer < network.config.layers; ++layer)
        cache.write(slot / cpu::Cache::page_size, slot % cpu::Cache::page_size, layer, row.data(),
                    row.data());
    }
  }
};

/// No size is whole vectors or bands, a head spans two bands, and the MLP's rows span two blocks.
Config ragged_llama(int layers) {
  Config config = programs::llama_config(layers, 22, 4, 2, 131, 200, 201);
  config.own_head_size = 38;
  config.type = ElementType::f32;
  config.tied_head = false;
  return config;
}

/// All its layers have that window, where 0 is none.
Config with_window(Config config, int window) {
  detail::tabulate_layers(config);
  for (LayerConfig& layer : config.own_layers) layer.window = window;
  return config;
}

/// Feeds the fixture's tokens, `at_once` at a time, as far as it has all the tensors.
void check_each_tensor(const test::Fixture& fixture, int at_once, cpu::InstructionSet set) {
  Rig rig(fixture.model, set);
  for (int position = 0; position < static_cast<int>(fixture.tensors.at(0).rows.size());
       position += at_once) {
    std::size_t seen = 0;
    const auto check = [&](const char* name, const Matrix& values) {
      const test::Tensor& expected = fixture.tensors.at(seen++);
      CAPTURE(name, position, set);
      CHECK(name == expected.name);
      const auto first = expected.rows.begin() + position;
      test::check_close(values.values, test::Tensor{name, {first, first + at_once}}.flat(), 2e-5);
    };
    rig.decoder.feed({{&fixture.tokens[position], at_once, position, rig.pages.data()}}, check);
    check("logits", rig.decoder.logits(counting(at_once)));
    CHECK(seen == fixture.tensors.size());
  }
}

/// One head of one token in float64, for a model with no rotary positions.
std::vector<double> attended_in_float64(const Config& config, const Matrix& qkv, int token, int head) {
  const int size = config.head_size();
  const float* query = qkv.row(token) + head * size;
  const int key = config.query_width() + head / (config.heads / config.kv_heads()) * size;
  const int window = config.layer(0).window;
  const int first = window > 0 ? std::max(token + 1 - window, 0) : 0;
  std::vector<double> scores;
  for (int seen = first; seen <= token; ++seen)
    scores.push_back(std::inner_product(query, query + size, qkv.row(seen) + key, 0.0) / std::sqrt(size));
  const std::vector<double> weights = test::softmax(scores);
  std::vector<double> mean(size);
  for (int seen = first; seen <= token; ++seen) {
    for (int i = 0; i < size; ++i)
      mean[i] += weights[seen - first] * qkv.row(seen)[key + config.kv_width() + i];
  }
  return mean;
}

double activated_in_float64(Activation activation, double x) {
  switch (activation) {
    case Activation::relu:
      return std::max(x, 0.0);
    case Activation::relu2:
      return x > 0 ? x * x : 0;
    case Activation::gelu:
      return x * std::erfc(-x / std::sqrt(2.0)) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2;
    case Activation::silu:
      break;
  }
  return x / (1 + std::exp(-x));
}

std::vector<float> activated(Activation activation, const std::vector<float>& values,
                             cpu::InstructionSet set) {
  Config config;
  config.activation = activation;
  config.mlp_width = static_cast<int>(values.size());
  Matrix up(1, config.mlp_width);
  up.values = values;
  Matrix hidden;
  cpu::Pool pool(1);
  cpu::activate_hidden(hidden, config, up, {pool, set});
  return hidden.values;
}

/// The f32 model with the weights that `model`, whose tensors are in its 16-bit type, runs with.
Model widened_model(Model model) {
  model.config.type = ElementType::f32;
  if (std::exchange(model.config.int4_layers, false)) test::round_layers_to_int4(model.weights);
  return model;
}

bool is_nan(float value) { return std::isnan(value); }

}  // namespace

TEST_CASE("every intermediate tensor of the CPU decoder matches float64") {
  const test::Fixture fixture = test::fixture(GENERATE("names", "odd"));
  for (const cpu::InstructionSet set : instruction_sets()) check_each_tensor(fixture, 1, set);
}

TEST_CASE("every intermediate tensor of the CPU decoder matches transformers") {
  const std::string name = GENERATE(from_range(test::folder_fixture_names()));
  const test::Fixture fixture = test::folder_fixture(name);
  for (const int at_once : {1, 3}) {
    CAPTURE(name, at_once);
    for (const cpu::InstructionSet set : instruction_sets()) check_each_tensor(fixture, at_once, set);
  }
}

TEST_CASE("the CPU's attention over several pages matches float64, with any window") {
  const cpu::InstructionSet set = GENERATE(from_range(instruction_sets()));
  Config config = ragged_llama(1);
  config.rotary.reset();
  config = with_window(config, GENERATE(0, 1, 3, 16, 33));
  CAPTURE(set, config.layer(0).window);
  Rig rig(programs::random_large_model(config, 1), set);
  const std::vector<int> ids = counting(70);
  std::map<std::string, Matrix> seen;
  rig.decoder.feed({{ids.data(), 70, 0, rig.pages.data()}},
                   [&](const char* name, const Matrix& values) { seen[name] = values; });
  std::vector<double> expected;
  for (int query = 0; query < 70 * config.heads; ++query) {
    const std::vector<double> head =
        attended_in_float64(config, seen.at("qkv"), query / config.heads, query % config.heads);
    expected.insert(expected.end(), head.begin(), head.end());
  }
  test::check_close(seen.at("attended").values, expected, 2e-6);
}

TEST_CASE("the CPU does not read the pages that a window has left behind") {
  const Model model = programs::random_large_model(with_window(ragged_llama(1), 9), 1);
  const std::vector<int> ids = counting(60);
  Rig rig(model, GENERATE(from_range(instruction_sets())));
  rig.logits(counting(40), 40);
  const std::vector<float> expected = rig.logits(ids, 1, 40);
  rig.pages[0] = rig.pages[1] = Rig::page_count - 1;  // which has no memory, so that a read would fault
  for (const int at_once : {1, 20}) CHECK(rig.logits(ids, at_once, 40) == expected);
}

TEST_CASE("the CPU's activations match float64 from tiny to huge inputs, and keep NaN and infinity") {
  const cpu::InstructionSet set = GENERATE(from_range(instruction_sets()));
  const Activation activation = GENERATE(Activation::relu, Activation::relu2, Activation::gelu,
                                         Activation::gelu_tanh, Activation::silu);
  CAPTURE(set, name(activation));
  std::vector<float> inputs{0, 1e-20F, -1e-20F, 1e18F, -1e18F};
  for (int i = -2000; i <= 2000; ++i) inputs.push_back(static_cast<float>(i * std::abs(i)) / 4e4F);
  const std::vector<float> actual = activated(activation, inputs, set);
  std::vector<double> errors(inputs.size());  // over the input, or ReLU's square
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double expected = activated_in_float64(activation, inputs[i]);
    errors[i] = (actual[i] - expected) / std::max({std::abs(double{inputs[i]}), expected, 1e-30});
  }
  test::check_close(errors, std::vector<double>(errors.size()), 4e-7);
  CHECK(std::isnan(activated(activation, {NAN}, set)[0]));
  CHECK(activated(activation, {detail::infinity}, set)[0] == detail::infinity);
}

TEST_CASE("a token's bits depend neither on how a prompt is cut, nor on its pages, nor on the threads") {
  const cpu::InstructionSet set = GENERATE(from_range(instruction_sets()));
  const int window = GENERATE(0, 21);
  CAPTURE(set, window);
  const Model model = programs::random_large_model(with_window(ragged_llama(1), window), 1);
  const std::vector<int> ids = counting(cpu::most_tokens_at_once + 1);
  const std::vector<float> expected = Rig(model, set).logits(ids, 1);
  Rig rig(model, set, 5);
  std::reverse(rig.pages.begin(), rig.pages.end());
  for (const int at_once : {13, cpu::most_tokens_at_once + 1}) {
    rig.fill_cache(NAN);
    CHECK(rig.logits(ids, at_once) == expected);
  }
}

TEST_CASE("sequences that share a pass get the bits that each gets alone") {
  const cpu::InstructionSet set = GENERATE(from_range(instruction_sets()));
  CAPTURE(set);
  const Model model = programs::random_large_model(ragged_llama(2), 1);
  const std::vector<int> first = counting(18, 100);
  const std::vector<int> second = counting(27, 7);
  const std::vector<int> first_pages{5, 1};
  const std::vector<int> second_pages{0, 9};
  const auto last_alone = [&](const std::vector<int>& ids) {
    const std::vector<float> all = Rig(model, set).logits(ids, 64);
    return std::vector<float>(all.end() - model.config.vocabulary, all.end());
  };

  Rig rig(model, set, 3);
  rig.fill_cache(detail::infinity);
  rig.decoder.feed({{first.data(), 17, 0, first_pages.data()}, {second.data(), 2, 0, second_pages.data()}});
  rig.decoder.feed({{nullptr, 0, 0, nullptr}});
  CHECK(rig.decoder.logits({}).rows == 0);
  rig.decoder.feed({{&second[2], 25, 2, second_pages.data()},
                    {nullptr, 0, 0, nullptr},
                    {&first[17], 1, 17, first_pages.data()}});
  CHECK(rig.decoder.logits({25}).values == last_alone(first));
  const Matrix& both = rig.decoder.logits({25, 24});
  CHECK(std::vector<float>(both.row(1), both.row(2)) == last_alone(second));
}

TEST_CASE("a copy of a page continues its sequence, also after the cache grows") {
  const Model model = programs::random_large_model(ragged_llama(2), 1);
  const std::vector<int> ids = counting(21);
  Rig rig(model, cpu::best_instruction_set());
  rig.logits(counting(20), 20);
  const std::vector<float> expected = rig.logits(ids, 1, 20);
  rig.cache.grow(100000);  // 2 GB, if pages took memory before they are used
  rig.cache.copy(1, 99999);
  rig.cache.copy(500, 501);
  rig.logits(counting(20, 50), 4, 16);  // over the original
  CHECK(rig.logits(ids, 1, 20) != expected);
  rig.pages[1] = 99999;
  CHECK(rig.logits(ids, 1, 20) == expected);
}

TEST_CASE("a weight that is not finite reaches the logits of its token and of later ones, but no earlier") {
  const cpu::InstructionSet set = GENERATE(from_range(instruction_sets()));
  const float weight = GENERATE(NAN, detail::infinity);
  CAPTURE(set, weight);
  Model model = programs::random_large_model(ragged_llama(1), 1);
  test::edit(model.weights.token_embedding, [&](Matrix& matrix) { matrix.row(5)[3] = weight; });
  const std::vector<float> logits = Rig(model, set).logits(counting(9), 9);
  const auto spoilt = logits.begin() + 5 * model.config.vocabulary;
  CHECK(std::none_of(logits.begin(), spoilt, is_nan));
  CHECK(std::all_of(spoilt, logits.end(), is_nan));
}

TEST_CASE("each instruction set widens every 16-bit weight exactly") {
  const ElementType type = GENERATE(ElementType::f16, ElementType::bf16);
  Matrix weights(1 << 16, 1);
  for (int i = 0; i < weights.rows; ++i) {
    const auto bits = static_cast<std::uint16_t>(i);
    weights.values[i] = type == ElementType::f16 ? to_float(Half{bits}) : to_float(BFloat16{bits});
  }
  const cpu::Linear linear{{weights, type}, {}};
  Matrix one(1, 1);
  one.values = {1};
  cpu::Pool pool(1);
  for (const cpu::InstructionSet set : instruction_sets()) {
    CAPTURE(set, name(type));
    Matrix out;
    cpu::project(out, linear, one, {pool, set});
    CHECK(std::equal(out.values.begin(), out.values.end(), weights.values.begin(), weights.values.end(),
                     [](float a, float b) { return a == b || (is_nan(a) && is_nan(b)); }));
  }
}

TEST_CASE("each instruction set gives 16-bit and 4-bit weights the bits of the same weights in f32") {
  Config config = ragged_llama(1);
  config.type = GENERATE(ElementType::f16, ElementType::bf16);
  config.int4_layers = GENERATE(false, true);
  const Model model = programs::random_large_model(config, 1);
  const Model widened = widened_model(model);
  const std::vector<int> ids{3, 1, 4, 1, 5};
  for (const cpu::InstructionSet set : instruction_sets()) {
    CAPTURE(set, name(config.type), config.int4_layers);
    CHECK(Rig(model, set).logits(ids, 4) == Rig(widened, set).logits(ids, 5));
  }
}
