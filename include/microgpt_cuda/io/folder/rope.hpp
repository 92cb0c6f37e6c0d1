// RoPE's settings in a config.json. Version 4 of transformers wrote `rope_theta` beside `rope_scaling`.
// Version 5 writes all in `rope_parameters`.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "microgpt_cuda/io/folder/settings.hpp"

namespace microgpt::detail {

/// The object that holds the scaling, in either spelling. It may be empty.
inline Settings rope_section(const Settings& settings) {
  std::optional<Settings> rope = settings.section("rope_scaling");
  if (!rope) rope = settings.section("rope_parameters");
  if (!rope) return {Json::object(), settings.name()};
  for (const char* kind : {"full_attention", "sliding_attention"})
    rope->refuse(kind, nullptr, "RoPE by the kind of layer in this family");
  return *rope;
}

/// What YaRN usually multiplies the turning elements by.
inline double yarn_amplitude(double factor, double slope = 1) {
  return factor <= 1 ? 1 : 1 + 0.1 * slope * std::log(factor);
}

/// The same for a config that gives no `attention_factor`.
inline double yarn_amplitude(const Settings& rope, double factor) {
  const double above = rope.get("mscale", 0.0);
  const double below = rope.get("mscale_all_dim", 0.0);
  if (above == 0 || below == 0) return yarn_amplitude(factor);
  return yarn_amplitude(factor, above) / yarn_amplitude(factor, below);
}

inline void read_yarn(const Settings& rope, int context, Rotary& rotary) {
  const auto turns = [&](const char* key, float unset) {  // transformers takes 0 for unset
    return rope.changes(key, 0) ? rope.get<float>(key) : unset;
  };
  const double factor = rope.positive("factor", static_cast<double>(context) / rotary.original_context);
  rotary.scaling = RopeScaling::yarn;
  rotary.factor = static_cast<float>(factor);
  rotary.low_frequency_factor = turns("beta_slow", 1);
  rotary.high_frequency_factor = turns("beta_fast", 32);
  rotary.whole_blend = rope.get("truncate", true);
  rotary.amplitude = static_cast<float>(rope.positive("attention_factor", yarn_amplitude(rope, factor)));
}

/// The RoPE that `rope`, a section of `settings`, describes. `theta` holds where the section gives none, and
/// `context` is max_position_embeddings.
inline Rotary read_rotary(const Settings& settings, const Settings& rope, float theta, int context) {
  settings.refuse("rope_interleaved", false, "RoPE on neighbouring elements");
  Rotary rotary;
  rotary.theta = rope.get("rope_theta", theta);
  const std::string key = rope.find("rope_type") != nullptr ? "rope_type" : "type";
  const auto kind = rope.get<std::string>(key, "default");
  const auto original_context = [&] {
    const std::string original = "original_max_position_embeddings";
    return settings.size(original, rope.size(original, context));
  };
  if (kind == "linear") {
    rotary.scaling = RopeScaling::linear;
    rotary.factor = rope.get<float>("factor");
  } else if (kind == "llama3") {
    rotary.factor = rope.get<float>("factor");
    rotary.low_frequency_factor = rope.get<float>("low_freq_factor");
    rotary.high_frequency_factor = rope.get<float>("high_freq_factor");
    rotary.original_context = original_context();
  } else if (kind == "yarn") {
    rotary.original_context = original_context();
    read_yarn(rope, context, rotary);
  } else if (kind != "dynamic") {  // which changes nothing within `context`
    rope.refuse(key, "default", quote(kind) + " scaling");
  }
  return rotary;
}

/// The same for a family that always turns whole heads.
inline Rotary read_whole_rotary(const Settings& settings, const Settings& rope, float theta, int context) {
  for (const Settings* source : {&settings, &rope})
    source->refuse("partial_rotary_factor", 1, "RoPE on a part of each head in this family");
  return read_rotary(settings, rope, theta, context);
}

/// Whether the config asks for `dynamic` scaling, for all layers or for one kind.
inline bool has_dynamic_scaling(const Settings& settings) {
  const auto is_dynamic = [](const Json& rope) {
    return field(rope, rope.contains("rope_type") ? "rope_type" : "type") == "dynamic";
  };
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const Json* rope = settings.find(key);
    if (rope != nullptr && (is_dynamic(*rope) || std::any_of(rope->begin(), rope->end(), is_dynamic)))
      return true;
  }
  return false;
}

/// The context that YaRN gives a model. People switch it on and leave max_position_embeddings, `context`, as
/// it is.
inline int stretched_context(const Rotary& rotary, int context) {
  if (rotary.scaling != RopeScaling::yarn) return context;
  const double stretched = std::round(double{rotary.factor} * rotary.original_context);
  return static_cast<int>(std::clamp<double>(stretched, context, Config::max_size));
}

}  // namespace microgpt::detail
