// JSON as a template's values, which keep the order of an object's keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/value.hpp"

namespace microgpt::detail::chat {

inline jinja::Value message_text(std::string_view text) {
  return jinja::string({text, jinja::Author::message});
}

/// Takes the parser's events. Strings and keys all count as a message's text.
class ValueBuilder {
 public:
  const jinja::Value& result() const { return open_[0].at(0); }

  bool null() { return add({}); }
  bool boolean(bool truth) { return add(jinja::boolean(truth)); }
  bool number_integer(std::int64_t number) { return add(jinja::integer(number)); }
  bool string(const std::string& text) { return add(message_text(text)); }
  bool key(const std::string& text) { return string(text); }
  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_array() { return add(jinja::list(close())); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }  // JSON text has none

  bool number_unsigned(std::uint64_t number) {
    if (number > std::numeric_limits<std::int64_t>::max()) jinja::refuse("an integer beyond 64 bits");
    return number_integer(static_cast<std::int64_t>(number));
  }

  bool number_float(double number, const std::string& digits) {
    if (digits.find_first_not_of("-0123456789") == std::string::npos)
      jinja::refuse("an integer beyond 64 bits");
    return add(jinja::real(number));
  }

  bool end_object() {
    const jinja::List items = close();
    jinja::Dict entries;
    for (std::size_t i = 0; i < items.size(); i += 2) entries.set(items[i], items[i + 1]);
    return add(jinja::dict(std::move(entries)));
  }

  static bool parse_error(std::size_t /*byte*/, const std::string& /*token*/, const std::exception& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    jinja::fail(printable(cause.substr(0, cause.find("; last read"))));  // what follows need not be UTF-8
  }

 private:
  bool add(jinja::Value value) {
    jinja::require_size(++count_ * jinja::item_bytes);
    open_.back().push_back(std::move(value));
    return true;
  }

  bool open() {
    jinja::require_depth(static_cast<int>(open_.size()), jinja::max_nesting);
    open_.emplace_back();
    return true;
  }

  jinja::List close() {
    jinja::List items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  std::vector<jinja::List> open_{1};  // the items so far of each open array or object, after the result's
  std::size_t count_ = 0;
};

/// Throws an ArgumentError that calls the text `name`.
inline jinja::Value parse_value(std::string_view json, const char* name) try {
  ValueBuilder builder;
  nlohmann::json::sax_parse(json, &builder);
  return builder.result();
} catch (const ModelError& error) {
  throw ArgumentError(message("cannot read ", name, " as JSON: ", error.what()));
}

/// An empty text is an empty object.
inline jinja::Dict parse_object(std::string_view json, const char* name) {
  if (json.empty()) return {};
  const jinja::Value object = parse_value(json, name);
  if (!object.is(jinja::Kind::dict)) throw ArgumentError(message(name, " must be a JSON object"));
  return object.as<jinja::Dict>();
}

}  // namespace microgpt::detail::chat
