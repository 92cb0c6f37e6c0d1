// Loading and saving in the library microgpt_cuda::engine. That target defines MICROGPT_COMPILED, and
// load.hpp and save.hpp then give these declarations, which need no JSON parser.
#pragma once

#include <filesystem>
#include <string_view>

#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/model/model.hpp"

/// Each calls the header-only function of its name. They have a namespace of their own, so that one program
/// can have files of both kinds.
namespace microgpt::detail::compiled {

MICROGPT_LOCAL Model load(const std::filesystem::path& path, const LoadOptions& options = {});
MICROGPT_LOCAL Model load_from_memory(std::string_view bytes, const LoadOptions& options = {});
MICROGPT_LOCAL Tokenizer load_tokenizer(const std::filesystem::path& folder);
MICROGPT_LOCAL void save(const Model& model, const std::filesystem::path& path);

/// For the command: whether the file at `path` is one that `save` could have written.
MICROGPT_LOCAL bool is_model_file(const std::filesystem::path& path);

}  // namespace microgpt::detail::compiled

#ifdef MICROGPT_COMPILED
namespace microgpt {

using detail::compiled::load;
using detail::compiled::load_from_memory;
using detail::compiled::load_tokenizer;
using detail::compiled::save;

}  // namespace microgpt
#endif
