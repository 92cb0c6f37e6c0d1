// Readies a JSON schema for XGrammar, which passes over keywords that it does not know, and over some that it
// does. So only what it enforces gets through here. Any value of the result conforms to the schema as it was
// given.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "pattern.hpp"

namespace microgpt::detail {

class StrictSchema {
 public:
  explicit StrictSchema(std::string_view text) {
    try {
      parse_json(text, "the schema");
    } catch (const ModelError& error) {
      throw ArgumentError(error.what());
    }
    root_ = Node::parse(text);
    visit(root_, Place());
    for (const auto& [place, target] : references_) {
      if (schemas_.count(target) == 0)
        refuse(place, "$ref", "must point to a part of the same schema, as \"#/$defs/name\" does");
      require_no_circle(place, target);
    }
  }

  std::string text() const { return root_.dump(); }

 private:
  using Node = nlohmann::ordered_json;  // the properties are written in the schema's order
  using Place = Node::json_pointer;

  [[noreturn]] static void refuse(const Place& place, const std::string& keyword, const std::string& why) {
    throw ArgumentError(
        message("in the schema, ", quote(keyword), " at ", quote("#" + place.to_string()), " ", why));
  }

  static bool only_describes(const std::string& keyword) {
    static const std::set<std::string> all{"$comment",    "$schema",       "default",  "deprecated",
                                           "description", "discriminator", "examples", "readOnly",
                                           "title",       "writeOnly"};
    return all.count(keyword) != 0 || starts_with(keyword, "x-");
  }

  /// The type that a keyword is about, or null.
  static const char* type_of(const std::string& keyword) {
    static const std::map<std::string, const char*> all{
        {"properties", "object"}, {"required", "object"},         {"additionalProperties", "object"},
        {"items", "array"},       {"prefixItems", "array"},       {"minItems", "array"},
        {"maxItems", "array"},    {"minLength", "string"},        {"maxLength", "string"},
        {"pattern", "string"},    {"format", "string"},           {"minimum", "number"},
        {"maximum", "number"},    {"exclusiveMinimum", "number"}, {"exclusiveMaximum", "number"},
        {"multipleOf", "number"}};
    const auto found = all.find(keyword);
    return found == all.end() ? nullptr : found->second;
  }

