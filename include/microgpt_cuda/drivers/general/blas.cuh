// Large matrix products, by cuBLASLt. A program that links that library needs all its hundreds of megabytes
// in order to start, so it is opened only at the first such product. Where it is missing, `multiply` says so
// and does nothing.
#pragma once

#include <cuda_runtime.h>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/drivers/general/product.hpp"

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

namespace microgpt::detail::general {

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

  /// Whether the library has been looked for and not found.
  bool missing() const { return missing_; }

  /// Enqueues `out` = `x` times the weights, with the bias and then `fused`. False if it cannot.
  template <class T, class Out>
  bool multiply(MatrixView<Out> out, MatrixView<const T> x, Product<T> product, Fused fused,
                cudaStream_t stream) {
    if (!open()) return false;
    const MatrixView<const T> weights = product.weights;
    const auto address = reinterpret_cast<std::uintptr_t>(out.data) | sizeof(Out) * out.stride | 256;
    const Problem problem{x.rows,
                          out.columns,
                          x.columns,
                          x.stride,
                          weights.stride,
                          out.stride,
                          static_cast<int>(address & -address),
                          type_of<T>,
                          type_of<Out>,
                          epilogue_of(fused, product.bias != nullptr)};
    if (plans_.size() > most_plans) plans_.clear();
    auto found = plans_.find(problem.key());
    if (found == plans_.end()) found = plans_.emplace(problem.key(), make_plan(problem)).first;
    const Plan& plan = found->second;
    if (!plan.possible) return false;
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

  struct Problem {
    int tokens, outputs, inputs, x_stride, weights_stride, out_stride, out_alignment;
    cudaDataType type, out_type;
    cublasLtEpilogue_t epilogue;

    std::array<int, 10> key() const {
      return {tokens,     outputs,       inputs, x_stride, weights_stride,
              out_stride, out_alignment, type,   out_type, epilogue};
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
    if (fused == Fused::relu) return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    if (fused == Fused::gelu_tanh) return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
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
    require(MICROGPT_BLAS(cublasLtMatmulDescSetAttribute)(operation, attribute, &value, sizeof value));
  }

  /// cuBLASLt's matrices are column-major, so it makes the transpose: weights x the transpose of `x`.
  Plan make_plan(const Problem& problem) const {
    const auto layout = [&](cudaDataType type, int length, int count, int stride) {
      return create(MICROGPT_BLAS(cublasLtMatrixLayoutCreate), MICROGPT_BLAS(cublasLtMatrixLayoutDestroy),
                    type, length, count, stride);
    };
    Plan plan{create(MICROGPT_BLAS(cublasLtMatmulDescCreate), MICROGPT_BLAS(cublasLtMatmulDescDestroy),
                     CUBLAS_COMPUTE_32F, CUDA_R_32F),
              layout(problem.type, problem.inputs, problem.outputs, problem.weights_stride),
              layout(problem.type, problem.inputs, problem.tokens, problem.x_stride),
              layout(problem.out_type, problem.outputs, problem.tokens, problem.out_stride)};
    set(plan.operation.get(), CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(plan.operation.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);

    const auto preference =
        create(MICROGPT_BLAS(cublasLtMatmulPreferenceCreate), MICROGPT_BLAS(cublasLtMatmulPreferenceDestroy));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      require(MICROGPT_BLAS(cublasLtMatmulPreferenceSetAttribute)(preference.get(), attribute, &value,
                                                                  sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});  // sums stay fp32
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.out_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.out_alignment);
    // The first choice, not the fastest of several timed, so that a run repeats bit for bit.
    int found = 0;
    const cublasStatus_t status = MICROGPT_BLAS(cublasLtMatmulAlgoGetHeuristic)(
        handle_.get(), plan.operation.get(), plan.weights.get(), plan.x.get(), plan.out.get(), plan.out.get(),
        preference.get(), 1, &plan.choice, &found);
    plan.possible = status == CUBLAS_STATUS_SUCCESS && found > 0;
    return plan;
  }

  bool missing_ = false;
  void* library_ = nullptr;  // it stays loaded
  Buffer<char> workspace_;
  Owned<cublasLtHandle_t> handle_;
  std::map<std::array<int, 10>, Plan> plans_;
};

}  // namespace microgpt::detail::general

#undef MICROGPT_BLAS

#else

namespace microgpt::detail::general {

/// For a toolkit that was installed without cuBLAS.
class Blas {
 public:
  bool open() {
    missing_ = true;
    return false;
  }

  bool missing() const { return missing_; }

  template <class... Arguments>
  bool multiply(Arguments... /*arguments*/) {
    return open();
  }

 private:
  bool missing_ = false;
};

}  // namespace microgpt::detail::general

#endif
