// The formats of strings that are enforced, as patterns. XGrammar's own have a 31st of February.
#pragma once

#include <map>
#include <string>

namespace microgpt::detail {

struct StringFormat {
  std::string pattern;
  int shortest, longest;  ///< of the texts that it matches
};

inline std::map<std::string, StringFormat> string_formats() {
  const std::string date =
      "([12][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|"
      "([12][0-9](0[48]|[2468][048]|[13579][26])|2000)-02-29)";
  const std::string minutes = "([01][0-9]|2[0-3]):[0-5][0-9]";
  const std::string time = minutes + ":[0-5][0-9](\\.[0-9]{1,6})?(Z|[+-]" + minutes + ")";
  const std::string byte = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
  const std::string host = "([a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?\\.){1,4}[a-z]{2,18}";  // from 4 to 150
  const std::string name = "[A-Za-z0-9_+-]{1,20}";
  const std::string hex = "[0-9a-f]";
  return {
      {"date", {date, 10, 10}},
      {"date-time", {date + "T" + time, 20, 32}},
      {"email", {name + "(\\." + name + "){0,2}@" + host, 6, 213}},
      {"ipv4", {"(" + byte + "\\.){3}" + byte, 7, 15}},
      {"time", {time, 9, 21}},
      {"uri", {"https?://" + host + "(/[A-Za-z0-9._~/?=&+-]{0,95})?", 11, 254}},
      {"uuid", {hex + "{8}(-" + hex + "{4}){3}-" + hex + "{12}", 36, 36}},
      {"uuid4", {hex + "{8}-" + hex + "{4}-4" + hex + "{3}-[89ab]" + hex + "{3}-" + hex + "{12}", 36, 36}}};
}

}  // namespace microgpt::detail
