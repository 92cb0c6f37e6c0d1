#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "microgpt_cuda/ops/attention.cuh"
#include "microgpt_cuda/ops/linear.cuh"
#include "microgpt_cuda/ops/linear_w4.cuh"
#include "microgpt_cuda/ops/residual_norm.cuh"
#include "microgpt_cuda/ops/rope_append.cuh"
#include "microgpt_cuda/ops/sample.cuh"
#include "microgpt_cuda/ops/softmax_top_k.cuh"
#include "operators.hpp"

namespace python {
namespace {

namespace ops = microgpt::ops;
using microgpt::BFloat16;
using microgpt::DeviceScope;
using microgpt::Half;

/// Calls `use` with a value of the tensor's type.
template <class Use>
void with_type_of(const Call& call, const char* name, Use use) {
  call.require(call.has(name), name, " is None");
  if (call.is<Half>(name)) return use(Half{});
  if (call.is<BFloat16>(name)) return use(BFloat16{});
  call.require(call.is<float>(name), name, " is ", call.tensors.at(name).type,
               ", but must be float32, float16 or bfloat16");
  use(float{});
}

/// The same with a second value: a float if `wider` is float32, and otherwise another of the first type.
template <class Use>
void with_types_of(const Call& call, const char* name, const char* wider, Use use) {
  with_type_of(call, name,
               [&](auto element) { call.is<float>(wider) ? use(element, float{}) : use(element, element); });
}

/// Calls `launch(op, context)` on the call's GPU. If the caller gives no workspace and one is needed, it
/// comes from the stream's memory pool, which a graph can capture too.
template <class Op>
void enqueue(const Call& call, const Op& op, void (*launch)(const Op&, const ops::Context&)) {
  const auto given = call.rows<std::uint8_t>("workspace", {"bytes"});
  const DeviceScope scope(call.device);
  const std::size_t bytes = workspace_bytes(op);
  if (call.has("workspace") || bytes == 0)
    return launch(op, {call.stream, {given.data, static_cast<std::size_t>(given.rows)}});
  void* memory = nullptr;
  microgpt::check(cudaMallocAsync(&memory, bytes, call.stream), "allocate a workspace");
  const auto give_back = [&](void* taken) { cudaFreeAsync(taken, call.stream); };
  const std::unique_ptr<void, decltype(give_back)> owner(memory, give_back);
  launch(op, {call.stream, {memory, bytes}});
}

template <class T>
microgpt::PagedCache<T> cache_of(const Call& call, bool is_hnd) {
  const std::vector<const char*> axes{"pages", is_hnd ? "heads" : "page size", is_hnd ? "page size" : "heads",
                                      "head size"};
  call.require_same_shape("cache.values", "cache.keys");
  return {call.rows<T>("cache.keys", axes),
          call.rows<T>("cache.values", axes),
          call.rows<const int>("cache.table", {"sequences", "pages"}),
          call.size("cache.keys", axes, is_hnd ? 2 : 1),
          call.size("cache.keys", axes, is_hnd ? 1 : 2),
          call.size("cache.keys", axes, 3),
          is_hnd ? microgpt::PageLayout::hnd : microgpt::PageLayout::nhd};
}

template <class T>
microgpt::MatrixView<T> heads_of(const Call& call, const char* name, int head_size) {
  const std::vector<const char*> axes{"tokens", "heads", "head size"};
  const int size = call.size(name, axes, 2);
  call.require(size == head_size, name, " has heads of ", size, ", and the cache has heads of ", head_size);
  return call.rows<T>(name, axes);
}

}  // namespace

void residual_norm(const Call& call, bool centres, float epsilon) {
  with_types_of(call, "out", call.has("residual") ? "residual" : "new_residual",
                [&](auto element, auto wide) {
                  using T = decltype(element);
                  using Residual = decltype(wide);
                  const std::vector<const char*> axes{"rows", "width"};
                  ops::ResidualNorm<T, Residual> op{
                      call.rows<T>("out", axes), call.rows<Residual>("new_residual", axes),
                      call.rows<const T>("x", axes), call.rows<const Residual>("residual", axes)};
                  op.norm = {centres ? microgpt::NormKind::layer : microgpt::NormKind::rms,
                             call.row<const T>("gain", "width", op.out.columns),
                             call.row<const T>("bias", "width", op.out.columns), epsilon};
                  for (const char* name : {"x", "residual", "new_residual"}) {
                    if (call.has(name))
                      call.require_same_shape(name, "out");  // an empty one would count as left out
                  }
                  const DeviceScope scope(call.device);
                  ops::residual_norm(op, {call.stream});
                });
}

void linear(const Call& call, bool is_kn) {
  with_types_of(call, "x", "out", [&](auto element, auto wide) {
    using T = decltype(element);
    using Out = decltype(wide);
    ops::Linear<T, Out> op{call.rows<Out>("out", {"M", "N"}), call.rows<const T>("x", {"M", "K"}),
                           call.rows<const T>("weights", {is_kn ? "K" : "N", is_kn ? "N" : "K"}),
                           is_kn ? ops::WeightLayout::kn : ops::WeightLayout::nk};
    op.bias = call.row<const T>("bias", "outputs", op.out.columns);
    enqueue(call, op, ops::linear);
  });
}

void linear_w4(const Call& call, int group_size) {
  with_types_of(call, "x", "out", [&](auto element, auto wide) {
    using T = decltype(element);
    using Out = decltype(wide);
    call.require(sizeof(T) == 2, "x is float32, but must be float16 or bfloat16");
    if constexpr (sizeof(T) == 2) {
      ops::LinearW4<T, Out> op{call.rows<Out>("out", {"M", "N"}), call.rows<const T>("x", {"M", "K"})};
      const microgpt::Int4Shape shape{op.out.columns, op.x.columns, group_size};
      microgpt::detail::check_int4_shape("linear_w4", shape);
      op.weights = {call.row<const std::uint32_t>("codes", "words", shape.code_words()),
                    call.row<const std::uint32_t>("groups", "words", shape.group_words()), shape};
      op.bias = call.row<const T>("bias", "outputs", op.out.columns);
      enqueue(call, op, ops::linear_w4);
    }
  });
}

void rope_append(const Call& call, bool is_hnd, bool interleaves, float amplitude, float epsilon) {
  with_type_of(call, "queries", [&](auto element) {
    using T = decltype(element);
    ops::RopeAppend<T> op;
    op.cache = cache_of<T>(call, is_hnd);
    const int head_size = op.cache.head_size;
    op.rotated_queries = heads_of<T>(call, "out", head_size);
    op.queries = heads_of<const T>(call, "queries", head_size);
    op.keys = heads_of<const T>(call, "keys", head_size);
    op.values = heads_of<const T>(call, "values", head_size);
    const auto frequencies = call.rows<const float>("frequencies", {"pairs"});
    op.rope = {frequencies.data, frequencies.rows,
               interleaves ? microgpt::Pairing::interleaved : microgpt::Pairing::half_split, amplitude};
    op.positions = call.row<const int>("positions", "tokens", op.queries.rows);
    op.sequences = call.row<const int>("sequences", "tokens", op.queries.rows);
    op.norms = {call.row<const T>("query_gain", "head size", head_size),
                call.row<const T>("key_gain", "head size", head_size), epsilon};
    const DeviceScope scope(call.device);
    ops::rope_append(op, {call.stream});
  });
}

void attention(const Call& call, bool is_hnd, std::optional<float> scale, std::optional<int> context,
               int window, std::optional<int> longest_run) {
  with_type_of(call, "queries", [&](auto element) {
    using T = decltype(element);
    ops::Attention<T> op;
    op.cache = cache_of<T>(call, is_hnd);
    op.out = heads_of<T>(call, "out", op.cache.head_size);
    op.queries = heads_of<const T>(call, "queries", op.cache.head_size);
    op.scale = scale.value_or(1 / std::sqrt(static_cast<float>(op.cache.head_size)));
    const std::int64_t room = std::int64_t{op.cache.table.columns} * op.cache.page_size;
    op.context = context.value_or(static_cast<int>(std::min<std::int64_t>(room, 1 << 30)));
    op.positions = call.row<const int>("positions", "tokens", op.queries.rows);
    op.sequences = call.row<const int>("sequences", "tokens", op.queries.rows);
    if (const auto starts = call.rows<const int>("run_starts", {"runs + 1"}); starts.data != nullptr)
      op.runs = {starts.data, starts.rows - 1, longest_run.value_or(op.queries.rows)};
    op.window = window;
    enqueue(call, op, ops::attention);
  });
}

void softmax_top_k(const Call& call) {
  with_type_of(call, "logits", [&](auto element) {
    using T = decltype(element);
    const ops::SoftmaxTopK<T> op{call.rows<int>("ids", {"rows", "k"}),
                                 call.rows<float>("probabilities", {"rows", "k"}),
                                 call.rows<const T>("logits", {"rows", "vocabulary"})};
    enqueue(call, op, ops::softmax_top_k);
  });
}

void sample(const Call& call, const microgpt::Sampling& sampling) {
  // A position's upper half lies in a Draw's padding.
  static_assert(sizeof(microgpt::Draw) == 2 * sizeof(std::int64_t) &&
                offsetof(microgpt::Draw, position) == 8);
  with_type_of(call, "logits", [&](auto element) {
    using T = decltype(element);
    const auto logits = call.rows<const T>("logits", {"rows", "vocabulary"});
    const auto draws = call.rows<const std::int64_t>("draws", {"rows", "2"});
    call.require(draws.rows == logits.rows && draws.columns == 2 && draws.stride == 2,
                 "draws must be contiguous, with shape [", logits.rows, ", 2]");
    const ops::Sample<T> op{call.row<int>("tokens", "rows", logits.rows), logits, sampling,
                            reinterpret_cast<const microgpt::Draw*>(draws.data)};
    enqueue(call, op, ops::sample);
  });
}

}  // namespace python
