// tokenizer.json, which describes a whole tokenizer.
#pragma once

#include <string>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/parts.hpp"
#include "microgpt_cuda/io/tokenizer/stages.hpp"

namespace microgpt::detail::tokenizer_files {

/// Each merge is "left right", or a list of the two.
inline void read_merges(const Json& merges, Bpe& bpe) {
  for (const Json& merge : as_list(merges, "'merges'")) {
    if (merge.is_string()) {
      read_merge(merge.get_ref<const std::string&>(), bpe);
    } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      bpe.add_merge(merge[0].get_ref<const std::string&>(), merge[1].get_ref<const std::string&>());
    } else {
      throw not_a_merge(bpe);
    }
  }
}

inline void read_options(const Json& model, Bpe& bpe) {
  const auto type = field_or<std::string>(model, "type", "BPE");  // old files leave it out
  if (type != "BPE") refuse("the model type " + quote(type));
  if (field_or(model, "dropout", 0.0) != 0) refuse("BPE with dropout");
  if (!field_or<std::string>(model, "continuing_subword_prefix", "").empty())
    refuse("BPE with continuing_subword_prefix");
  bpe.end_of_word_suffix = field_or<std::string>(model, "end_of_word_suffix", "");
  refuse_above(bpe.end_of_word_suffix.size(), 16, "an end_of_word_suffix", "bytes");
  bpe.unk_token = field_or<std::string>(model, "unk_token", "");
  bpe.fuse_unk = field_or(model, "fuse_unk", false);
  bpe.byte_fallback = field_or(model, "byte_fallback", false);
  bpe.ignore_merges = field_or(model, "ignore_merges", false);
}

/// `root` is a tokenizer.json, or a description in that form. `bpe` has the tokens and merges that have been
/// taken out of it. Its truncation and padding are left out, as transformers leaves them unless it is asked.
inline Parts read_tokenizer_json(const Json& root, Bpe bpe = {}) {
  const Json& model = entry(root, "model", "the file");
  read_options(model, bpe);
  if (as_object(model, "the model").count("merges") == 0) refuse("a model without 'merges'");
  read_vocabulary(entry(model, "vocab", "the model"), bpe);
  read_merges(field(model, "merges"), bpe);

  Parts parts;
  parts.bpe = std::move(bpe);
  read_text_stages(root, parts);
  parts.frame = read_post_processor(root);
  if (const Json& added = field(root, "added_tokens"); !added.is_null()) {
    for (const Json& token : as_list(added, "'added_tokens'"))
      parts.add_token(read_added_token(token, false));
  }
  return parts;
}

}  // namespace microgpt::detail::tokenizer_files
