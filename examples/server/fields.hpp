// Reading a request's JSON, so that no parameter is passed over in silence.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/json.hpp"
#include "server/errors.hpp"
#include "server/limits.hpp"

namespace server {

/// Throws a 400 that names the text as `what`.
inline Json parse_object(std::string_view text, const std::string& what) {
  std::vector<int> keys;  // of each object or array that is open
  microgpt::detail::outside_strings(text, [&](std::size_t at) {
    if (text[at] == '{' || text[at] == '[') keys.push_back(0);
    if (keys.empty()) return;
    if (keys.size() > limits::json_depth)
      throw HttpError(400, message(what, " is nested more than ", limits::json_depth, " levels deep"));
    if (text[at] == ':' && ++keys.back() > limits::object_keys)
      throw HttpError(400, message(what, " has an object of more than ", limits::object_keys, " keys"));
    if (text[at] == '}' || text[at] == ']') keys.pop_back();
  });
  try {
    Json value = Json::parse(text);
    if (value.is_object()) return value;
  } catch (const Json::parse_error& error) {
    throw HttpError(400, message(what, " is not valid JSON in UTF-8, at byte ", error.byte));
  } catch (const Json::out_of_range&) {
    throw HttpError(400, what + " holds a number that is too large");
  }
  throw HttpError(400, what + " must be a JSON object");
}

/// `value` if it is a number in the range, and a whole one where `T` is.
template <class T>
T number_in(const Json& value, const std::string& parameter, T lowest, T highest) {
  const long double number = !value.is_number()           ? std::numeric_limits<long double>::quiet_NaN()
                             : value.is_number_unsigned() ? value.get<std::uint64_t>()
                                                          : value.get<long double>();
  if (number >= lowest && number <= highest && (!std::is_integral_v<T> || static_cast<T>(number) == number))
    return static_cast<T>(number);
  if (std::is_floating_point_v<T> && lowest == std::numeric_limits<T>::lowest())
    refuse(parameter, "must be a number that a float can hold");
  refuse(parameter, "must be a ", std::is_integral_v<T> ? "whole " : "", "number from ", lowest, " to ",
         highest);
}

/// The fields of one object, which must outlive this. A field that is null counts as left out.
class Fields {
 public:
  /// `path` is how errors name the object.
  explicit Fields(const Json& object, std::string path = "") : object_(object), path_(std::move(path)) {
    if (!object.is_object()) refuse(path_, "must be an object");
  }

  std::string name(const std::string& key) const { return path_.empty() ? key : path_ + "." + key; }

  /// Null if it is left out.
  const Json* any(const std::string& key) {
    read_.insert(key);
    const auto found = object_.find(key);
    return found == object_.end() || found->is_null() ? nullptr : &*found;
  }

  const Json& required(const std::string& key) {
    const Json* value = any(key);
    if (value == nullptr) refuse(name(key), "is missing");
    return *value;
  }

  template <class T>
  std::optional<T> number(const std::string& key, T lowest = std::numeric_limits<T>::lowest(),
                          T highest = std::numeric_limits<T>::max()) {
    const Json* value = any(key);
    return value == nullptr ? std::nullopt : std::optional(number_in(*value, name(key), lowest, highest));
  }

  bool flag(const std::string& key, bool otherwise = false) {
    const Json* value = any(key);
    if (value != nullptr && !value->is_boolean()) refuse(name(key), "must be true or false");
    return value == nullptr ? otherwise : value->get<bool>();
  }

  std::string text(const std::string& key) {
    if (!required(key).is_string()) refuse(name(key), "must be a string");
    return required(key).get<std::string>();
  }

  std::optional<Fields> object(const std::string& key) {
    const Json* value = any(key);
    return value == nullptr ? std::nullopt : std::optional<Fields>(std::in_place, *value, name(key));
  }

  /// The objects in an array. There are none if it is left out.
  std::vector<Fields> objects(const std::string& key) {
    std::vector<Fields> all;
    const Json* value = any(key);
    if (value == nullptr) return all;
    if (!value->is_array()) refuse(name(key), "must be an array");
    for (const Json& each : *value) all.emplace_back(each, message(name(key), '[', all.size(), ']'));
    return all;
  }

  /// For a parameter of which one value alone is implemented.
  void only(const std::string& key, const Json& implemented) {
    const Json* value = any(key);
    if (value != nullptr && *value != implemented)
      refuse(name(key), "is implemented only as ", to_text(implemented));
  }

  /// For those that change no result.
  void ignore(std::initializer_list<const char*> keys) { read_.insert(keys.begin(), keys.end()); }

  void refuse_the_rest() const {
    for (const auto& [key, value] : object_.items()) {
      if (read_.count(key) == 0 && !value.is_null()) refuse(name(key), "is not implemented");
    }
  }

  const Json& whole() const { return object_; }

 private:
  const Json& object_;
  std::string path_;
  std::set<std::string> read_;
};

}  // namespace server
