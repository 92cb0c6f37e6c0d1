// Parses a tokenizer.json, and moves its tokens and merges into a Bpe as they come. Gemma has 262,144 tokens
// and twice as many merges, and a JSON tree of them would take most of a load's time and memory.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/files.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/single_file.hpp"

namespace microgpt::detail::tokenizer_files {

/// Takes the events of nlohmann's parser. What it does not move into `bpe` goes into the tree `root`.
class TokenizerParser : public nlohmann::json_sax<Json> {
 public:
  TokenizerParser(Json& root, Bpe& bpe) : root_(root), bpe_(bpe) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool binary(binary_t&) override { return false; }
  bool parse_error(std::size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(string_t& key) override {
    key_ = key;
    return true;
  }

  bool string(string_t& value) override {
    if (is_in(Place::merges)) {
      read_merge(value, bpe_);
    } else if (is_in(Place::merge) && halves_read_ < 2) {
      halves_[halves_read_++] = value;
    } else {
      add(value);
    }
    return true;
  }

  bool start_object(std::size_t) override {
    Place place = open_.empty() ? Place::root : Place::other;
    if (is_in(Place::root) && key_ == "model") place = Place::model;
    if (is_in(Place::model) && key_ == "vocab") place = Place::vocabulary;
    open_.push_back({&store(Json::object()), place});
    return true;
  }

  bool start_array(std::size_t) override {
    if (is_in(Place::merges)) {
      halves_read_ = 0;
      open_.push_back({nullptr, Place::merge});
      return true;
    }
    // Merges that come before their tokens have to wait in the tree.
    const bool has_merges = is_in(Place::model) && key_ == "merges" && bpe_.ids.size() > 0;
    if (has_merges) read_options(*open_.back().json, bpe_);  // a model of another kind is refused as that
    open_.push_back({&store(Json::array()), has_merges ? Place::merges : Place::other});
    return true;
  }

  bool end_object() override {
    open_.pop_back();
    return true;
  }

  bool end_array() override {
    if (is_in(Place::merge)) {
      if (halves_read_ != 2) throw not_a_merge(bpe_);
      bpe_.add_merge(halves_[0], halves_[1]);
    }
    open_.pop_back();
    return true;
  }

 private:
  enum class Place { root, model, vocabulary, merges, merge, other };

  struct Open {
    Json* json;
    Place place;
  };

  bool is_in(Place place) const { return !open_.empty() && open_.back().place == place; }

  bool add(Json value) {
    if (is_in(Place::vocabulary)) {
      read_token(key_, value, bpe_);
    } else {
      store(std::move(value));
    }
    return true;
  }

  Json& store(Json value) {
    if (is_in(Place::merges) || is_in(Place::merge)) throw not_a_merge(bpe_);
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back().json;
    return parent.is_array() ? parent.emplace_back(std::move(value)) : parent[key_] = std::move(value);
  }

  Json& root_;
  Bpe& bpe_;
  std::vector<Open> open_;  // the objects and lists that have begun and not ended
  std::string key_;
  std::string halves_[2];  // of a merge
  int halves_read_ = 0;
};

inline Parts read_tokenizer_file(const std::filesystem::path& path) {
  const std::string text = read_folder_text(path);
  Json root;
  Bpe bpe;
  const bool parsed = naming(path.filename().string(), [&] {
    check_json_size(text, "the file");
    TokenizerParser parser(root, bpe);
    return Json::sax_parse(text, &parser);
  });
  if (!parsed) {  // the usual reader names the fault, or gets past it if it is Python's NaN
    root = read_folder_json(path);
    bpe = {};
  }
  return naming(path.filename().string(), [&] { return read_tokenizer_json(root, std::move(bpe)); });
}

}  // namespace microgpt::detail::tokenizer_files
