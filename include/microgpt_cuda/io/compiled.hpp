// Loading, saving and chat templates in the library microgpt_cuda::engine. That target defines
// MICROGPT_COMPILED, and load.hpp, save.hpp and chat_template.hpp then give these declarations, which need no
// JSON parser.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/model/chat_template.hpp"
#include "microgpt_cuda/model/model.hpp"

/// Each calls the header-only function of its name. They have a namespace of their own, so that one program
/// can have files of both kinds.
namespace microgpt::detail::compiled {

MICROGPT_LOCAL Model load(const std::filesystem::path& path, const LoadOptions& options = {});
MICROGPT_LOCAL Model load_from_memory(std::string_view bytes, const LoadOptions& options = {});
MICROGPT_LOCAL Tokenizer load_tokenizer(const std::filesystem::path& folder);
MICROGPT_LOCAL void save(const Model& model, const std::filesystem::path& path);
MICROGPT_LOCAL ChatTemplate read_chat_template(const Model& model, const TemplateOptions& options = {});
MICROGPT_LOCAL std::vector<Message> parse_messages(std::string_view json);

/// For the command: a model with nothing but a folder's tokenizer and chat templates.
MICROGPT_LOCAL Model load_text_parts(const std::filesystem::path& folder);

/// For the command: whether the file at `path` is one that `save` could have written.
MICROGPT_LOCAL bool is_model_file(const std::filesystem::path& path);

}  // namespace microgpt::detail::compiled

#ifdef MICROGPT_COMPILED
namespace microgpt {

using detail::compiled::load;
using detail::compiled::load_from_memory;
using detail::compiled::load_tokenizer;
using detail::compiled::parse_messages;
using detail::compiled::read_chat_template;
using detail::compiled::save;

}  // namespace microgpt
#endif
