// Whether no value can conform to two schemas, which makes their `oneOf` an `anyOf`. False where that is not
// plain.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

namespace microgpt::detail {

class Choices {
 public:
  using Node = nlohmann::ordered_json;

  /// `root` is the schema as it was given, and must outlive this. Its references lead somewhere, and in no
  /// circle.
  explicit Choices(const Node& root) : root_(root) {}

  /// By their types, their listed values, or a property that both require and that has such values.
  bool exclude_each_other(const Node& one, const Node& other) const {
    const Node& a = followed(one);
    const Node& b = followed(other);
    if (differ_in_type_or_values(a, b)) return true;
    if (types_of(a) != Types{"object"} && types_of(b) != Types{"object"}) return false;
    const Node required = member(a, "required");
    const Node theirs = member(b, "required");
    return std::any_of(required.begin(), required.end(), [&](const Node& name) {
      const auto property = [&](const Node& schema) { return member(member(schema, "properties"), name); };
      return has(theirs, name) && differ_in_type_or_values(followed(property(a)), followed(property(b)));
    });
  }

 private:
  using Types = std::set<std::string>;

  static Node member(const Node& object, const Node& name) {
    return object.is_object() && name.is_string() ? object.value(name.get<std::string>(), Node()) : Node();
  }

  static bool has(const Node& list, const Node& value) {
    return std::find(list.begin(), list.end(), value) != list.end();
  }

  const Node& followed(const Node& schema) const {
    if (!schema.contains("$ref")) return schema;
    return followed(root_.at(Node::json_pointer(schema["$ref"].get<std::string>().substr(1))));
  }

  /// Null where it lists none.
  static Node values_of(const Node& schema) {
    return schema.contains("const") ? Node::array({schema["const"]}) : member(schema, "enum");
  }

  /// Empty where it may have any.
  static Types types_of(const Node& schema) {
    Types types;
    for (const Node& value : values_of(schema)) types.insert(value.type_name());
    if (!types.empty()) return types;
    for (const Node& type : member(schema, "type"))  // one name, or a list
      types.insert(type == "integer" ? "number" : type.is_string() ? type.get<std::string>() : "");
    return types;
  }

  static bool differ_in_type_or_values(const Node& a, const Node& b) {
    const Types types = types_of(a);
    const Types their_types = types_of(b);
    const auto is_their_type = [&](const std::string& type) { return their_types.count(type) != 0; };
    if (!types.empty() && !their_types.empty() && std::none_of(types.begin(), types.end(), is_their_type))
      return true;
    const Node values = values_of(a);
    const Node theirs = values_of(b);
    const auto may_be_theirs = [&](const Node& value) { return value.is_structured() || has(theirs, value); };
    return values.is_array() && theirs.is_array() &&
           std::none_of(values.begin(), values.end(), may_be_theirs);
  }

  const Node& root_;
};

}  // namespace microgpt::detail
