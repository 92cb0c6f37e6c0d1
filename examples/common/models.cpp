#include "common/models.hpp"

#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/save.hpp"

namespace programs {

microgpt::Model bundled_model(const microgpt::LoadOptions& options) {
  static constexpr unsigned char bytes[] = {
#include "bundled_model.inc"
  };
  return microgpt::load_from_memory({reinterpret_cast<const char*>(bytes), sizeof bytes}, options);
}

microgpt::Model load_model(const std::string& path, const microgpt::LoadOptions& options) {
  return microgpt::load(path, options);
}

microgpt::Tokenizer load_tokenizer(const std::string& folder) { return microgpt::load_tokenizer(folder); }

void save_model(const microgpt::Model& model, const std::string& path) { microgpt::save(model, path); }

bool is_model_file(const std::string& path) try {
  namespace detail = microgpt::detail;
  const detail::MappedFile file = detail::map_file(path);
  return detail::parse_safetensors(file.bytes).metadata.count(detail::version_key) != 0;
} catch (const microgpt::Error&) {
  return false;
}

}  // namespace programs
