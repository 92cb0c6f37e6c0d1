#pragma once

#include <filesystem>
#include <string>

#include "support/environment.hpp"
#include "support/files.hpp"

namespace test {

/// An empty Hugging Face cache, which the environment names while it lives.
class HubCache : public Scratch {
 public:
  /// Lays out the files of `source` as the hub's tools do, in a `folder` such as "models--owner--name", and
  /// makes `revision` its main one. Returns the snapshot.
  std::filesystem::path add(const std::string& folder, const std::filesystem::path& source,
                            const std::string& revision = "0123abcd") const {
    const std::filesystem::path all = path(folder);
    std::filesystem::path snapshot = all / "snapshots" / revision;
    for (const auto& inner : {all / "refs", all / "blobs", snapshot})
      std::filesystem::create_directories(inner);
    for (const auto& file : std::filesystem::directory_iterator(source)) {
      const std::string blob = "blobs/" + revision + std::to_string(hash_value(file.path()));
      std::filesystem::copy(file, all / blob);
      std::filesystem::create_symlink("../../" + blob, snapshot / file.path().filename());
    }
    write(folder + "/refs/main", revision);
    return snapshot;
  }

 private:
  Variable variable_{"HF_HUB_CACHE", path()};
};

}  // namespace test
