// The one copy of the loaders and of the JSON parser in microgpt_cuda::engine.
#include "microgpt_cuda/io/compiled.hpp"
#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/save.hpp"

namespace microgpt::detail::compiled {

Model load(const std::filesystem::path& path, const LoadOptions& options) {
  return microgpt::load(path, options);
}

Model load_from_memory(std::string_view bytes, const LoadOptions& options) {
  return microgpt::load_from_memory(bytes, options);
}

Tokenizer load_tokenizer(const std::filesystem::path& folder) { return microgpt::load_tokenizer(folder); }

void save(const Model& model, const std::filesystem::path& path) { microgpt::save(model, path); }

Model load_text_parts(const std::filesystem::path& folder) {
  Model model;
  model.tokenizer = microgpt::load_tokenizer(folder);
  model.assumptions = model.tokenizer.assumptions();
  take_chat_templates(locate(folder), model);
  return model;
}

bool is_model_file(const std::filesystem::path& path) try {
  const MappedFile file = map_file(path);
  return parse_safetensors(file.bytes).metadata.count(version_key) != 0;
} catch (const Error&) {
  return false;
}

}  // namespace microgpt::detail::compiled
