// The tuned persistent kernel, for one-layer models. A step is one chain of dependent instructions, and
// everything here serves to shorten it:
//
//   look up the token -> attention -> units -> terms -> one barrier -> argmax -> look up the next token
//                        \__ units.cuh __/    terms.cuh
//
// The model's warps (three for microGPT) all run that chain, each for its own units. After the barrier each
// finds the token for itself, which is sooner than it could be told. One more warp makes the noise.
//
// The lean builds leave out guards against overflow (bounds.hpp), squared ReLU, prompts and logits. Only one
// of them has top-k, top-p and min-p (filter.cuh).
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/micro/finish_step.cuh"
#include "microgpt_cuda/micro/folded/filter.cuh"
#include "microgpt_cuda/micro/folded/terms.cuh"
#include "microgpt_cuda/micro/folded/units.cuh"
#include "microgpt_cuda/micro/load_shared.cuh"
#include "microgpt_cuda/micro/shape.hpp"

namespace microgpt::detail::folded {

template <class Shape>
inline constexpr int threads = (model_warps<Shape> + 1) * warp::size;

/// Two would do, but compute-sanitizer's racecheck cannot tell that where barriers have different sizes.
inline constexpr int noise_buffers = 3;

/// Where the steps read the tokens' tables. Global memory is for a GPU that has no room for them in a block's
/// shared memory, such as sm_75 with more than 27 of microGPT's tokens.
enum class Tables { shared, global };

template <class Shape>
struct FoldedMemory {
  alignas(16) float exchange[model_warps<Shape> * warp::size];
  Board<Shape> boards[2];  ///< used in turn: a warp may post on one while another still reads the other
  alignas(16) float noise[noise_buffers][Shape::context][warp::size];  ///< used in turn, one for each sample
  Images<Shape> positions[Shape::context];
  TokenTable<Shape> tokens[Shape::vocabulary];  ///< last, since only the model's own are allocated

