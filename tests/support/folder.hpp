#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "microgpt_cuda/io/load.hpp"
#include "support/files.hpp"
#include "support/fixtures.hpp"

namespace test {

/// A copy of a folder fixture, for a test to change.
class Folder : public Scratch {
 public:
  struct Stored {
    std::string type;
    std::vector<int> shape;
    std::string bytes;
  };

  explicit Folder(const std::string& fixture) { std::filesystem::copy(folder_path(fixture), path()); }

  microgpt::Model load() const { return microgpt::load(path()); }

  /// Sets entries of one of its JSON files.
  void set(const std::string& file, const nlohmann::json& settings) const {
    auto json = nlohmann::json::parse(contents(path(file)));
    json.update(settings);
    write(file, json.dump());
  }

  /// Writes `file` again, with what `change` makes of its tensors, and its data at an odd offset.
  template <class Change>
  void edit_tensors(Change change, const std::string& file = "model.safetensors") const {
    const std::string bytes = contents(path(file));
    std::map<std::string, Stored> tensors;
    for (const auto& [name, tensor] : microgpt::detail::parse_safetensors(bytes).tensors)
      tensors[name] = {tensor.type, tensor.shape, std::string(tensor.bytes)};
    change(tensors);

    nlohmann::json header;
    std::string data;
    for (const auto& [name, tensor] : tensors) {
      header[name] = {{"dtype", tensor.type},
                      {"shape", tensor.shape},
                      {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
      data += tensor.bytes;
    }
    std::string text = header.dump();
    text.resize(text.size() | 1, ' ');
    const std::uint64_t length = text.size();
    write(file, std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data);
  }
};

/// Each layer's window, where 0 is none.
inline std::vector<int> windows_of(const microgpt::Config& config) {
  std::vector<int> windows(config.layers);
  for (int index = 0; index < config.layers; ++index) windows[index] = config.layer(index).window;
  return windows;
}

}  // namespace test
