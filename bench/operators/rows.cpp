// The operators' rows: their names and shapes, and how their times are reported.
#include <iomanip>
#include <sstream>
#include <utility>

#include "../row.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

using microgpt::NormKind;
using microgpt::PageLayout;

template <class Shape>
using Named = std::pair<const char*, Shape>;

constexpr Named<NormShape> norms[] = {
    {"rmsnorm.1x4096", {NormKind::rms, Type::f16, 1, 4096}},
    {"rmsnorm.64x4096", {NormKind::rms, Type::f16, 64, 4096}},
    {"rmsnorm.4096x4096", {NormKind::rms, Type::f16, 4096, 4096}},
    {"rmsnorm.bf16_f32.64x4096", {NormKind::rms, Type::bf16, 64, 4096, true}},
    {"rmsnorm.bf16_f32.4096x4096", {NormKind::rms, Type::bf16, 4096, 4096, true}},
    {"layernorm.1x768", {NormKind::layer, Type::f16, 1, 768}},
    {"layernorm.4096x768", {NormKind::layer, Type::f16, 4096, 768}},
};

constexpr Named<LinearShape> linears[] = {
    {"linear.f32.m1", {Type::f32, 1, 11008, 4096}},
    {"linear.f32.m4", {Type::f32, 4, 11008, 4096}},
    {"linear.f32.m16", {Type::f32, 16, 11008, 4096}},
    {"linear.f16.m1", {Type::f16, 1, 11008, 4096}},
    {"linear.f16.m4", {Type::f16, 4, 11008, 4096}},
    {"linear.f16.m8", {Type::f16, 8, 11008, 4096}},
    {"linear.f16.m16", {Type::f16, 16, 11008, 4096}},
    {"linear.bf16.m1", {Type::bf16, 1, 11008, 4096}},
    {"linear.f16.kn.m1", {Type::f16, 1, 11008, 4096, true}},
    {"linear.f16.kn.m16", {Type::f16, 16, 11008, 4096, true}},
    {"linear.f16.2304x768", {Type::f16, 1, 2304, 768}},
    {"linear.f16.768x3072", {Type::f16, 1, 768, 3072}},
    {"linear.f16.50257x768", {Type::f16, 1, 50257, 768}},
    {"linear.f16.4096x4096", {Type::f16, 1, 4096, 4096}},
    {"linear.f16.4096x11008", {Type::f16, 1, 4096, 11008}},
    {"linear.f16.256x16384", {Type::f16, 1, 256, 16384}},
    {"linear.f16.4096x4099", {Type::f16, 1, 4096, 4099}},
};

constexpr Named<W4Shape> w4_linears[] = {
    {"w4a16.m1", {Type::f16, 1, 11008, 4096}},       {"w4a16.m4", {Type::f16, 4, 11008, 4096}},
    {"w4a16.m16", {Type::f16, 16, 11008, 4096}},     {"w4a16.bf16.m1", {Type::bf16, 1, 11008, 4096}},
    {"w4a16.4096x4096", {Type::f16, 1, 4096, 4096}}, {"w4a16.2048x8192", {Type::f16, 1, 2048, 8192}},
};

constexpr Named<RopeShape> ropes[] = {
    {"rope_append.1", {1}},
    {"rope_append.16", {16, 16}},
    {"rope_append.4096", {4096}},
    {"rope_append.hnd.4096", {4096, 1, PageLayout::hnd}},
};

constexpr Named<TopKShape> top_ks[] = {
    {"softmax_topk.1", {Type::f32, 1, 50257, 50}},
    {"softmax_topk.64", {Type::f32, 64, 50257, 50}},
    {"softmax_topk.4096", {Type::f32, 4096, 50257, 50}},
    {"softmax_topk.v151936.1", {Type::f32, 1, 151936, 50}},
    {"softmax_topk.v262144.1", {Type::f32, 1, 262144, 50}},
    {"softmax_topk.k256.64", {Type::f32, 64, 50257, 256}},
    {"softmax_topk.f16.64", {Type::f16, 64, 50257, 50}},
};

