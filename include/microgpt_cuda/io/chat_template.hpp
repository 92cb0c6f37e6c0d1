// Reading chat templates and messages.
#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/io/compiled.hpp"
#else

#include <string_view>
#include <vector>

#include "microgpt_cuda/model/chat_template.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt {

/// Parses the model's template; as in transformers, its `tool_use` one if it has that and the arguments have
/// `tools`. Throws an ArgumentError if there is none or the arguments are no JSON object, and a ModelError
/// that names the line if it cannot be parsed.
ChatTemplate read_chat_template(const Model& model, const TemplateOptions& options = {});

/// From a JSON array of objects, each with a `role`. Throws an ArgumentError that names what is wrong.
std::vector<Message> parse_messages(std::string_view json);

}  // namespace microgpt

// The definitions are inline. nvcc would parse them again for each GPU, where nothing can call them.
#ifndef __CUDA_ARCH__
#include "microgpt_cuda/io/chat/reader.hpp"
#endif

#endif  // MICROGPT_COMPILED
