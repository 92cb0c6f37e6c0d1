// Makes the grid kernel's plan for a model, and owns the GPU memory that the plan points to.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "microgpt_cuda/backends/grid/fit.cuh"

namespace microgpt::detail::grid {

template <class T>
class MICROGPT_LOCAL Planner {
 public:
  Planner(const Config& config, const operators::DeviceWeights<T>& weights, const Card& card,
          const Layouts<T>& layouts, cudaStream_t stream)
      : config_(config), blocks_(card.blocks), rows_(layouts.most_rows()), chunk_room_(layouts.chunk_room()) {
    const int segments = pieces(config.width, segment_size<T>);
    plan.residual = {config.width, segments, Divisor(segments), round_up(segments, moments_in_batch)};
    std::vector<T> neutral(2 * padded(config.width));
    std::fill_n(neutral.begin(), config.width, from_float<T>(1));
    neutral_ = upload(neutral, stream);
    plan.vocabulary = config.vocabulary;
    plan.activation = config.activation;
    plan.logit_rule = logit_rule(config);
    plan.embeddings = {weights.token_embedding, weights.position_embedding, config.embedding_scale,
                       config.embedding_norm,
                       normalizer({NormKind::rms, nullptr, nullptr, config.norm_epsilon})};
    plan.attention = layouts.attention();
    plan.copies = card.copies;
    list_end_tokens();
    plan.survey_shares =
        std::min({blocks_, card.threads(), block::max_shares(config.vocabulary, card.threads())});
    surveys_.make_room(rows_ * plan.survey_shares);
    plan.surveys = surveys_.data();

    list_stages(weights);  // once to learn the size of the mailboxes, and again to place them
    mail_.make_room(mail_used_);
    std::vector<Stage<T>> stages = list_stages(weights);
    stages_.make_room(stages.size());
    for (std::size_t i = 0; i < stages.size(); ++i) stages[i].next = stages_.data() + i + 1;
    copy(stages_.data(), stages.data(), stages.size(), stream);
    synchronize(stream);
    plan.stages = stages_.data();
    plan.stage_count = static_cast<int>(stages.size());
    plan_traffic(stages, card.l2_bytes);
  }

  Plan<T> plan{};

  void clear_mailboxes(cudaStream_t stream) const { fill_bytes(mail_.data(), 0, mail_.size(), stream); }

 private:
  void list_end_tokens() {
    std::vector<int> ends{config_.end_token};
    ends.insert(ends.end(), config_.more_end_tokens.begin(), config_.more_end_tokens.end());
    ends.resize(EndTokens::room, no_token);
    std::copy(ends.begin(), ends.end(), plan.end_tokens.ids);
  }

  std::vector<Stage<T>> list_stages(const operators::DeviceWeights<T>& weights) {
    open_mailboxes();
    const RowMail<T> attended = open_rows(config_.query_width());
    const RowMail<T> hidden = open_rows(config_.mlp_width);

    std::vector<Stage<T>> stages;
    RowMail<T> last;  // the outputs that the next stage takes in
    const auto add = [&](Which which, const operators::Product<T>& product, const Cut& cut,
                         const RowMail<T>& to) -> Stage<T>& {
      Stage<T>& stage = stages.emplace_back(stage_of(which, product, cut));
      stage.layer = static_cast<int>(stages.size() - 1) / 4;
      stage.from = which == attention_output ? attended : last;
      stage.to = last = to;
      return stage;
    };
    const auto after_update = [&](Stage<T>& stage, const Norm<T>& update_norm, const Norm<T>& norm,
                                  bool parallel) {
      stage.update_norm = normalizer(update_norm);
      stage.norm = normalizer(norm);
      stage.normed_update = update_norm.kind != NormKind::none;
      stage.parallel = parallel;
    };
    Norm<T> mlp_output_norm{NormKind::none};  // of the layer before
    for (const operators::Layer<T>& layer : weights.layers) {
      const LayerConfig& own = layer.config;
      const Crews crews({storage_of(layer.qkv), storage_of(layer.attention_output),
                         storage_of(layer.mlp_up, config_.gated_mlp ? 2 : 1), storage_of(layer.mlp_down)},
                        blocks_, plan.attention.bundles(), chunk_room_);
      after_update(add(qkv, layer.qkv, crews.cuts[qkv], plan.mail.qkv), mlp_output_norm, layer.attention_norm,
                   false);
      add(attention_output, layer.attention_output, crews.cuts[attention_output], open_rows(config_.width))
          .attention = {layer.rope, layer.head_norms, own.score_scale,
                        own.window > 0 ? own.window : Config::max_size, crews.last_attending};
      after_update(add(mlp_up, layer.mlp_up, crews.cuts[mlp_up], hidden), layer.attention_output_norm,
                   layer.mlp_norm, own.parallel);
      add(mlp_down, layer.mlp_down, crews.cuts[mlp_down], open_rows(config_.width));
      mlp_output_norm = layer.mlp_output_norm;
    }
    const Cut of_head = Cutter(blocks_, chunk_room_).cut(storage_of(weights.head), false);
    after_update(add(head, weights.head, of_head, {}), mlp_output_norm, weights.final_norm, false);
    return stages;
  }

