// A PEFT adapter, merged into a folder's tensors as a family's loader takes them. It goes by their names in
// the files, so it knows no family.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/mapped_tensor.hpp"
#include "microgpt_cuda/io/hub_cache.hpp"
#include "microgpt_cuda/io/lora/rules.hpp"
#include "microgpt_cuda/io/wrappers.hpp"

namespace microgpt::detail::lora {

/// `base` + `scale` x `left` `right`, summed in f32 and kept as `type`. The factors may be empty.
inline Tensor plus_product(const Tensor& base, float scale, const Matrix& left, const Matrix& right,
                           ElementType type, const std::string& name) {
  Matrix sum = base.matrix();
  for (int row = 0; row < left.rows; ++row) {
    float* out = sum.row(row);
    for (int inner = 0; inner < left.columns; ++inner) {
      const float factor = scale * left.row(row)[inner];
      const float* term = right.row(inner);
      for (int column = 0; column < sum.columns; ++column) out[column] += factor * term[column];
    }
  }
  return with_element(type, [&](auto element) {
    const auto kept = std::make_shared<std::vector<decltype(element)>>(sum.values.size());
    for (std::size_t i = 0; i < kept->size(); ++i) (*kept)[i] = from_float<decltype(element)>(sum.values[i]);
    return Tensor({{kept, kept->data()}, type, sum.rows, false, name}, sum.columns);
  });
}

class Adapter {
 public:
  /// `path` is its folder, a file in that, or a hub's name. Names lose `prefix`, as in FolderTensors. What it
  /// changes is kept as `type`, or else in the type of the model's file.
  static Adapter read(const std::filesystem::path& path, const std::string& prefix,
                      std::optional<ElementType> type) {
    std::filesystem::path folder = locate(path);
    if (folder.filename() == config_name || folder.filename() == weights_name) folder.remove_filename();
    return naming("the adapter " + quote(path.string()), [&] {
      if (!is_present(folder / weights_name) && is_present(folder / "adapter_model.bin")) {
        throw ModelError("its weights are a pickle, adapter_model.bin; load it with peft, and write " +
                         std::string(weights_name) + " with save_pretrained");
      }
      for (const char* name : {config_name, weights_name}) {
        if (is_present(folder / name)) continue;
        throw ModelError(message("there is no ", name, " in it; give a folder that peft saved",
                                 fetch_remedy(path, adapter_patterns)));
      }
      return Adapter(folder, prefix, type);
    });
  }

  /// For an embedding and a head that share their weights. Returns whether they still do with the adapter.
  bool keeps_tied(const std::string& embedding, const std::string& head) {
    if (rules_.keeps_tie() && !changes(head)) return true;
    // PEFT saves the matrix beneath an adapted one of them, and that is the other's too.
    for (const auto& [from, to] : {std::pair{&embedding, &head}, std::pair{&head, &embedding}}) {
      const auto saved = entries_.find(key_of(*from));
      if (saved != entries_.end() && ends_with(saved->second.full_name, ".base_layer.weight"))
        entries_.emplace(key_of(*to), saved->second);
    }
    return !changes(head) && !changes(embedding);
  }

  /// What becomes of `base`, the model's tensor `name`, which its file holds as one part of this `shape`.
  Tensor adapt(const std::string& name, Tensor base, const std::vector<int>& shape) {
    if (!changes(name)) return base;
    const Tensor::Part original = base.parts().front();
    if (const auto saved = entries_.extract(key_of(name))) {  // a trained bias, or one of `modules_to_save`
      Tensor::Part part = saved.mapped().part(shape, "the model", remedy);
      part.rows = original.rows;
      part.transposed = original.transposed;
      base = {std::move(part), base.columns()};
    }
    if (shape.size() == 1) return base;
    const Update update = take_update(module_of(key_of(name)), base.rows(), base.columns());
    return plus_product(base, update.scale, update.left, update.right, type_.value_or(original.type),
                        original.name + " with the adapter");
  }