constexpr Named<SampleShape> samplers[] = {
    {"sample.greedy.1", {1, 50257, {0}}},
    {"sample.plain.1", {1, 50257, {0.8F}}},
    {"sample.top_k_p.1", {1, 50257, {0.8F, 50, 0.9F}}},
    {"sample.top_p.1", {1, 50257, {0.8F, 0, 0.9F}}},
    {"sample.greedy.v128256.64", {64, 128256, {0}}},
    {"sample.plain.v128256.64", {64, 128256, {0.8F}}},
    {"sample.top_k_p.v128256.64", {64, 128256, {0.8F, 50, 0.9F}}},
    {"sample.top_p.v128256.64", {64, 128256, {0.8F, 0, 0.9F}}},
};

#ifdef MICROGPT_HAS_CUDA

// The shapes, as operator_peers.py reads them.

Json describe(const NormShape& shape) {
  return {{"operator", "residual_norm"},
          {"kind", shape.kind == NormKind::rms ? "rms" : "layer"},
          {"type", microgpt::name(shape.type)},
          {"residual", microgpt::name(shape.f32_residual ? Type::f32 : shape.type)},
          {"rows", shape.rows},
          {"width", shape.width}};
}

Json describe(const LinearShape& shape) {
  return {{"operator", "linear"}, {"type", microgpt::name(shape.type)}, {"m", shape.m}, {"n", shape.n},
          {"k", shape.k},         {"layout", shape.kn ? "kn" : "nk"}};
}

Json describe(const W4Shape& shape) {
  return {{"operator", "linear_w4"},
          {"type", microgpt::name(shape.type)},
          {"m", shape.m},
          {"n", shape.n},
          {"k", shape.k},
          {"group_size", shape.group_size}};
}

Json describe(const RopeShape& shape) {
  return {{"operator", "rope_append"},
          {"type", "f16"},
          {"tokens", shape.tokens},
          {"sequences", shape.sequences},
          {"layout", shape.layout == PageLayout::nhd ? "nhd" : "hnd"},
          {"query_heads", shape.query_heads},
          {"kv_heads", shape.kv_heads},
          {"head_size", shape.head_size},
          {"page_size", shape.page_size},
          {"first_position", shape.first_position}};
}

Json describe(const TopKShape& shape) {
  return {{"operator", "softmax_top_k"},
          {"type", microgpt::name(shape.type)},
          {"rows", shape.rows},
          {"vocabulary", shape.vocabulary},
          {"k", shape.k}};
}

Json describe(const SampleShape& shape) {
  return {{"operator", "sample"},
          {"type", "f32"},
          {"rows", shape.rows},
          {"vocabulary", shape.vocabulary},
          {"temperature", shape.sampling.temperature},
          {"top_k", shape.sampling.top_k},
          {"top_p", shape.sampling.top_p}};
}

Measurement report(const OperatorTimes& times, const Json& shape) {
  const double rate = static_cast<double>(times.bytes) / median(times.microseconds) / 1e3;
  const double share = rate / median(memory_read());
  std::ostringstream detail;
  detail << std::fixed << std::setprecision(0) << rate << " GB/s, " << 100 * share << "% of memory.read"
         << std::setprecision(2);
  Json peers = Json::object();
  for (const Peer& peer : times.peers) {
    detail << "; " << peer.name << ' ';
    if (peer.microseconds) {
      detail << *peer.microseconds;
      peers[peer.name] = *peer.microseconds;
    } else {
      detail << "failed: " << peer.failure;
      peers[peer.name] = "failed: " + peer.failure;
    }
  }
  return {times.microseconds,
          detail.str(),
          {{"shape", shape},
           {"bytes", times.bytes},
           {"sets", times.sets},
           {"gb_per_s", rate},
           {"bandwidth_share", share},
           {"peers", peers}}};
}

Row memory_row() {
  return {"memory.read", "GB/s", true, [] { return Measurement{memory_read(), "16-byte loads of 2 GB"}; }};
}

template <class Shape>
Row row_of(const Named<Shape>& named) {
  return {named.first, "us", true,
          [shape = named.second] { return report(measure(shape), describe(shape)); }};
}

#else

Row memory_row() { return {"memory.read", "GB/s", true, nullptr}; }

template <class Shape>
Row row_of(const Named<Shape>& named) {
  return {named.first, "us", true, nullptr};
}

#endif

}  // namespace

std::vector<Row> operator_rows() {
  std::vector<Row> rows{memory_row()};
  const auto add = [&](const auto& table) {
    for (const auto& named : table) rows.push_back(row_of(named));
  };
  add(norms);
  add(linears);
  add(w4_linears);
  add(ropes);
  add(top_ks);
  add(samplers);
  return rows;
}

}  // namespace bench
