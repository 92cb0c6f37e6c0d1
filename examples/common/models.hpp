// io/load.hpp, for callers that do not want to compile the JSON parser again.
#pragma once

#include <string>

#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace programs {

/// The names model, which is compiled into the program.
microgpt::Model bundled_model(const microgpt::LoadOptions& options = {});

microgpt::Model load_model(const std::string& path, const microgpt::LoadOptions& options = {});
microgpt::Tokenizer load_tokenizer(const std::string& folder);
void save_model(const microgpt::Model& model, const std::string& path);

/// Whether the file at `path` is one that `save_model` could have written.
bool is_model_file(const std::string& path);

}  // namespace programs
