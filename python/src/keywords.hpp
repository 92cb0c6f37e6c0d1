// From keyword arguments to the library's options. A wrong type or name is a TypeError that names it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <limits>
#include <optional>
#include <string>
#include <type_traits>

#include "microgpt_cuda/overrides.hpp"

namespace python {

namespace nb = nanobind;

class Keywords {
 public:
  explicit Keywords(const nb::dict& given) : left_(nb::cast<nb::dict>(given.attr("copy")())) {}

  /// Leaves `target` as it is if the keyword is absent or None.
  template <class T>
  void read(const char* name, T& target, const std::string& expected = kind_of<T>()) {
    const nb::object value = left_.attr("pop")(name, nb::none());
    const bool is_stray_bool = nb::isinstance<nb::bool_>(value) && !std::is_same_v<T, bool>;
    if (value.is_none() || (!is_stray_bool && nb::try_cast(value, target))) return;
    const std::string cause =
        microgpt::detail::message(name, " is ", nb::repr(value).c_str(), ", but must be ", expected);
    const bool is_out_of_range =
        nb::isinstance<nb::int_>(value) && !is_stray_bool && expected.find("an int") == 0;
    if (is_out_of_range) throw microgpt::ArgumentError(cause);
    throw nb::type_error(cause.c_str());
  }

  template <class T>
  void read(const char* name, std::optional<T>& target) {
    read(name, target, kind_of<T>());
  }

  void refuse_the_rest() const {
    if (left_.size() == 0) return;
    throw nb::type_error(
        microgpt::detail::message("there is no option ", nb::repr(left_.keys()[0]).c_str()).c_str());
  }

 private:
  template <class T>
  static std::string kind_of() {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return microgpt::detail::message("an int from 0 to ", std::numeric_limits<T>::max());
    } else {
      return std::is_same_v<T, bool> ? "True or False" : std::is_floating_point_v<T> ? "a number" : "a str";
    }
  }

  nb::dict left_;
};

/// All but a constraint.
inline microgpt::Options read_options(Keywords& keywords, const microgpt::Model& model) {
  microgpt::Overrides given;
  keywords.read("samples", given.samples);
  keywords.read("max_tokens", given.max_tokens);
  microgpt::detail::for_each_sampler_option(
      [&](const auto& option) { keywords.read(option.name, given.*option.given); });
  keywords.read("seed", given.seed);

  microgpt::Options options = options_with(model, given);
  keywords.read("first_sample", options.first_sample);
  keywords.read("logit_bias", options.logit_bias, "a dict from ids to numbers");
  keywords.read("stop", options.stop, "a str or a list of them");
  keywords.read("logprobs", options.logprobs);
  keywords.read("prompt_logprobs", options.prompt_logprobs);
  keywords.read("heal", options.heal);
  keywords.read("draft", options.draft);
  keywords.read("streams", options.streams);
  keywords.read("reuse_prefix", options.reuse_prefix);
  return options;
}

}  // namespace python
