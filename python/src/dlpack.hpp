// Binds the operators, whose tensors come as DLPack's capsules.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine.hpp"
#include "microgpt_cuda/ops/quantize.hpp"
#include "operators.hpp"

namespace python {

using AnyArray = nb::ndarray<nb::ro>;

inline Tensor to_tensor(const AnyArray& array) {
  using Code = nb::dlpack::dtype_code;
  static const std::map<Code, std::string> kinds{
      {Code::Int, "int"}, {Code::UInt, "uint"}, {Code::Float, "float"}, {Code::Bfloat, "bfloat"}};
  const auto [code, bits, lanes] = array.dtype();
  const auto kind = kinds.find(static_cast<Code>(code));
  return {const_cast<void*>(array.data()),
          kind == kinds.end() || lanes != 1 ? "of another type" : kind->second + std::to_string(bits),
          {array.shape_ptr(), array.shape_ptr() + array.ndim()},
          {array.stride_ptr(), array.stride_ptr() + array.ndim()}};
}

/// It keeps its tensors alive.
struct HeldCall : Call {
  HeldCall(std::string name, std::map<std::string, AnyArray> given, int gpu, std::uintptr_t handle)
      : Call{std::move(name),
             {},
             gpu,
             reinterpret_cast<CUstream_st*>(handle)},  // NOLINT(performance-no-int-to-ptr)
        arrays(std::move(given)) {
    for (const auto& [key, array] : arrays) tensors.emplace(key, to_tensor(array));
  }

  std::map<std::string, AnyArray> arrays;
};

inline auto pack_int4(const nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& weights,
                      int group_size) {
  const auto size = [&](std::size_t axis) {
    return static_cast<int>(std::min<std::size_t>(weights.shape(axis), INT_MAX));
  };
  const microgpt::MatrixView<const float> view{weights.data(), size(0), size(1)};
  const auto packed =
      without_gil([&] { return microgpt::ops::pack(microgpt::ops::quantize(view, group_size)); });
  const auto words = [](const std::vector<std::uint32_t>& bits) {
    return to_array(std::vector<int>(bits.begin(), bits.end()), {bits.size()});
  };
  return std::pair(words(packed.codes), words(packed.groups));
}

inline void bind_operators(nb::module_& module) {
  module.def("pack_int4", pack_int4);
#ifdef MICROGPT_HAS_CUDA
  nb::class_<HeldCall>(module, "Call")
      .def(nb::init<std::string, std::map<std::string, AnyArray>, int, std::uintptr_t>())
      .def("residual_norm",
           [](const HeldCall& call, bool centres, float epsilon) { residual_norm(call, centres, epsilon); })
      .def("linear", [](const HeldCall& call, bool is_kn) { linear(call, is_kn); })
      .def("linear_w4", [](const HeldCall& call, int group_size) { linear_w4(call, group_size); })
      .def("rope_append", [](const HeldCall& call, bool is_hnd, bool interleaves, float amplitude,
                             float epsilon) { rope_append(call, is_hnd, interleaves, amplitude, epsilon); })
      .def(
          "attention",
          [](const HeldCall& call, bool is_hnd, std::optional<float> scale, std::optional<int> context,
             int window, std::optional<int> longest_run) {
            attention(call, is_hnd, scale, context, window, longest_run);
          },
          "is_hnd"_a, "scale"_a.none(), "context"_a.none(), "window"_a, "longest_run"_a.none())
      .def("softmax_top_k", [](const HeldCall& call) { softmax_top_k(call); })
      .def("sample", [](const HeldCall& call, float temperature, int top_k, float top_p, float min_p,
                        std::uint64_t seed) { sample(call, {temperature, top_k, top_p, seed, min_p}); });
  module.attr("has_cuda") = true;
#else
  module.attr("has_cuda") = false;
#endif
}

}  // namespace python
