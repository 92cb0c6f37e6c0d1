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
      : config_(config),
        blocks_(card.blocks),
        rows_(layouts.most_rows()),
        cutter_(card.blocks, layouts.chunk_room()) {
    const int stride = round_up(config.width, segment_size<T>);
    plan.residual = {config.width, stride, Divisor(stride),
                     round_up(stride / segment_size<T>, moments_in_batch)};
    std::vector<T> neutral(2 * padded(config.width));
    std::fill_n(neutral.begin(), config.width, from_float<T>(1));
    neutral_ = upload(neutral, stream);
    plan.vocabulary = config.vocabulary;
    plan.activation = config.activation;
    plan.logit_cap = config.logit_cap;
    plan.embeddings = {weights.token_embedding, weights.position_embedding, config.embedding_scale,
                       config.embedding_norm,
                       normalizer({NormKind::rms, nullptr, nullptr, config.norm_epsilon})};
    plan.attention = layouts.attention();
    plan.copies = card.copies;
    list_end_tokens();
    plan.survey_shares =
        std::min({blocks_, block_threads, block::max_shares(config.vocabulary, block_threads)});
    surveys_.make_room(rows_ * plan.survey_shares);
    plan.surveys = surveys_.data();

    list_stages(weights);  // once to learn the size of the mailboxes, and again to place them
    mail_.make_room(mail_used_);
    const std::vector<Stage<T>> stages = list_stages(weights);
    stages_ = upload(stages, stream);
    plan.stages = stages_.data();
    plan.stage_count = static_cast<int>(stages.size());
    for (const Stage<T>& stage : stages) {
      const std::size_t bands = stage.cut.halves * stage.cut.outputs >> stage.cut.log2_band_rows;
      weight_bytes += bands * (stage.cut.weights.whole_band + stage.cut.scales.whole_band);
    }
  }

  Plan<T> plan{};
  std::size_t weight_bytes = 0;  ///< that a step reads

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
    const auto add = [&](Which which, const operators::Product<T>& product,
                         const RowMail<T>& to) -> Stage<T>& {
      Stage<T>& stage = stages.emplace_back(stage_of(which, product));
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
      after_update(add(qkv, layer.qkv, plan.mail.qkv), mlp_output_norm, layer.attention_norm, false);
      add(attention_output, layer.attention_output, open_rows(config_.width, segment_size<T>)).attention = {
          layer.rope, layer.head_norms, own.score_scale, own.window > 0 ? own.window : Config::max_size};
      after_update(add(mlp_up, layer.mlp_up, hidden), layer.attention_output_norm, layer.mlp_norm,
                   own.parallel);
      add(mlp_down, layer.mlp_down, open_rows(config_.width, segment_size<T>));
      mlp_output_norm = layer.mlp_output_norm;
    }
    after_update(add(head, weights.head, {}), mlp_output_norm, weights.final_norm, false);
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

  Stage<T> stage_of(Which which, const operators::Product<T>& product) const {
    const int halves = which == mlp_up && config_.gated_mlp ? 2 : 1;
    const Storage storage{product.format, sizeof(T), product.weights.rows / halves, product.weights.columns,
                          halves};
    Stage<T> stage;
    stage.which = which;
    stage.cut = cutter_.cut(storage, which != head);
    stage.weights = product.is_coded() ? reinterpret_cast<const char*>(product.codes)
                                       : reinterpret_cast<const char*>(product.weights.data);
    stage.scales = reinterpret_cast<const char*>(product.groups);
    stage.bias = product.bias;
    return stage;
  }

  void open_mailboxes() {
    const AttentionShape& attention = plan.attention;
    mail_used_ = 128;  // for the alarm
    plan.alarm = reinterpret_cast<microgpt::grid::Alarm*>(mail_.data());
    plan.mail = {open_rows(config_.qkv_width()),
                 open<float>(rows_ * attention.bundles() * attention.pieces_per_task() *
                             attention.most_splits * PageAttention<T>::part_size),
                 open<int>(2 * rows_ * blocks_),
                 open<int>(2 * rows_ * blocks_),
                 open<int>(rows_),
                 open<int>(sizeof(Step) / sizeof(int))};
  }

  RowMail<T> open_rows(int size, int unit = padded(1)) {
    const int stride = round_up(size, unit);
    return {take(Mailbox<T>::bytes(rows_ * stride)), size, stride, Divisor(stride)};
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
  Cutter cutter_;
  Buffer<T> neutral_;  // a gain of ones, and a bias of zeros
  Buffer<char> mail_;
  std::size_t mail_used_ = 0;
  Buffer<Stage<T>> stages_;
  Buffer<block::RowSummary> surveys_;
};

}  // namespace microgpt::detail::grid
