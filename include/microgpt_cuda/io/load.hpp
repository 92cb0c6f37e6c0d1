// Reading models and tokenizers.
#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/io/compiled.hpp"
#else

#include <filesystem>
#include <string_view>

#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt {

/// The model at `path`: one of our files, a microGPT checkpoint, a GGUF file or a Hugging Face folder. The
/// last two stay mapped and must not change while the model lives. docs/microgpt.md, docs/models.md and
/// docs/gguf.md have the rules. `Model::assumptions` lists what had to be guessed. Throws a ModelError that
/// names the file and the fault, which may be an option that does not fit a checkpoint. A wrong type or
/// context, or a checkpoint's option with a folder or a GGUF file, is an ArgumentError.
/// Where nothing is at `path`, it may be the name of a model in Hugging Face's cache. Nothing is fetched.
Model load(const std::filesystem::path& path, const LoadOptions& options = {});

/// The same for a file's bytes.
Model load_from_memory(std::string_view bytes, const LoadOptions& options = {});

/// Reads a folder's tokenizer.json, or else its vocab.json with merges.txt. A folder with no tokenizer files
/// at all gives an empty Tokenizer. Anything else that cannot be read exactly is a ModelError, where
/// `load` gives a model that runs on ids.
Tokenizer load_tokenizer(const std::filesystem::path& folder);

}  // namespace microgpt

// The definitions are inline. nvcc would parse them again for each GPU, where nothing can call them.
#ifndef __CUDA_ARCH__
#include "microgpt_cuda/io/loader.hpp"
#endif

#endif  // MICROGPT_COMPILED
