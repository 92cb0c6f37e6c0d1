// cuBLAS's matrices are column-major, so it works out the transpose: out [n, m] = weights [n, k] x [k, m].
#include "cublas.hpp"

#ifdef MICROGPT_HAS_CUBLAS

#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstdint>
#include <memory>

#include "checks.hpp"
#include "microgpt_cuda/core/resources.cuh"

namespace bench {
namespace {

constexpr std::size_t workspace_bytes = std::size_t{32} << 20;  // what NVIDIA recommends for Hopper
constexpr int heuristics = 6;
constexpr float one = 1;
constexpr float zero = 0;

void require(cublasStatus_t status) {
  expect(status == CUBLAS_STATUS_SUCCESS, "cuBLAS says ", cublasGetStatusString(status));
}

/// Owns the handle that `create` makes of `arguments`.
template <class Object, class Create, class... Arguments>
std::shared_ptr<Object> own(cublasStatus_t (*destroy)(Object*), Create create, Arguments... arguments) {
  Object* object = nullptr;
  require(create(&object, arguments...));
  return {object, destroy};
}

/// A projection in cuBLAS's terms.
struct Product {
  LinearShape shape;
  std::function<Operands(int set)> operands;
  cudaDataType type = shape.type == Type::f32   ? CUDA_R_32F
                      : shape.type == Type::f16 ? CUDA_R_16F
                                                : CUDA_R_16BF;
  cublasOperation_t transpose = shape.kn ? CUBLAS_OP_N : CUBLAS_OP_T;
  int weight_rows = shape.kn ? shape.n : shape.k;
  int weight_columns = shape.kn ? shape.k : shape.n;
  std::shared_ptr<microgpt::Buffer<std::byte>> workspace =
      std::make_shared<microgpt::Buffer<std::byte>>(workspace_bytes);
};

Call gemm_call(const Product& product) {
  const auto handle = own(cublasDestroy, cublasCreate);
  require(cublasSetMathMode(handle.get(), CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  return [=](int set, cudaStream_t stream) {
    const LinearShape& shape = product.shape;
    const Operands operands = product.operands(set);
    require(cublasSetStream(handle.get(), stream));  // which forgets the workspace
    require(cublasSetWorkspace(handle.get(), product.workspace->data(), workspace_bytes));
    require(cublasGemmEx(handle.get(), product.transpose, CUBLAS_OP_N, shape.n, shape.m, shape.k, &one,
                         operands.weights, product.type, product.weight_rows, operands.x, product.type,
                         shape.k, &zero, operands.out, product.type, shape.n, CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT));
  };
}

/// A call for each of the algorithms that cuBLASLt expects to be fastest.
std::vector<Call> matmul_calls(const Product& product) {
  const auto layout = [&](int rows, int columns) {
    return own(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate, product.type, rows, columns, rows);
  };
  const auto handle = own(cublasLtDestroy, cublasLtCreate);
  const auto weights = layout(product.weight_rows, product.weight_columns);
  const auto x = layout(product.shape.k, product.shape.m);
  const auto out = layout(product.shape.n, product.shape.m);
  const auto matmul =
      own(cublasLtMatmulDescDestroy, cublasLtMatmulDescCreate, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  require(cublasLtMatmulDescSetAttribute(matmul.get(), CUBLASLT_MATMUL_DESC_TRANSA, &product.transpose,
                                         sizeof product.transpose));

  const auto preference = own(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreferenceCreate);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    require(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
  if (product.shape.type != Type::f32) {  // the other schemes round partial sums to the output's type
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  cublasLtMatmulHeuristicResult_t results[heuristics] = {};
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle.get(), matmul.get(), weights.get(), x.get(), out.get(), out.get(),
                                     preference.get(), heuristics, results, &found);

  std::vector<Call> calls;
  for (int i = 0; status == CUBLAS_STATUS_SUCCESS && i < found; ++i) {
    calls.emplace_back([=, algorithm = results[i].algo](int set, cudaStream_t stream) {
      const Operands operands = product.operands(set);
      require(cublasLtMatmul(handle.get(), matmul.get(), &one, operands.weights, weights.get(), operands.x,
                             x.get(), &zero, operands.out, out.get(), operands.out, out.get(), &algorithm,
                             product.workspace->data(), workspace_bytes, stream));
    });
  }
  return calls;
}

}  // namespace

std::vector<LibraryPeer> cublas_peers(const LinearShape& shape,
                                      const std::function<Operands(int set)>& operands) {
  const Product product{shape, operands};
  return {{"cuBLAS", {gemm_call(product)}}, {"cuBLASLt", matmul_calls(product)}};
}

}  // namespace bench

#else

std::vector<bench::LibraryPeer> bench::cublas_peers(const LinearShape& /*shape*/,
                                                    const std::function<Operands(int set)>& /*operands*/) {
  return {};
}

#endif