  /// Stricter than XGrammar's own, which have a 31st of February.
  static std::string pattern_of(const Place& place, const Node& format) {
    const std::string date =
        "([12][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|"
        "([12][0-9](0[48]|[2468][048]|[13579][26])|2000)-02-29)";
    const std::string minutes = "([01][0-9]|2[0-3]):[0-5][0-9]";
    const std::string time = minutes + ":[0-5][0-9](\\.[0-9]{1,6})?(Z|[+-]" + minutes + ")";
    const std::string byte = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
    const std::string host = "([a-z0-9]+(-[a-z0-9]+)*\\.)+[a-z]{2,24}";
    const std::map<Node, std::string> patterns{{"date", date},
                                               {"date-time", date + "T" + time},
                                               {"email", "[A-Za-z0-9_+-]+(\\.[A-Za-z0-9_+-]+)*@" + host},
                                               {"ipv4", "(" + byte + "\\.){3}" + byte},
                                               {"time", time},
                                               {"uri", "https?://" + host + "(/[A-Za-z0-9._~/?=&+-]*)?"},
                                               {"uuid", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"}};
    const auto found = patterns.find(format);
    if (found != patterns.end()) return found->second;
    refuse(place, "format",
           "is " + printable(format.dump()) +
               ", and only date, date-time, email, ipv4, time, uri and uuid are enforced");
  }

  void visit(Node& schema, const Place& place) {
    if (schema == true) schema = Node::object();
    if (!schema.is_object())
      throw ArgumentError(
          message("the schema at ", quote("#" + place.to_string()), " must be an object or true"));
    schemas_.insert("#" + place.to_string());
    const std::vector<std::string> keywords = enforced_keywords(schema, place);
    for (const char* whole : {"$ref", "const", "enum", "anyOf", "oneOf", "allOf"}) {
      if (schema.contains(whole)) return visit_whole(schema, place, whole, keywords);
    }
    for (const std::string& keyword : keywords) {
      if (keyword == "type") continue;
      if (type_of(keyword) == nullptr) refuse(place, keyword, "is not enforced; leave it out");
      if (!schema.contains("type")) schema["type"] = type_of(keyword);
    }
    if (schema.value("type", Node()) == Node::array()) refuse(place, "type", "must name a type");
    if (may_be(schema, "number")) visit_number(schema, place);
    if (may_be(schema, "object")) visit_object(schema, place);
    if (may_be(schema, "array")) visit_array(schema, place);
    if (may_be(schema, "string")) visit_string(schema, place);
  }

  /// Visits the definitions, and drops what says nothing of a value.
  std::vector<std::string> enforced_keywords(Node& schema, const Place& place) {
    std::vector<std::string> enforced;
    std::vector<std::string> idle;
    for (const auto& item : schema.items()) {
      const std::string& keyword = item.key();
      if (keyword == "$defs" || keyword == "definitions") {
        visit_members(schema, place, keyword);
      } else if (only_describes(keyword) || (keyword == "$id" && place.empty()) ||
                 (keyword == "uniqueItems" && item.value() == false)) {
        idle.push_back(keyword);
      } else {
        enforced.push_back(keyword);
      }
    }
    for (const std::string& keyword : idle) schema.erase(keyword);
    return enforced;
  }

  void visit_members(Node& schema, const Place& place, const std::string& keyword) {
    if (!schema[keyword].is_object()) refuse(place, keyword, "must be an object");
    for (const auto& item : schema[keyword].items()) visit(item.value(), place / keyword / item.key());
  }

  void visit_elements(Node& schema, const Place& place, const std::string& keyword) {
    if (!schema[keyword].is_array() || schema[keyword].empty())
      refuse(place, keyword, "must be a list of schemas");
    for (std::size_t i = 0; i < schema[keyword].size(); ++i) visit(schema[keyword][i], place / keyword / i);
  }

  /// For a `keyword` that XGrammar takes in place of all the others.
  void visit_whole(Node& schema, const Place& place, const std::string& keyword,
                   const std::vector<std::string>& all) {
    const bool lists_values = keyword == "const" || keyword == "enum";
    for (const std::string& other : all) {
      if (other != keyword && (other != "type" || !lists_values))
        refuse(place, other, "is not enforced beside " + quote(keyword));
    }
    if (lists_values) return keep_values_of_its_type(schema, place, keyword);
    if (keyword == "$ref") {
      references_.emplace_back(place, schema[keyword].is_string() ? schema[keyword].get<std::string>() : "");
      same_value_.emplace("#" + place.to_string(), references_.back().second);
      return;
    }
    visit_elements(schema, place, keyword);
    if (keyword == "allOf" && schema[keyword].size() > 1)
      refuse(place, keyword, "is enforced only for one schema");
    for (std::size_t i = 0; i < schema[keyword].size(); ++i)
      same_value_.emplace("#" + place.to_string(), "#" + (place / keyword / i).to_string());
  }

  static void keep_values_of_its_type(Node& schema, const Place& place, const std::string& keyword) {
    const Node values = keyword == "const" ? Node::array({schema[keyword]}) : schema[keyword];
    if (!values.is_array()) refuse(place, keyword, "must be a list");
    Node kept = Node::array();
    for (const Node& value : values) {
      if (value.is_number_unsigned() && value.get<std::uint64_t>() >> 63 != 0)
        refuse(place, keyword, "has an integer of over 63 bits");
      const bool is_whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
      if (!schema.contains("type") || may_be(schema, value.type_name()) ||
          (is_whole && may_be(schema, "integer")))
        kept.push_back(value);
    }
    if (kept.empty()) refuse(place, keyword, "has no value of the schema's type");
    if (keyword == "enum") schema[keyword] = kept;
  }

  static bool may_be(const Node& schema, const char* type) {
    const Node types = schema.value("type", Node());
    return types == type || (types.is_array() && std::find(types.begin(), types.end(), type) != types.end());
  }

  /// One that names properties gets no others, since those could repeat a name with another kind of value.
  void visit_object(Node& schema, const Place& place) {
    Node others = schema.value("additionalProperties", Node(true));
    if (others != false) visit(others, place / "additionalProperties");
    if (!schema.contains("properties")) schema["properties"] = Node::object();
    visit_members(schema, place, "properties");
    const Node required = schema.value("required", Node::array());
    const auto is_name = [](const Node& name) { return name.is_string(); };
    if (!required.is_array() || !std::all_of(required.begin(), required.end(), is_name))
      refuse(place, "required", "must be a list of names");
    for (const Node& name : required) {
      if (schema["properties"].contains(name.get<std::string>())) continue;
      if (others == false)
        refuse(place, "required", "names " + printable(name.dump()) + ", which is not allowed");
      schema["properties"][name.get<std::string>()] = others;
    }
    schema["additionalProperties"] = schema["properties"].empty() ? others : Node(false);
  }

  void visit_array(Node& schema, const Place& place) {
    if (schema.contains("prefixItems")) {
      visit_elements(schema, place, "prefixItems");
    } else if (!schema.contains("items")) {
      schema["items"] = true;
    }
    if (schema.contains("items") && schema["items"] != false) visit(schema["items"], place / "items");
  }

  static void visit_string(Node& schema, const Place& place) {
    const std::string shape = schema.contains("format") ? "format" : "pattern";
    if (!schema.contains(shape)) return;
    for (const char* keyword : {"pattern", "minLength", "maxLength"}) {
      if (keyword != shape && schema.contains(keyword))
        refuse(place, keyword, "is not enforced beside " + quote(shape));
    }
    if (!schema[shape].is_string()) refuse(place, shape, "must be a string");
    const std::string pattern =
        shape == "format" ? pattern_of(place, schema[shape]) : schema[shape].get<std::string>();
    schema.erase("format");
    try {
      schema["pattern"] = PatternRewriter(pattern).rewrite();
    } catch (const ArgumentError& error) {
      refuse(place, shape, message("is not enforced, since it ", error.what()));
    }
  }

  /// XGrammar writes a bounded number with up to six decimals.
  static void visit_number(const Node& schema, const Place& place) {
    const auto millionths = [&](const char* keyword, double otherwise) {
      if (!schema.contains(keyword)) return otherwise;
      const double scaled = schema[keyword].is_number() ? 1e6 * schema[keyword].get<double>() : 0.5;
      if (std::abs(scaled - std::round(scaled)) > 1e-15 * std::abs(scaled))
        refuse(place, keyword, "must be a number with no more than six decimals");
      return std::round(scaled);
    };
    const double lowest =
        std::max(millionths("minimum", -HUGE_VAL), millionths("exclusiveMinimum", -HUGE_VAL) + 1);
    const double highest =
        std::min(millionths("maximum", HUGE_VAL), millionths("exclusiveMaximum", HUGE_VAL) - 1);
    if (lowest > highest)
      refuse(place, "type", "has no number of up to six decimals from its minimum to its maximum");
  }

  void require_no_circle(const Place& place, const std::string& target) const {
    std::set<std::string> seen{target};
    for (std::vector<std::string> open{target}; !open.empty();) {
      const auto [first, end] = same_value_.equal_range(open.back());
      open.pop_back();
      for (auto link = first; link != end; ++link) {
        if (seen.insert(link->second).second) open.push_back(link->second);
      }
    }
    if (seen.count("#" + place.to_string()) != 0)
      refuse(place, "$ref", "leads back to itself, with no value between");
  }

  Node root_;
  std::set<std::string> schemas_;
  std::vector<std::pair<Place, std::string>> references_;
  std::multimap<std::string, std::string> same_value_;  // from a schema to those that it hands its value to
};

}  // namespace microgpt::detail
