#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/characters.hpp"
#include "microgpt_cuda/model/encoder.hpp"
#include "microgpt_cuda/model/hangul.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt {

class Tokenizer;

namespace detail {

/// How ids read as text.
struct Spelling {
  /// What the start of a text loses: `character`, up to `count` times.
  struct Stripped {
    std::string character;
    int count = 0;
  };

  std::vector<std::string> tokens;  ///< each id's bytes; none for a special token
  /// The same at the start of a text, if any differs there. A special token has none, and starts no text.
  std::vector<std::optional<std::string>> opening_tokens;
  std::vector<bool> ends_word;  ///< if any does: the token's last byte is a space, unless it ends the text
  Stripped stripped;
  bool replaces_each_byte = false;         ///< a broken character is a U+FFFD for each byte, not one in all
  std::map<std::string, int> special_ids;  ///< by how each is written in a text
};

/// The special ids that go round a text.
struct Frame {
  std::vector<int> before;
  std::vector<int> after;
};

/// No tokenizer, in place of one that cannot be read. Whatever needs text then gives the `cause`.
inline Tokenizer unreadable_tokenizer(std::string cause);

/// Throws an ArgumentError with that cause, if `tokenizer` is such a one.
inline void require_readable(const Tokenizer& tokenizer);

}  // namespace detail

/// Maps text to ids and back. One tokenizer can serve several threads at once.
class Tokenizer {
 public:
  /// No tokenizer, for a model that takes ids only.
  Tokenizer() = default;

  /// microGPT's kind: `tokens[id]` is one code point in UTF-8, or empty for a special token. A model that
  /// spells Korean in jamo still reads and writes ordinary syllables.
  explicit Tokenizer(std::vector<std::string> tokens) : is_characters_(true) {
    auto encoder = std::make_shared<detail::CharacterEncoder>(tokens);
    has_jamo_ = encoder->has_jamo();
    encoder_ = std::move(encoder);
    spelling_.tokens = std::move(tokens);
  }

  /// Any other kind. `load_tokenizer` makes these.
  Tokenizer(std::shared_ptr<const detail::Encoder> encoder, detail::Spelling spelling, detail::Frame frame,
            std::vector<std::string> assumptions = {})
      : encoder_(std::move(encoder)),
        spelling_(std::move(spelling)),
        frame_(std::move(frame)),
        assumptions_(std::move(assumptions)) {}

  /// Empty unless the model has a tokenizer that cannot be read.
  const std::string& why_unreadable() const { return why_unreadable_; }

  /// One more than the highest id, or 0 for no tokenizer.
  int size() const { return static_cast<int>(spelling_.tokens.size()); }

  /// Whether it is microGPT's kind, whose start and end tokens are in the model's Config.
  bool is_characters() const { return is_characters_; }

  /// The bytes that each id stands for, which can be part of a character. A special token has none.
  const std::vector<std::string>& tokens() const { return spelling_.tokens; }

  /// Whether `id` stands for any, as one that is special or unknown does not.
  bool has_text(int id) const { return id >= 0 && id < size() && !spelling_.tokens[id].empty(); }

  /// Where its files contradict one another, and which was followed. `Model::assumptions` has these too.
  const std::vector<std::string>& assumptions() const { return assumptions_; }

  /// The id of the special token that is written exactly as `text`, such as <|endoftext|>, if there is one.
  std::optional<int> special_id(const std::string& text) const {
    const auto found = spelling_.special_ids.find(text);
    if (found == spelling_.special_ids.end()) return std::nullopt;
    return found->second;
  }

  /// How the special token `id` is written, if it is one.
  std::optional<std::string> special_text(int id) const {
    for (const auto& [text, special] : spelling_.special_ids) {
      if (special == id) return text;
    }
    return std::nullopt;
  }

  /// The ids of `text`, with no special token added. Throws an ArgumentError if it is not UTF-8, or for a
  /// character that microGPT's kind lacks, or if there is no tokenizer.
  std::vector<int> encode(std::string_view text) const { return encode(text, {}); }

  /// `ids` between the special tokens that the tokenizer's post-processor puts round a text.
  std::vector<int> with_special_tokens(std::vector<int> ids) const {
    ids.insert(ids.begin(), frame_.before.begin(), frame_.before.end());
    ids.insert(ids.end(), frame_.after.begin(), frame_.after.end());
    return ids;
  }

  /// The text of `ids`. One that is special or unknown adds nothing, and a broken character is U+FFFD.
  std::string decode(const std::vector<int>& ids) const;

 private:
  friend class ChatTemplate;
  friend class TextStream;
  friend Tokenizer detail::unreadable_tokenizer(std::string cause);

