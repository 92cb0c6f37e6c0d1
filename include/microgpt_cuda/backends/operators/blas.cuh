// Large matrix products, by cuBLASLt. A program that links that library needs all its hundreds of megabytes
// in order to start, so it is opened only for a model that needs it. Where it is missing or has no kernel
// for a product, `multiply` says so and does nothing.
#pragma once

#include <cuda_runtime.h>

#include "microgpt_cuda/backends/operators/product.hpp"
#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/core/resources.cuh"

#if defined(CUDART_VERSION) && __has_include(<cublasLt.h>)

#include <cublasLt.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <type_traits>

/// One of the library's functions, with its own type.
#define MICROGPT_BLAS(function) reinterpret_cast<decltype(&(function))>(find(#function))

namespace microgpt::detail::operators {

class MICROGPT_LOCAL Blas {
 public:
  /// Opens the library, unless it is open or missing. Not during the capture of a graph.
  /// After an exception it can be called again.
  bool open() {
    if (handle_ != nullptr || missing_) return !missing_;
    if (library_ == nullptr) library_ = load_library();
    missing_ = library_ == nullptr;
    if (missing_) return false;
    workspace_.make_room(workspace_bytes);
    handle_ = create(MICROGPT_BLAS(cublasLtCreate), MICROGPT_BLAS(cublasLtDestroy));
    return true;
  }

  /// The library's first product loads most of its code. Waits for one, and returns true.
  template <class T>
  bool warm_up() {
    constexpr int size = 128;
    const Stream stream = make_stream();
    const Buffer<T> memory(2 * size * size);
    fill_bytes(memory.data(), 0, memory.size(), stream.get());
    const MatrixView<const T> zeros{memory.data(), size, size};
    multiply(MatrixView<T>{memory.data() + size * size, size, size}, zeros, Product<T>{zeros}, Fused::nothing,
             stream.get());
    synchronize(stream.get());
    return true;
  }

  /// What has sent a product the slow way, for `DriverInfo::notice`, or nothing.
  const char* notice() const {
    if (missing_) return "long prompts are slow, since cuBLASLt is not on the library path";
    return declined_
               ? "long prompts are slow, since cuBLASLt has no kernel for one of their products on this GPU"
               : "";
  }

  /// Enqueues `out` = `x` times the weights, with the bias and then `fused`. False if it cannot.
  template <class T, class Out>
  bool multiply(MatrixView<Out> out, MatrixView<const T> x, Product<T> product, Fused fused,
                cudaStream_t stream) {
    if (!open()) return false;
    const MatrixView<const T> weights = product.weights;
    const Problem problem{x.rows,
                          out.columns,
                          x.columns,
                          rows_of(x),
                          rows_of(weights),
                          rows_of(out),
                          epilogue_of(fused, product.bias != nullptr)};
    if (plans_.size() > most_plans) plans_.clear();
    auto found = plans_.find(problem.key());
    if (found == plans_.end()) found = plans_.emplace(problem.key(), make_plan(problem, product.bias)).first;
    const Plan& plan = found->second;
    if (!plan.possible) {
      declined_ = declined_ || fused == Fused::nothing;  // else the caller asks again for the product alone
      return false;
    }
    if (product.bias != nullptr) set(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
    const float one = 1;
    const float zero = 0;
    require(MICROGPT_BLAS(cublasLtMatmul)(handle_.get(), plan.operation.get(), &one, weights.data,
                                          plan.weights.get(), x.data, plan.x.get(), &zero, out.data,
                                          plan.out.get(), out.data, plan.out.get(), &plan.choice.algo,
                                          workspace_.data(), workspace_bytes, stream));
    return true;
  }

 private:
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20;  // as NVIDIA advises for Hopper
  static constexpr std::size_t most_plans = 1024;

  template <class T>
  static constexpr cudaDataType type_of = std::is_same_v<T, float>  ? CUDA_R_32F
                                          : std::is_same_v<T, Half> ? CUDA_R_16F
                                                                    : CUDA_R_16BF;

  template <class Handle>
  using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

  /// How a matrix lies in memory.
  struct Rows {
    cudaDataType type;
    int stride;
    std::uint32_t alignment;  ///< in bytes, that every row has
  };

  /// It claims no more than the 128 bytes that every layer's weights have, so that the layers share a plan.
  template <class T>
  static Rows rows_of(MatrixView<T> view) {
    const auto bits = reinterpret_cast<std::uintptr_t>(view.data) | sizeof(T) * view.stride | 128;
    return {type_of<std::remove_const_t<T>>, view.stride, static_cast<std::uint32_t>(bits & -bits)};
  }

  struct Problem {
    using Key = std::array<std::int64_t, 12>;

    int tokens, outputs, inputs;
    Rows x, weights, out;
    cublasLtEpilogue_t epilogue;

    Key key() const {
      return {tokens,         outputs,           inputs,   x.type,     x.stride,      x.alignment,
              weights.stride, weights.alignment, out.type, out.stride, out.alignment, epilogue};
    }
  };

  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> weights, x, out;
    cublasLtMatmulHeuristicResult_t choice{};
    bool possible = false;
  };

