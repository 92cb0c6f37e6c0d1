#pragma once

#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/folder.hpp"

namespace test {

inline const std::string fixtures_folder = MICROGPT_SOURCE_DIR "/tests/fixtures/";

/// A tiny Llama with the tokenizer and the template of tests/fixtures/make_chat.py. Its configs name no end
/// token.
class ChatFolder : public Folder {
 public:
  static constexpr int start = 1;  ///< <s>
  static constexpr int end = 2;    ///< </s>
  static constexpr int user = 800;
  static constexpr int assistant = 801;
  static constexpr int vocabulary = 802;

  ChatFolder() : Folder("llama") {
    write("tokenizer.json", contents(fixtures_folder + "tokenizers/sentencepiece/tokenizer.json"));
    write("tokenizer_config.json",
          R"({"bos_token": "<s>", "eos_token": {"content": "</s>", "normalized": false},
                                       "extra_special_tokens": ["<|user|>", "<|assistant|>"]})");
    write("chat_template.jinja", contents(fixtures_folder + "chat/tools.jinja"));
    write("generation_config.json", R"({"eos_token_id": null})");
    set("config.json",
        {{"vocab_size", vocabulary}, {"max_position_embeddings", 400}, {"eos_token_id", nullptr}});
    edit_tensors([](auto& tensors) {
      unsigned seed = 0;
      for (const char* name : {"model.embed_tokens.weight", "lm_head.weight"}) {
        const std::vector<float> values = random_values(vocabulary * 32, ++seed);
        const auto* bytes = reinterpret_cast<const char*>(values.data());
        tensors[name] = {"F32", {vocabulary, 32}, {bytes, values.size() * sizeof(float)}};
      }
    });
  }
};

}  // namespace test
