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

#include "choices.hpp"
#include "formats.hpp"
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
    const Node given = root_ = Node::parse(text);
    visit(root_, Place());
    for (const auto& [place, target] : references_) {
      // `schemas_` also has the parts that `visit` has filled in, such as an array's `items`.
      if (schemas_.count(target) == 0 || !given.contains(Place(target.substr(1))))
        refuse(place, "$ref", "must point to a part of the same schema, as \"#/$defs/name\" does");
      require_no_circle(place, target);
    }
    for (const Place& place : one_ofs_) require_exclusive(given, place);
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
    if (may_be(schema, "object")) {
      visit_object(schema, place);
    } else if (schema.contains("properties")) {
      visit_members(schema, place, "properties");  // `Choices` follows their references all the same
    }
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
                 (keyword == "uniqueItems" && item.value() == false) ||
                 (keyword == "enum" && schema.contains("const") &&
                  item.value() == Node::array({schema["const"]}))) {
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
    if (keyword != "oneOf") return;
    one_ofs_.push_back(place);
    Node choices = std::move(schema[keyword]);
    schema.erase(keyword);
    schema["anyOf"] = std::move(choices);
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
    const bool is_tuple = schema.contains("prefixItems");
    if (is_tuple) visit_elements(schema, place, "prefixItems");
    if (!schema.contains("items") &&
        (!is_tuple || schema.value("minItems", Node(0)) > schema["prefixItems"].size()))
      schema["items"] = true;
    if (schema.contains("items") && schema["items"] != false) visit(schema["items"], place / "items");
  }

  static void visit_string(Node& schema, const Place& place) {
    for (const char* keyword : {"minLength", "maxLength"}) {
      if (schema.contains(keyword) && !schema[keyword].is_number_unsigned())
        refuse(place, keyword, "must be a whole number, 0 or more");
    }
    const std::string shape = schema.contains("format") ? "format" : "pattern";
    if (!schema.contains(shape)) return;
    if (!schema[shape].is_string()) refuse(place, shape, "must be a string");
    const std::string pattern =
        shape == "format" ? take_format(schema, place) : schema[shape].get<std::string>();
    for (const char* keyword : {"pattern", "minLength", "maxLength"}) {
      if (keyword != shape && schema.contains(keyword))
        refuse(place, keyword, "is not enforced beside " + quote(shape));
    }
    try {
      schema["pattern"] = PatternRewriter(pattern).rewrite();
    } catch (const ArgumentError& error) {
      refuse(place, shape, message("is not enforced, since it ", error.what()));
    }
  }

  /// Takes it out, with any lengths that it keeps to anyway, and gives its pattern.
  static std::string take_format(Node& schema, const Place& place) {
    const std::map<std::string, StringFormat> formats = string_formats();
    const auto found = formats.find(schema["format"]);
    if (found == formats.end()) {
      std::string known;
      for (const auto& [name, format] : formats) add_to_list(known, name);
      refuse(place, "format",
             message("is ", quote(schema["format"].get<std::string>()),
                     ", and only these are enforced: ", known));
    }
    schema.erase("format");
    if (schema.value("minLength", Node(0)) <= found->second.shortest) schema.erase("minLength");
    if (schema.value("maxLength", Node(0)) >= found->second.longest) schema.erase("maxLength");
    return found->second.pattern;
  }

  /// XGrammar writes a bounded number with up to six decimals.
  static void visit_number(const Node& schema, const Place& place) {
    const auto millionths = [&](const char* keyword, double otherwise) {
      if (!schema.contains(keyword)) return otherwise;
      const double scaled = schema[keyword].is_number() ? 1e6 * schema[keyword].get<double>() : 0.5;
      if (std::abs(scaled - std::round(scaled)) > 1e-15 * std::abs(scaled))
        refuse(place, keyword, "must be a number with no more than six decimals");
      // Further out, a reader's double may round the number onto the bound, or past it.
      if (std::abs(scaled) > (starts_with(keyword, "exclusive") ? 1e15 : 9e21))
        refuse(place, keyword, "is too large to enforce for a number, though not for an integer");
      return std::round(scaled);
    };
    const double lowest =
        std::max(millionths("minimum", -HUGE_VAL), millionths("exclusiveMinimum", -HUGE_VAL) + 1);
    const double highest =
        std::min(millionths("maximum", HUGE_VAL), millionths("exclusiveMaximum", HUGE_VAL) - 1);
    if (lowest > highest)
      refuse(place, "type", "has no number of up to six decimals from its minimum to its maximum");
  }

  static void require_exclusive(const Node& given, const Place& place) {
    const Node& choices = given.at(place / "oneOf");
    for (std::size_t a = 0; a < choices.size(); ++a) {
      for (std::size_t b = a + 1; b < choices.size(); ++b) {
        if (!Choices(given).exclude_each_other(choices[a], choices[b]))
          refuse(place, "oneOf",
                 message("is not enforced, since a value might match both choice ", a, " and ", b,
                         "; use anyOf"));
      }
    }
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
  std::vector<Place> one_ofs_;
  std::vector<std::pair<Place, std::string>> references_;
  std::multimap<std::string, std::string> same_value_;  // from a schema to those that it hands its value to
};

}  // namespace microgpt::detail
