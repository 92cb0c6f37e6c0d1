// The CPU backend's matrices in each format.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/cpu/project.hpp"
#include "support/checks.hpp"
#include "support/quantized.hpp"

using namespace microgpt;

namespace {

namespace cpu = detail::cpu;
using detail::CodedGroup;

/// Each way of reading `stored` gives exactly `expected`: products of one token and of many on each
/// instruction set, and an embedding's rows.
void check_stored(const cpu::StoredMatrix& stored, const Matrix& expected) {
  cpu::Pool pool(1);
  const cpu::Linear plain{{expected, ElementType::f32}, {}};
  for (int set = 0; set <= static_cast<int>(cpu::best_instruction_set()); ++set) {
    for (const int tokens : {1, 12}) {
      CAPTURE(set, tokens);
      Matrix x(tokens, expected.columns);
      x.values = test::random_values(tokens * expected.columns, 2);
      const cpu::Cores cores{pool, static_cast<cpu::InstructionSet>(set)};
      Matrix actual;
      Matrix wanted;
      cpu::project(actual, {stored, {}}, x, cores);
      cpu::project(wanted, plain, x, cores);
      CHECK(actual.values == wanted.values);
    }
  }
  Matrix rows(expected.rows, expected.columns);
  for (int row = 0; row < rows.rows; ++row) stored.add_row_to(rows.row(row), row);
  CHECK(rows.values == expected.values);
}

CodedGroup read_group(const char* block) {
  CodedGroup group;
  std::memcpy(&group, block, sizeof group);
  return group;
}

void decode_group(const char* block, float* weights) {
  const CodedGroup group = read_group(block);
  for (int i = 0; i < 32; ++i) weights[i] = to_float(group.scale) * static_cast<float>(group.codes[i]);
}

constexpr detail::Packing four_bits{"four", 32, sizeof(CodedGroup), Format::w4g32, decode_group, read_group};
constexpr detail::Packing eight_bits{"eight", 32, sizeof(CodedGroup), Format::w8, decode_group, read_group};

/// 160 columns, with every code and scales of both signs, so that rounding again would change it.
Tensor packed(const detail::Packing& packing, int rows) {
  const int codes = packing.exact == Format::w8 ? 256 : 16;
  const std::vector<float> scales = test::random_values(rows * 5, 3);
  const auto groups = std::make_shared<std::vector<CodedGroup>>(scales.size());
  for (int index = 0; index < rows * 5; ++index) {
    (*groups)[index].scale = from_float<Half>(scales[index]);
    for (int i = 0; i < 32; ++i)
      (*groups)[index].codes[i] = static_cast<std::int8_t>((index * 7 + i * i) % codes - codes / 2);
  }
  Tensor::Part part{{groups, groups->data()}, ElementType::f32, rows};
  part.packing = &packing;
  return {part, 160};
}

}  // namespace

TEST_CASE("the CPU reads each format as the f32 weights that it stands for") {
  const ElementType type = GENERATE(ElementType::f16, ElementType::bf16);
  const Format format = GENERATE(Format::w4, Format::w4g32, Format::w8);
  Matrix matrix(70, GENERATE(5, 300));  // neither whole bands nor whole groups
  CAPTURE(name(type), name(format), matrix.columns);
  matrix.values = test::random_values(matrix.rows * matrix.columns, 1);
  std::fill_n(matrix.row(3), matrix.columns, 0.F);
  cpu::Pool pool(3);
  const cpu::StoredMatrix stored(matrix, type, format, pool);
  test::round_matrix(matrix, type, format);
  check_stored(stored, matrix);
}

TEST_CASE("the CPU keeps a file's codes in a format that holds them, and otherwise rounds their weights") {
  const Tensor four = packed(four_bits, 37);
  const Tensor mixed = Tensor::stack({four, packed(eight_bits, 30)});
  cpu::Pool pool(1);
  const auto check = [&](const Tensor& tensor, Format format, bool is_kept) {
    CAPTURE(tensor.rows(), name(format));
    Matrix expected = tensor.matrix();
    if (!is_kept) test::round_matrix(expected, ElementType::bf16, format);
    check_stored({tensor, ElementType::bf16, format, pool}, expected);
  };
  check(four, Format::w4g32, true);
  check(four, Format::w8, true);
  check(mixed, Format::w8, true);
  check(mixed, Format::w4g32, false);
  check(four, Format::w4, false);
  check(mixed, Format::dense, false);
}

TEST_CASE("the CPU refuses a weight that overflows a format, or the type before it") {
  Matrix matrix(1, 40);
  matrix.values.back() = -1e7F;
  cpu::Pool pool(1);
  const auto store = [&](ElementType type, Format format) {
    return cpu::StoredMatrix(matrix, type, format, pool);
  };
  test::check_throws<ModelError>([&] { store(ElementType::f16, Format::w4g32); }, {"overflows f16", "w4g32"});
  test::check_throws<ModelError>([&] { store(ElementType::f16, Format::w8); }, {"overflows f16", "w8"});
  test::check_throws<ModelError>([&] { store(ElementType::bf16, Format::w8); }, {"overflows the format w8"});
}
