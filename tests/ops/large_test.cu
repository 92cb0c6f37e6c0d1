// Each operator on more than 2^31 elements, where a 32-bit offset overflows. The GPU fills the tensors with a
// hash of each element's index, and the host checks the first row and those at the far end.
// Each test takes up to 9 GB of the GPU's memory, and so runs alone.
#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/ops/linear.cuh"
#include "microgpt_cuda/ops/linear_w4.cuh"
#include "microgpt_cuda/ops/residual_norm.cuh"
#include "microgpt_cuda/ops/rope_append.cuh"
#include "microgpt_cuda/ops/sample.cuh"
#include "microgpt_cuda/ops/softmax_top_k.cuh"
#include "support/operators.cuh"
#include "support/references.hpp"

using namespace microgpt;

namespace {

constexpr std::size_t int_overflow = std::size_t{1} << 31;
constexpr int huge_width = 4096;

/// Catch2 2 has no SKIP, so simt/CMakeLists.txt has ctest look for this message.
bool skips_huge_tensors() {
  if (test::is_thorough()) return false;
  WARN("skipped: huge tensors need a real GPU with no sanitizer");
  return true;
}

MICROGPT_HOST_DEVICE void hash_to(std::uint32_t& word, std::uint64_t index) {
  index *= 0x9e3779b97f4a7c15;
  word = static_cast<std::uint32_t>((index ^ index >> 29) * 0xbf58476d1ce4e5b9 >> 32);
}

/// From -4 to 4.
MICROGPT_HOST_DEVICE void hash_to(Half& element, std::uint64_t index) {
  std::uint32_t word = 0;
  hash_to(word, index);
  element = from_float<Half>(static_cast<float>(word) * 0x1p-29F - 4);
}

template <class T>
__global__ void hash_kernel(T* data, std::size_t count, std::uint64_t offset) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads)
    hash_to(data[i], offset + i);
}

template <class T>
Buffer<T> hashed_buffer(std::size_t count, std::uint64_t offset = 0) {
  Buffer<T> buffer(count);
  launch(hash_kernel<T>, {1024, 256}, buffer.data(), count, offset);
  return buffer;
}

class HashedMatrix {
 public:
  HashedMatrix(int rows, int columns, std::uint64_t seed)
      : offset_(seed << 40),
        buffer_(hashed_buffer<Half>(static_cast<std::size_t>(rows) * columns, offset_)),
        view_{buffer_.data(), rows, columns} {}

  /// One with whole rows beyond 2^31 elements.
  static HashedMatrix huge(int columns, std::uint64_t seed) {
    return {static_cast<int>(int_overflow / columns) + 8, columns, seed};
  }

  MatrixView<Half> view() const { return view_; }
  int rows() const { return view_.rows; }
  std::vector<int> checked_rows() const { return {0, rows() - 9, rows() - 8, rows() - 7, rows() - 1}; }

  float initial(int row, int column) const {
    Half element{};
    hash_to(element, offset_ + static_cast<std::size_t>(row) * view_.columns + column);
    return to_float(element);
  }

  std::vector<float> initial(int row) const {
    std::vector<float> values(view_.columns);
    for (int column = 0; column < view_.columns; ++column) values[column] = initial(row, column);
    return values;
  }

  std::vector<Half> read(int row) const {
    std::vector<Half> values(view_.columns);
    copy(values.data(), view_.row(row), values.size(), nullptr);
    synchronize(nullptr);
    return values;
  }

 private:
  std::uint64_t offset_;
  Buffer<Half> buffer_;
  MatrixView<Half> view_;
};

}  // namespace

TEST_CASE("residual_norm reaches beyond 2^31 elements", "[alone]") {
  if (skips_huge_tensors()) return;
  const auto x = HashedMatrix::huge(huge_width, 1), residual = HashedMatrix::huge(huge_width, 2);
  const ops::ResidualNorm<Half> op{x.view(), residual.view(), x.view(), residual.view()};
  ops::residual_norm(op);
  for (const int row : x.checked_rows()) {
    CAPTURE(row);
    std::vector<float> sums = x.initial(row);
    for (int i = 0; i < huge_width; ++i) sums[i] = rounded_to<Half>(sums[i] + residual.initial(row, i));
    test::check_close(test::widened(residual.read(row)), sums, 0);
    test::check_rounded(x.read(row),
                        test::normed(sums, NormKind::rms, op.norm.epsilon, std::vector<float>(huge_width, 1),
                                     std::vector<float>(huge_width)));
  }
}

TEST_CASE("linear reaches beyond 2^31 weights", "[alone]") {
  if (skips_huge_tensors()) return;
  const bool nk = GENERATE(true, false);
  const auto weights = HashedMatrix::huge(nk ? huge_width : static_cast<int>(int_overflow / huge_width), 1);
  const int inputs = nk ? huge_width : weights.rows();
  const int outputs = nk ? weights.rows() : weights.view().columns;
  const HashedMatrix x(1, inputs, 2);
  const test::GuardedArray<Half> out(outputs);
  const ops::Linear<Half> op{out.view(), x.view(), weights.view(),
                             nk ? ops::WeightLayout::nk : ops::WeightLayout::kn};
  test::run_both_ways([&](const ops::Context& context) { ops::linear(op, context); }, workspace_bytes(op),
                      out);
  const auto products = out.read();
  for (const int output : {0, outputs - 9, outputs - 8, outputs - 1}) {
    CAPTURE(nk, output);
    std::vector<float> row(inputs);
    for (int i = 0; i < inputs; ++i) row[i] = nk ? weights.initial(output, i) : weights.initial(i, output);
    test::check_rounded<Half>({products[output]}, test::projected(x.initial(0), row, inputs));
  }
}