  /// What would be a special token is text where it overlaps `plain`.
  std::vector<int> encode(std::string_view text, const detail::PlainParts& plain) const {
    detail::require_readable(*this);
    if (!encoder_) {
      throw ArgumentError("the model has no tokenizer; give ids, or put its tokenizer.json in its folder");
    }
    return encoder_->encode(text, plain);
  }

  std::shared_ptr<const detail::Encoder> encoder_;
  detail::Spelling spelling_;
  detail::Frame frame_;
  std::vector<std::string> assumptions_;
  std::string why_unreadable_;
  bool is_characters_ = false;
  bool has_jamo_ = false;
};

/// Decodes ids one at a time, and never shows part of a character. Its tokenizer must outlive it.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}
  explicit TextStream(const Tokenizer&&) = delete;

  /// An id that is special or unknown adds nothing.
  void add(int id) {
    const std::vector<std::string>& tokens = tokenizer_->tokens();
    if (static_cast<std::size_t>(id) >= tokens.size()) return;
    const std::string& token = tokens[id];
    if (token.size() == 1 && tokenizer_->is_characters_) {
      text_ += token[0];  // kept apart so that it is inlined: microGPT draws little else
    } else if (!token.empty() || !tokenizer_->is_characters_) {
      add_any(id);
    }
  }

  /// Ends the text: an unfinished character becomes U+FFFD, and all is settled. Only `clear` may follow.
  void finish() {
    finished_ = true;
    if (!held_.empty()) release_characters();
  }

  /// Starts another text.
  void clear() {
    text_.clear();
    held_.clear();
    stripped_ = 0;
    opened_ = finished_ = owes_space_ = false;
  }

  /// Always UTF-8.
  const std::string& text() const { return text_; }

  /// How many bytes at the start of `text()` nothing can change. A later jamo can change the last syllable.
  std::size_t settled() const {
    const bool open = tokenizer_->has_jamo_ && !finished_ && detail::hangul::ends_open(text_);
    return text_.size() - (open ? detail::hangul::bytes : 0);
  }

 private:
  void add_any(int id) {
    const detail::Spelling& spelling = tokenizer_->spelling_;
    if (tokenizer_->has_jamo_ && detail::hangul::join_to_end(text_, spelling.tokens[id])) return;
    std::string_view token = spelling.tokens[id];
    if (!opened_ && !spelling.opening_tokens.empty()) {
      const std::optional<std::string>& opening = spelling.opening_tokens[id];
      if (!opening) return;
      token = *opening;
      opened_ = true;
    }
    if (token.empty()) return;
    if (owes_space_) held_ += ' ';
    owes_space_ = !spelling.ends_word.empty() && spelling.ends_word[id];
    held_ += token.substr(0, token.size() - (owes_space_ ? 1 : 0));
    release_characters();
  }

  /// Moves all of `held_` to the text, but for a last character that more bytes could finish.
  void release_characters() {
    std::size_t at = 0;
    while (at < held_.size()) {
      const detail::Utf8Character character = detail::character_at(held_, at);
      if (character.form == detail::Utf8Character::unfinished && !finished_) break;
      if (character.form == detail::Utf8Character::whole) {
        show(std::string_view(held_).substr(at, character.size));
        at += character.size;
      } else {
        show("\xEF\xBF\xBD");  // U+FFFD
        at += tokenizer_->spelling_.replaces_each_byte ? 1 : character.size;
      }
    }
    held_.erase(0, at);
  }

  void show(std::string_view character) {
    const detail::Spelling::Stripped& stripped = tokenizer_->spelling_.stripped;
    if (text_.empty() && stripped_ < stripped.count && character == stripped.character) {
      ++stripped_;
    } else {
      text_ += character;
    }
  }

  const Tokenizer* tokenizer_;
  std::string text_;
  std::string held_;
  int stripped_ = 0;
  bool opened_ = false;
  bool owes_space_ = false;
  bool finished_ = false;
};

inline std::string Tokenizer::decode(const std::vector<int>& ids) const {
  detail::require_readable(*this);
  TextStream stream(*this);
  for (const int id : ids) stream.add(id);
  stream.finish();
  return stream.text();
}

inline void detail::require_readable(const Tokenizer& tokenizer) {
  if (tokenizer.why_unreadable().empty()) return;
  throw ArgumentError("the model takes and gives only ids, since its tokenizer cannot be read: " +
                      tokenizer.why_unreadable());
}

inline Tokenizer detail::unreadable_tokenizer(std::string cause) {
  Tokenizer tokenizer;
  tokenizer.assumptions_.push_back("that ids will do, since the tokenizer cannot be read (" + cause + ")");
  tokenizer.why_unreadable_ = std::move(cause);
  return tokenizer;
}

}  // namespace microgpt