  /// With the tables of so many tokens, which is none for `Tables::global`.
  static constexpr std::size_t bytes(int tables) {
    return sizeof(FoldedMemory) - (Shape::vocabulary - tables) * sizeof(TokenTable<Shape>);
  }
};

/// A step's barrier. The noise warp joins at a sample's first step, to hand over that sample's noise.
template <class Shape>
__device__ __forceinline__ void meet(int position) {
  if (position == 0) {
    __barrier_sync_count(1, threads<Shape>);
  } else {
    __barrier_sync_count(2, threads<Shape> - warp::size);
  }
}

/// The noise depends on no token, so this warp makes each sample's while the others run the sample before.
template <Build Kind, class Shape>
__device__ void run_noise(const Job& job, FoldedMemory<Shape>& memory) {
  constexpr int groups = warp::size / 4;  // of four tokens, which one run of Philox serves
  const auto scaled = [&](std::uint32_t bits) {
    return job.sampling.temperature * (gumbel(bits) + (Kind == Build::general ? 0 : -lowest_gumbel));
  };
  const int group = warp::lane<groups>();
  int buffer = 0;
  for (auto sample = static_cast<int>(blockIdx.x); sample < job.samples; sample += job.streams) {
    buffer = buffer + 1 < noise_buffers ? buffer + 1 : 0;
#pragma unroll 1
    for (int position = warp::lane() / groups; position < Shape::context; position += warp::size / groups) {
      const auto [x, y, z, w] = NoiseBits(job.sampling.seed, Cursor{sample, position}.draw(job), group).words;
      reinterpret_cast<float4*>(memory.noise[buffer][position])[group] = {scaled(x), scaled(y), scaled(z),
                                                                          scaled(w)};
    }
    meet<Shape>(0);
  }
}

/// This lane's score under the sampling rule, as an integer that ranks the winner highest.
template <Build Kind, class Shape>
__device__ __forceinline__ int score_key(const Board<Shape>& board, float noise, const WinnerCheck& check,
                                         const KernelConfig& config, const Job& job, Cursor cursor) {
  // The lean builds' logits are relative to token 0's and their noise is not negative. Then neither is the
  // best score, and the bits of such a float order as an integer does.
  if (Kind == Build::lean) return __float_as_int(board.logit(Activation::relu, noise));

  constexpr bool is_general = Kind == Build::general;
  const float logit = board.logit(is_general ? config.activation : Activation::relu, 0);
  if (is_general && threadIdx.x < warp::size)
    record_logits(job, cursor, LaneLogit{logit}, AtMost<warp::size>{config.vocabulary});
  const int key = is_general ? warp::ordered(logit + noise) : __float_as_int(logit + noise);
  if (is_general && !job.sampling.filters()) return key;
  if (check.passes(logit, key == warp::max(key))) return key;
  return survives(logit, config.vocabulary, job.sampling) ? key : warp::ordered(-infinity);
}

template <Build Kind, Tables Where, class Shape>
__device__ void run_model(const KernelConfig& config, const FoldedWeights<Shape>& weights, Job job,
                          FoldedMemory<Shape>& memory) {
  if (Kind != Build::general) {  // as they are already, but now the compiler knows
    job.prompt_starts = nullptr;
    job.shared_length = 1;
  }
  const TokenTable<Shape>* tables = Where == Tables::shared ? memory.tokens : weights.tokens;
  Units<Shape, Kind == Build::general> units(weights, own_unit<Shape>());
  const Terms<Shape> terms(weights, config, Kind != Build::general);
  const WinnerCheck check(job.sampling, config.vocabulary);
  const int own_token = token_of(warp::lane(), config);
  const Cursor first = Cursor::at_start(job);
  int buffer = 0;
  int turn = 0;

  for (auto sample = static_cast<int>(blockIdx.x); sample < job.samples; sample += job.streams) {
    Cursor cursor = job.prompt_starts == nullptr ? first : Cursor::at_start(job, sample);
    cursor.sample = sample;
    int token = cursor.token;
    buffer = buffer + 1 < noise_buffers ? buffer + 1 : 0;
    units.prepare(memory.positions[0]);
    units.look_up(tables[token], 0);
    // Unrolled, each position has its own code: the cache can be registers, and only filled slots are read.
#pragma unroll
    for (int position = 0; position < Shape::context; ++position) {
      cursor.position = position;
      const int next = min(position + 1, Shape::context - 1);
      Board<Shape>& board = memory.boards[turn ^= 1];

      terms.post(board, units.unit(tables[token], position), memory.exchange);
      meet<Shape>(position);
      const int key =
          score_key<Kind>(board, memory.noise[buffer][position][own_token], check, config, job, cursor);

      // An argmax is two reductions, and the warp has time to spare while they run.
      const int best = warp::max(key);
      __syncwarp();  // keeps the loads below from going ahead of the board's
      units.keep_key(tables[token], memory.positions[position], position);
      units.prepare(memory.positions[next]);
      const int candidate = cursor.next_token(job, own_token);
      token = warp::min(key == best ? candidate : INT_MAX);

      units.look_up(tables[token], next);
      __syncwarp();  // keeps those loads ahead of the branch below, whose latency they hide
      // NaN, or nothing above minus infinity. The sample goes on, and only the output tells of it.
      const bool failed =
          Kind == Build::general && (best > warp::ordered(infinity) || best == warp::ordered(-infinity));
      if (threadIdx.x == 0) cursor.record(job, failed ? no_token : token);
      if (cursor.ends_sample(job, token)) break;
    }
  }
}

/// Does a whole job. Launch a block of `threads<Shape>` for each stream, with `FoldedMemory::bytes` of shared
/// memory.
template <class Shape, Build Kind, Tables Where = Tables::shared>
__global__ void __launch_bounds__(threads<Shape>, 1)
    folded_kernel(KernelConfig config, const FoldedWeights<Shape>* weights, Job job) {
  auto& memory = *shared_memory<FoldedMemory<Shape>>();
  load_shared(memory.positions, weights->positions, Shape::context);
  if (Where == Tables::shared) load_shared(memory.tokens, weights->tokens, config.vocabulary);

  // The shuffle tells the compiler that all of a warp's lanes take the same branch.
  if (__shfl_sync(warp::all_lanes, warp::index(), 0) < model_warps<Shape>) {
    run_model<Kind, Where>(config, *weights, job, memory);
  } else {
    run_noise<Kind>(job, memory);
  }
}

}  // namespace microgpt::detail::folded