TEST_CASE("linear_w4 reaches beyond 2^31 words of codes", "[alone]") {
  if (skips_huge_tensors()) return;
  constexpr int inputs = 8 * huge_width;
  constexpr Int4Shape shape{static_cast<int>(int_overflow / huge_width) + 24, inputs, inputs};
  const auto codes = hashed_buffer<std::uint32_t>(shape.code_words());
  std::vector<std::uint32_t> groups(shape.group_words());
  for (int row = 0; row < shape.rows; ++row)
    groups[shape.group_word(row, 0)] = Int4Group::of(0.125F, row % 3 + 6).word;
  const auto group_words = upload(groups);
  const HashedMatrix x(1, inputs, 2);
  const test::GuardedArray<Half> out(shape.rows);
  const ops::LinearW4<Half> op{out.view(), x.view(), {codes.data(), group_words.data(), shape}};
  test::run_both_ways([&](const ops::Context& context) { ops::linear_w4(op, context); }, workspace_bytes(op),
                      out);
  const auto products = out.read();
  for (const int output : {0, shape.rows / 8 + 1, shape.rows - 25, shape.rows - 24, shape.rows - 1}) {
    CAPTURE(output);
    std::vector<float> row(inputs);
    for (int i = 0; i < inputs; ++i) {
      std::uint32_t word = 0;
      hash_to(word, shape.code_word(output, i));
      row[i] = 0.125F *
               static_cast<float>(static_cast<int>(word >> Int4Shape::code_shift(i) & 15) - (output % 3 + 6));
    }
    test::check_rounded<Half>({products[output]}, test::projected(x.initial(0), row, inputs));
  }
}

TEST_CASE("rope_append reaches beyond 2^31 elements of queries and of the cache", "[alone]") {
  if (skips_huge_tensors()) return;
  constexpr int head_size = 128;
  const auto queries = HashedMatrix::huge(huge_width, 1), cache = HashedMatrix::huge(huge_width, 2);
  const int tokens = queries.rows();
  const HashedMatrix keys(tokens, head_size, 3), values(tokens, head_size, 4);
  std::vector<int> numbers(tokens);  // token i has position i, and page i to itself
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::vector<float> frequencies = test::random_values(head_size / 2, 5, 0.3F);
  const auto positions = upload(numbers);
  const auto turns = upload(frequencies);
  const MatrixView<Half> key_pages{cache.view().data, tokens, head_size, huge_width};
  const MatrixView<Half> value_pages{key_pages.data + head_size, tokens, head_size, huge_width};
  ops::rope_append<Half>({queries.view(),
                          queries.view(),
                          keys.view(),
                          values.view(),
                          {key_pages, value_pages, {positions.data(), 1, tokens}, 1, 1, head_size},
                          {turns.data(), head_size / 2},
                          positions.data()});
  for (const int token : queries.checked_rows()) {
    CAPTURE(token);
    const auto rotated = [&](const HashedMatrix& heads) {
      return test::rotated(heads.initial(token), head_size, token, frequencies, Pairing::half_split);
    };
    test::check_rounded(queries.read(token), rotated(queries));
    std::vector<test::Expected> page = rotated(keys);
    for (const float value : values.initial(token)) page.push_back({value});
    for (int i = 2 * head_size; i < huge_width; ++i) page.push_back({cache.initial(token, i)});
    test::check_rounded(cache.read(token), page);
  }
}

TEST_CASE("softmax_top_k reaches beyond 2^31 logits", "[alone]") {
  if (skips_huge_tensors()) return;
  constexpr int k = 40;
  const auto logits = HashedMatrix::huge(50257, 1);
  const test::GuardedArray<int> ids(logits.rows(), k, test::aligned);
  const test::Guarded probabilities(logits.rows(), k, test::aligned);
  const ops::SoftmaxTopK<Half> op{ids.view(), probabilities.view(), logits.view()};
  test::run_both_ways([&](const ops::Context& context) { ops::softmax_top_k(op, context); },
                      workspace_bytes(op), ids, probabilities);
  const auto all_ids = ids.read();
  const auto all_probabilities = probabilities.read();
  for (const int row : logits.checked_rows()) {
    CAPTURE(row);
    test::BestTokens expected;
    expected.add(logits.initial(row).data(), op.logits.columns, k);
    CHECK(std::vector<int>(&all_ids[row * k], &all_ids[row * k] + k) == expected.ids);
    test::check_rounded<float>({&all_probabilities[row * k], &all_probabilities[row * k] + k},
                               expected.probabilities);
  }
}

TEST_CASE("sample reaches beyond 2^31 logits", "[alone]") {
  if (skips_huge_tensors()) return;
  const auto logits = HashedMatrix::huge(50257, 1);
  const Draw draw{3, 4};
  const auto draws = upload(std::vector<Draw>(logits.rows(), draw));
  for (const Sampling& sampling : {Sampling{1, 0, 0.5F}, Sampling{1, 40}}) {
    const test::GuardedArray<int> tokens(logits.rows());
    const ops::Sample<Half> op{tokens.data(), logits.view(), sampling, draws.data()};
    test::run_both_ways([&](const ops::Context& context) { ops::sample(op, context); }, workspace_bytes(op),
                        tokens);
    const auto drawn = tokens.read();
    for (const int row : logits.checked_rows())
      CHECK(drawn[row] == detail::cpu::sample(logits.initial(row), sampling, draw));
  }
}