  Normalizer<T> normalizer(const Norm<T>& norm) const {
    const T* ones = neutral_.data();
    const T* zeros = ones + padded(config_.width);
    if (norm.kind == NormKind::none) return {ones, zeros};
    const float share = 1 / static_cast<float>(config_.width);
    return {norm.gain != nullptr ? norm.gain : ones, norm.bias != nullptr ? norm.bias : zeros,
            centres(norm.kind) ? share : 0, share, norm.epsilon};
  }

  static Storage storage_of(const operators::Product<T>& product, int halves = 1) {
    return {product.format, sizeof(T), product.weights.rows / halves, product.weights.columns, halves};
  }

  static Stage<T> stage_of(Which which, const operators::Product<T>& product, const Cut& cut) {
    Stage<T> stage;
    stage.which = which;
    stage.cut = cut;
    stage.weights = product.is_coded() ? reinterpret_cast<const char*>(product.codes)
                                       : reinterpret_cast<const char*>(product.weights.data);
    stage.scales = reinterpret_cast<const char*>(product.groups);
    stage.bias = product.bias;
    return stage;
  }

  static std::size_t bytes_of(const Cut& cut) {
    const std::size_t bands = cut.halves * cut.outputs >> cut.log2_band_rows;
    return bands * (cut.weights.whole_band + cut.scales.whole_band);
  }

  /// The figures are those that did best on an H100.
  void plan_traffic(const std::vector<Stage<T>>& stages, std::size_t l2_bytes) {
    constexpr float share_of_l2 = 0.36F;
    plan.cached_share_of_head = std::min(
        share_of_l2 * static_cast<float>(l2_bytes) / static_cast<float>(bytes_of(stages.back().cut)), 1.F);
    // The busiest block spreads a layer's copies over most of the layer's time, which each further row makes
    // longer. Where they are many, they start twice as fast as an H100's memory delivers them.
    constexpr std::size_t fastest = 30;
    std::size_t bytes = 0;
    for (int which = qkv; which < head; ++which)
      bytes += bytes_of(stages[which].cut) * stages[which].cut.block_outputs / stages[which].cut.outputs;
    for (std::size_t row = 0; row < max_step_rows; ++row) {
      const std::size_t layer_cycles = 12000 + 1600 * row;
      const std::size_t slowest = 72 + 10 * row;
      plan.paces[row] = static_cast<int>(std::clamp(1024 * layer_cycles / bytes, fastest, slowest));
    }
  }

  void open_mailboxes() {
    const AttentionShape& attention = plan.attention;
    mail_used_ = 128;  // for the alarm
    plan.alarm = reinterpret_cast<microgpt::grid::Alarm*>(mail_.data());
    plan.mail = {open_rows(config_.qkv_width()),
                 open<float>(rows_ * attention.bundles() * attention.pieces_per_row() *
                             attention.most_splits * PageAttention<T>::part_size),
                 open<int>(2 * rows_ * blocks_),
                 open<int>(2 * rows_ * blocks_),
                 open<int>(rows_),
                 open<int>(sizeof(Step) / sizeof(int))};
  }

  RowMail<T> open_rows(int size) {
    const int segments = pieces(size, segment_size<T>);
    plan.has_ragged_mail = plan.has_ragged_mail || size % Mailbox<T>::run != 0;
    return {take(Mailbox<T>::bytes(rows_ * segments * segment_size<T>)), size, segments, Divisor(segments)};
  }

  template <class Value>
  Mailbox<Value> open(int size) {
    return Mailbox<Value>(take(Mailbox<Value>::bytes(size)));
  }

  /// Null until there is memory.
  void* take(std::size_t bytes) {
    const std::size_t start = std::exchange(mail_used_, mail_used_ + bytes);
    return mail_.size() > 0 ? mail_.data() + start : nullptr;
  }

  const Config& config_;
  int blocks_;
  int rows_;
  int chunk_room_;
  Buffer<T> neutral_;  // a gain of ones, and a bias of zeros
  Buffer<char> mail_;
  std::size_t mail_used_ = 0;
  Buffer<Stage<T>> stages_;
  Buffer<block::RowSummary> surveys_;
};

}  // namespace microgpt::detail::grid
