#include "common/models.hpp"

#include "microgpt_cuda/io/load.hpp"

namespace programs {

microgpt::Model bundled_model() {
  static constexpr unsigned char bytes[] = {
#include "bundled_model.inc"
  };
  return microgpt::load_from_memory({reinterpret_cast<const char*>(bytes), sizeof bytes});
}

microgpt::Model load_model(const std::string& path) { return microgpt::load(path); }

}  // namespace programs
