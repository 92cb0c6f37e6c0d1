// What an adapter_config.json says, as PEFT reads it.
#pragma once

#include <cmath>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/lora/module_pattern.hpp"

namespace microgpt::detail::lora {

/// Each module's rank and scale. `target_modules` and its like are not read, since the tensors say the same.
/// Nor is `fan_in_fan_out`: PEFT overrules it by how a module stores its matrix, and so does the loader.
class Rules {
 public:
  /// Throws a ModelError that names any setting under which an adapter is not a sum of W and scale x B A.
  explicit Rules(const std::filesystem::path& file) : settings_(Settings::read(file)) {
    refuse_variants();
    for (const auto& [section, key] : keys_in_order(file)) {
      if (section != "rank_pattern" && section != "alpha_pattern") continue;
      const Settings patterns(settings_.at(section), settings_.describe(section));
      if (section == "rank_pattern") {
        ranks_.emplace_back(ModulePattern(key), patterns.size(key, rank_));
      } else {
        alphas_.emplace_back(ModulePattern(key), patterns.get<double>(key));
      }
    }
    for (const char* section : {"rank_pattern", "alpha_pattern"}) settings_.section(section);  // or throws
  }

  /// `module` is a name in the whole model, such as "model.layers.0.self_attn.q_proj".
  int rank(const std::string& module) const { return first_match(ranks_, module, rank_); }

  float scale(const std::string& module) const {
    const double its_rank = rank(module);
    return static_cast<float>(first_match(alphas_, module, alpha_) /
                              (stable_ ? std::sqrt(its_rank) : its_rank));
  }

  /// Whether what is done to a tied embedding is done to its head too.
  bool keeps_tie() const { return settings_.get("ensure_weight_tying", false); }

 private:
  template <class Value>
  using Patterns = std::vector<std::pair<ModulePattern, Value>>;

  template <class Value>
  static Value first_match(const Patterns<Value>& patterns, const std::string& module, Value otherwise) {
    for (const auto& [pattern, value] : patterns) {
      if (pattern.matches(module)) return value;
    }
    return otherwise;
  }

  /// The keys of the file's inner objects, each after its object's. A parsed object has lost their order.
  static std::vector<std::pair<std::string, std::string>> keys_in_order(const std::filesystem::path& file) {
    std::vector<std::pair<std::string, std::string>> keys;
    std::string section;
    const auto note = [&](int depth, Json::parse_event_t event, const Json& key) {
      if (event == Json::parse_event_t::key && depth == 1) section = key.get<std::string>();
      if (event == Json::parse_event_t::key && depth == 2) keys.emplace_back(section, key.get<std::string>());
      return true;
    };
    [[maybe_unused]] const Json all =
        Json::parse(without_python_constants(read_folder_text(file), "0"), note);
    return keys;
  }

  [[noreturn]] void refuse(const std::string& key, const std::string& feature) const {
    throw ModelError(settings_.describe(key) + " asks for " + feature +
                     ", which this library does not merge; merge it with peft's merge_and_unload, and give "
                     "the folder that save_pretrained then writes");
  }

  void refuse_variants() const {
    if (const auto kind = settings_.get<std::string>("peft_type"); kind != "LORA")
      refuse("peft_type", quote(kind) + " in place of 'LORA'");
    constexpr const char* variants[][2] = {{"use_dora", "DoRA"},
                                           {"use_qalora", "QA-LoRA"},
                                           {"use_bdlora", "block-diagonal LoRA"},
                                           {"lora_bias", "a bias in B"},
                                           {"alora_invocation_tokens", "activated LoRA"},
                                           {"arrow_config", "Arrow routing"},
                                           {"kasa_config", "KaSA"},
                                           {"monteclora_config", "MonteCLoRA"},
                                           {"layer_replication", "repeated layers"},
                                           {"target_parameters", "LoRA on bare parameters"},
                                           {"trainable_token_indices", "trainable tokens"}};
    for (const auto& [key, feature] : variants) {
      if (settings_.changes(key, false)) refuse(key, feature);
    }
    // The other ways to start, such as PiSSA and LoftQ, change the model's own weights too.
    const Json* start = settings_.find("init_lora_weights");
    if (start == nullptr || start->is_boolean()) return;
    const auto name = settings_.get<std::string>("init_lora_weights");
    for (const char* harmless : {"gaussian", "eva", "orthogonal", "mica", "nora"}) {
      if (name == harmless) return;
    }
    refuse("init_lora_weights", "a base model that " + quote(name) + " has changed");
  }

  Settings settings_;
  int rank_ = settings_.size("r", 8);
  double alpha_ = settings_.get("lora_alpha", 8.0);
  bool stable_ = settings_.get("use_rslora", false);
  Patterns<int> ranks_;
  Patterns<double> alphas_;
};

}  // namespace microgpt::detail::lora
