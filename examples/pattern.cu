// Names that match a pattern, such as "m..a": a dot is any letter, and the name ends where the pattern does.
// The host API cannot do this, since the logits must be masked between one step and the next.
#include <iostream>
#include <string>
#include <vector>

#include "common/models.hpp"
#include "microgpt_cuda/decoder.cuh"

namespace {

using Decoder = microgpt::Decoder<>;
namespace warp = microgpt::warp;

constexpr int any_letter = -1;
constexpr int names = 8;  // a warp each

struct Shared {
  Decoder::Weights weights;
  Decoder::State states[names];
};

/// Fills `tokens`, [names, length], with names that follow `pattern`.
__global__ void match(Decoder::View model, const int* pattern, int length, microgpt::Sampling sampling,
                      int* tokens) {
  Shared& shared = *microgpt::shared_memory<Shared>();
  const int name = warp::index();
  Decoder decoder(model.copied_to(shared.weights), shared.states[name]);

  int token = model.config.start_token;
  for (int i = 0; i < length; ++i) {
    float* logits = decoder.feed(token);
    warp::for_each(model.config.vocabulary, [&](int id) {
      const bool allowed = pattern[i] == any_letter ? id != model.config.end_token : id == pattern[i];
      if (!allowed) logits[id] = -HUGE_VALF;
    });
    __syncwarp();
    token = decoder.draw(sampling, name);
    if (warp::lane() == 0) tokens[name * length + i] = token;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const microgpt::Model model = programs::bundled_model();
  std::vector<int> pattern;
  for (const char character : std::string(argc > 1 ? argv[1] : "m.r..a")) {
    pattern.push_back(character == '.' ? any_letter
                                       : model.tokenizer.encode(std::string(1, character)).at(0));
  }
  const auto length = static_cast<int>(pattern.size());
  if (length < 1 || length > model.config.context)
    throw microgpt::ArgumentError("a pattern has 1 to 16 letters and dots");

  microgpt::find_gpu();  // for a clear error where there is none
  const microgpt::DeviceModel<> on_gpu(model);
  const auto pattern_on_gpu = microgpt::upload(pattern);
  const microgpt::Buffer<int> tokens(names * pattern.size());
  microgpt::launch(match, {1, names * warp::size, sizeof(Shared)}, on_gpu.view(), pattern_on_gpu.data(),
                   length, microgpt::Sampling{0.8F}, tokens.data());

  const std::vector<int> all = microgpt::download(tokens);
  for (auto name = all.begin(); name != all.end(); name += length)
    std::cout << model.tokenizer.decode({name, name + length}) << '\n';
} catch (const std::exception& error) {
  std::cerr << "microgpt_pattern: " << error.what() << '\n';
  return 1;
}
