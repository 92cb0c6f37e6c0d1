// The library's results and errors as the classes of results.py and errors.py.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace python {

namespace nb = nanobind;
using namespace nb::literals;

/// A Token that owns its text.
struct HeldToken {
  std::uint64_t sample;
  int id;
  std::string text;
  bool last;
  std::optional<microgpt::TokenLogprobs> logprobs;
};

class Results {
 public:
  nb::object of(const microgpt::Logprob& best) const {
    return classes_.attr("Logprob")(best.token, best.logprob);
  }

  nb::object of(const microgpt::TokenLogprobs& place) const {
    return classes_.attr("TokenLogprobs")(place.token, place.logprob, of(place.top));
  }

  nb::object of(const HeldToken& token) const {
    return classes_.attr("Token")(token.text, token.id, token.sample, token.last,
                                  token.logprobs ? of(*token.logprobs) : nb::none());
  }

  nb::object of(const microgpt::Sample& sample) const {
    return classes_.attr("Sample")(
        "reply"_a = sample.reply(), "text"_a = sample.text, "tokens"_a = sample.tokens,
        "finish"_a = name(sample.finish), "number"_a = sample.number, "logprobs"_a = of(sample.logprobs),
        "prompt_logprobs"_a = of(sample.prompt_logprobs), "reused"_a = sample.reused,
        "healed"_a = sample.healed, "guessed"_a = sample.guessed);
  }

  nb::object of(const microgpt::Score& score) const {
    return classes_.attr("Score")(score.log_probability, score.tokens);
  }

  nb::object of(const microgpt::Choice& choice) const {
    return classes_.attr("Choice")(choice.text, choice.probability, choice.log_probability);
  }

  template <class Result>
  nb::object of(const std::vector<Result>& results) const {
    nb::list list;
    for (const Result& result : results) list.append(of(result));
    return list;
  }

 private:
  nb::module_ classes_ = nb::module_::import_("microgpt_cuda.results");
};

/// Sets Python's error for one of the library's. Any other goes on to nanobind.
inline void translate(const std::exception_ptr& failure, void* /*payload*/) {
  const auto raise = [](const char* kind, std::string cause) {
    cause.insert(0, " ");
    for (const char* owner : {" LoadOptions::", " Capacity::"})  // their members are keywords here
      cause = microgpt::detail::replace_all(cause, owner, " ");
    cause =
        microgpt::detail::replace_all(cause, " with Prompt::windows", " of its ids");  // which Python lacks
    cause = microgpt::detail::replace_all(cause, " TemplateOptions::source", " chat_template").substr(1);
    const nb::object text = nb::bytes(cause.data(), cause.size()).attr("decode")("utf-8", "replace");
    const nb::object type = nb::module_::import_("microgpt_cuda.errors").attr(kind);
    PyErr_SetObject(type.ptr(), text.ptr());
  };
  try {
    std::rethrow_exception(failure);
  } catch (const microgpt::ArgumentError& error) {
    raise("ArgumentError", error.what());
  } catch (const microgpt::ModelError& error) {
    raise("ModelError", error.what());
  } catch (const microgpt::UnsupportedError& error) {
    raise("UnsupportedError", error.what());
  } catch (const microgpt::DeviceError& error) {
    raise("DeviceError", error.what());
  } catch (const microgpt::QueueFull& error) {
    raise("QueueFull", error.what());
  } catch (const microgpt::NumericError& error) {
    raise("NumericError", error.what());
  } catch (const microgpt::Error& error) {
    raise("Error", error.what());
  }
}

}  // namespace python