  /// From the library path, or else from a toolkit's folder. Null if it is in none.
  static void* load_library() {
    const std::string name = message("libcublasLt.so.", CUBLAS_VER_MAJOR);
    const char* const toolkits[] = {std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"};
    constexpr int flags = RTLD_LAZY | RTLD_NODELETE;
    void* library = dlopen(name.c_str(), flags);
    for (const char* toolkit : toolkits) {
      if (library == nullptr && toolkit != nullptr)
        library = dlopen(message(toolkit, "/lib64/", name).c_str(), flags);
    }
    return library;
  }

  static cublasLtEpilogue_t epilogue_of(Fused fused, bool bias) {
    switch (fused) {
      case Fused::relu:
        return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
      case Fused::gelu_tanh:
        return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
      case Fused::nothing:
        break;
    }
    return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }

  static void require(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    if (status == CUBLAS_STATUS_ALLOC_FAILED) check(cudaErrorMemoryAllocation, "multiply with cuBLASLt");
    throw DeviceError(message("cannot multiply with cuBLASLt: status ", status));
  }

  void* find(const char* name) const {
    if (void* function = dlsym(library_, name)) return function;
    throw DeviceError(message("cuBLASLt has no ", name, "; install the CUDA Toolkit again"));
  }

  template <class Handle, class Destroy, class... Parameters, class... Arguments>
  static Owned<Handle> create(cublasStatus_t (*make)(Handle*, Parameters...), Destroy destroy,
                              Arguments... arguments) {
    Handle handle = nullptr;
    require(make(&handle, arguments...));
    return {handle, destroy};
  }

  template <class Value>
  void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, Value value) const {
    require(MICROGPT_BLAS(cublasLtMatmulDescSetAttribute)(operation, attribute,
                                                          static_cast<const void*>(&value), sizeof value));
  }

  /// cuBLASLt's matrices are column-major, so it makes the transpose: weights x the transpose of `x`.
  /// The choice of a kernel looks at the address of `bias`, whose alignment every later bias must have too.
  Plan make_plan(const Problem& problem, const void* bias) const {
    const auto layout = [&](Rows rows, int length, int count) {
      return create(MICROGPT_BLAS(cublasLtMatrixLayoutCreate), MICROGPT_BLAS(cublasLtMatrixLayoutDestroy),
                    rows.type, length, count, rows.stride);
    };
    Plan plan{create(MICROGPT_BLAS(cublasLtMatmulDescCreate), MICROGPT_BLAS(cublasLtMatmulDescDestroy),
                     CUBLAS_COMPUTE_32F, CUDA_R_32F),
              layout(problem.weights, problem.inputs, problem.outputs),
              layout(problem.x, problem.inputs, problem.tokens),
              layout(problem.out, problem.outputs, problem.tokens)};
    set(plan.operation.get(), CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(plan.operation.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
    if (bias != nullptr) set(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);

    const auto preference =
        create(MICROGPT_BLAS(cublasLtMatmulPreferenceCreate), MICROGPT_BLAS(cublasLtMatmulPreferenceDestroy));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      require(MICROGPT_BLAS(cublasLtMatmulPreferenceSetAttribute)(preference.get(), attribute, &value,
                                                                  sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});  // sums stay fp32
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.weights.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.x.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.out.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.out.alignment);
    // The first choice, not the fastest of several timed, so that a run repeats bit for bit.
    int found = 0;
    const cublasStatus_t status = MICROGPT_BLAS(cublasLtMatmulAlgoGetHeuristic)(
        handle_.get(), plan.operation.get(), plan.weights.get(), plan.x.get(), plan.out.get(), plan.out.get(),
        preference.get(), 1, &plan.choice, &found);
    plan.possible = status == CUBLAS_STATUS_SUCCESS && found > 0;
    return plan;
  }

  bool missing_ = false;
  bool declined_ = false;
  void* library_ = nullptr;  // it stays loaded
  Buffer<char> workspace_;
  Owned<cublasLtHandle_t> handle_;
  std::map<Problem::Key, Plan> plans_;
};

}  // namespace microgpt::detail::operators

#undef MICROGPT_BLAS

#else

namespace microgpt::detail::operators {

/// For a toolkit that was installed without cuBLAS.
class Blas {
 public:
  bool open() {
    missing_ = true;
    return false;
  }

  template <class T>
  bool warm_up() {
    return open();
  }

  const char* notice() const {
    return missing_ ? "long prompts are slow, since this program was built without cuBLASLt's header" : "";
  }

  template <class... Arguments>
  bool multiply(Arguments... /*arguments*/) {
    return open();
  }

 private:
  bool missing_ = false;
};

}  // namespace microgpt::detail::operators

#endif