  void require_all_taken() const {
    if (entries_.empty()) return;
    throw ModelError("the adapter's tensor " + quote(entries_.begin()->second.full_name) +
                     " has no place in this model" + remedy);
  }

 private:
  static constexpr const char* config_name = "adapter_config.json";
  static constexpr const char* weights_name = "adapter_model.safetensors";
  static constexpr const char* remedy = "; give the adapter with the model that it was trained on";

  /// How PEFT names a module's two factors. An embedding's product is stored turned.
  struct Factors {
    const char* a;
    const char* b;
    bool turned;
  };
  static constexpr Factors kinds_of_factors[] = {{".lora_A.weight", ".lora_B.weight", false},
                                                 {".lora_embedding_A", ".lora_embedding_B", true}};

  struct Update {
    float scale = 0;
    Matrix left = {};   ///< [rows, rank]
    Matrix right = {};  ///< [rank, columns]
  };

  Adapter(const std::filesystem::path& folder, const std::string& prefix, std::optional<ElementType> type)
      : rules_(folder / config_name), type_(type) {
    std::vector<MappedTensor> all;
    naming(quote(weights_name), [&] { add_tensors(all, map_file(folder / weights_name)); });
    if (all.empty()) throw ModelError(message(weights_name, " holds no tensor; save the adapter again"));
    for (const MappedTensor& tensor : all) {
      std::string name = name_in_model(tensor);
      if (starts_with(name, prefix)) name.erase(0, prefix.size());
      if (!entries_.emplace(key_of(name), tensor).second)
        throw ModelError("tensor " + quote(tensor.full_name) + " is stored twice; save the adapter again");
    }
  }

  static std::string name_in_model(const MappedTensor& tensor) {
    constexpr std::string_view peft_prefix = "base_model.model.";
    const std::string name = replace_all(without_wrappers(tensor.full_name), ".base_layer.", ".");
    return starts_with(name, peft_prefix) ? name.substr(peft_prefix.size()) : name;
  }

  /// GPT-NeoX's head goes by two names.
  static std::string key_of(const std::string& name) { return replace_all(name, "embed_out.", "lm_head."); }

  /// Empty for anything but a module's weight.
  static std::string module_of(const std::string& key) {
    return ends_with(key, ".weight") ? key.substr(0, key.rfind('.')) : "";
  }

  bool changes(const std::string& name) const {
    const std::string key = key_of(name);
    bool found = entries_.count(key) != 0;
    for (const Factors& kind : kinds_of_factors)
      found = found || entries_.count(module_of(key) + kind.a) != 0;
    return found;
  }

  /// An empty one where the adapter has no factors for `module`.
  Update take_update(const std::string& module, int rows, int columns) {
    for (const Factors& kind : kinds_of_factors) {
      const auto a = entries_.extract(module + kind.a);
      if (!a) continue;
      const auto b = entries_.extract(module + kind.b);
      if (!b) throw ModelError("the adapter has " + quote(a.mapped().full_name) + " but no B; save it again");
      const std::string name = name_in_model(a.mapped());
      const std::string full_module = name.substr(0, name.size() - std::string_view(kind.a).size());
      const int rank = rules_.rank(full_module);
      return {rules_.scale(full_module), factor((kind.turned ? a : b).mapped(), rows, rank, kind.turned),
              factor((kind.turned ? b : a).mapped(), rank, columns, kind.turned)};
    }
    return {};
  }

  static Matrix factor(const MappedTensor& stored, int rows, int columns, bool turned) {
    Tensor::Part part = stored.part(turned ? std::vector{columns, rows} : std::vector{rows, columns},
                                    "this model, at the rank in adapter_config.json,", remedy);
    part.rows = rows;
    part.transposed = turned;
    return Tensor(std::move(part), columns).matrix();
  }

  Rules rules_;
  std::optional<ElementType> type_;
  std::map<std::string, MappedTensor> entries_;  // that have not been taken
};

}  // namespace microgpt::detail::lora
