// Binds Engine. The package's Python classes wrap this, and have the docstrings.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/drivers.hpp"
#include "common/lazy_grammars.hpp"
#include "common/models.hpp"
#include "keywords.hpp"
#include "shared.hpp"

namespace python {

using Text = std::variant<std::string, std::vector<int>>;

inline microgpt::Prompt to_prompt(const Text& text) {
  return std::visit([](const auto& content) { return microgpt::Prompt(content); }, text);
}

inline microgpt::Prompts to_prompts(const std::vector<Text>& texts, bool one_each) {
  microgpt::Prompts prompts;
  prompts.one_each = one_each;
  prompts.list.resize(texts.size());
  std::transform(texts.begin(), texts.end(), prompts.list.begin(), to_prompt);
  return prompts;
}

/// A numpy array that takes over `values`.
template <class T>
nb::ndarray<nb::numpy, T> to_array(std::vector<T> values, std::initializer_list<std::size_t> shape) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(owned.get(),
                          [](void* held) noexcept { delete static_cast<std::vector<T>*>(held); });
  return {owned.release()->data(), shape, owner};
}

class Engine {
 public:
  Engine(const std::optional<std::filesystem::path>& path, const nb::dict& settings)
      : engine(open(path, Keywords(settings))) {
    engine.poll_with(interrupter_);
  }

  microgpt::Engine engine;

  microgpt::Options options(const nb::dict& given) {
    Keywords keywords(given);
    microgpt::Options options = read_options(keywords, engine.model());
    std::optional<std::string> schema, regex, grammar;
    keywords.read("json_schema", schema);
    keywords.read("regex", regex);
    keywords.read("grammar", grammar);
    keywords.refuse_the_rest();
    if (schema ? regex || grammar : regex && grammar)
      throw microgpt::ArgumentError("give only one of json_schema, regex and grammar");
    if (!schema && !regex && !grammar) return options;
    const GilRelease released;
    options.constraint = schema  ? grammars_->json_schema(*schema)
                         : regex ? grammars_->regex(*regex)
                                 : grammars_->grammar(*grammar);
    return options;
  }

  nb::object generate(const std::vector<Text>& texts, bool one_each, const microgpt::Options& options) {
    // microGPT's own kernels do not poll, and samples turn into objects only with the GIL. So do both in
    // bulk.
    constexpr std::size_t bulk = 4096;
    const Results results;
    nb::list all;
    std::vector<microgpt::Sample> some;
    without_gil([&] {
      engine.generate(to_prompts(texts, one_each), options, [&](const microgpt::Sample& sample) {
        some.push_back(sample);
        if (some.size() < bulk) return true;
        interrupter_();
        const nb::gil_scoped_acquire held;
        all.extend(results.of(std::exchange(some, {})));
        return true;
      });
    });
    all.extend(results.of(some));
    return all;
  }

  std::unique_ptr<Relay> stream(const std::vector<Text>& texts, bool one_each,
                                const microgpt::Options& options) {
    auto request =
        std::make_shared<microgpt::Submission>(engine.submit(to_prompts(texts, one_each), options));
    return std::make_unique<Relay>([request = std::move(request)](const Relay::OnToken& on_token) {
      for (;;) {
        if (Relay::is_closed_here()) request->cancel();
        if (!request->ready(std::chrono::milliseconds(20))) continue;
        const std::optional<microgpt::Token> token = request->next();
        if (!token) return request->wait();
        on_token(*token);
      }
    });
  }

  nb::ndarray<nb::numpy, float> logits(const Text& text) {
    const std::size_t vocabulary = engine.model().config.vocabulary;
    std::vector<float> all;
    without_gil([&] {
      const std::vector<int> ids = to_prompt(text).ids(engine.model());
      all.reserve(ids.size() * vocabulary);
      engine.logits(ids, [&](int /*position*/, const float* row) {
        all.insert(all.end(), row, row + vocabulary);
        return true;
      });
    });
    const std::size_t rows = all.size() / vocabulary;
    return to_array(std::move(all), {rows, vocabulary});
  }

 private:
  static microgpt::Engine open(const std::optional<std::filesystem::path>& path, Keywords settings) {
    microgpt::LoadOptions load;
    std::optional<std::string> dtype;
    settings.read("dtype", dtype);
    if (dtype) programs::set_dtype(load, *dtype);
    settings.read("context", load.context);
    settings.read("lora", load.lora);
    std::string driver = "auto";
    std::string kernel = "auto";
    settings.read("driver", driver);
    settings.read("kernel", kernel);
    programs::require_one_of("driver", driver, programs::drivers);
    programs::require_one_of("kernel", kernel, programs::kernels);
    const microgpt::DriverFactory factory = programs::driver_named(driver, kernel);
    microgpt::Placement placement;
    settings.read("device", placement.device);
    settings.read("threads", placement.threads);
    microgpt::Capacity capacity;
    settings.read("cache_tokens", capacity.cache_tokens);
    settings.refuse_the_rest();
    const GilRelease released;
    return {path ? microgpt::load(*path, load) : programs::bundled_model(load), factory, placement, capacity};
  }

  Interrupter interrupter_;
  programs::LazyGrammars grammars_{engine.model()};
};

inline void bind_engine(nb::module_& module) {
  const nb::class_<microgpt::Options> opaque(module, "Options");
  nb::class_<Relay>(module, "Relay")
      .def("fileno", &Relay::descriptor)
      .def("take",
           [](Relay& self) {
             const auto tokens = self.take();
             return tokens ? Results().of(*tokens) : nb::none();
           })
      .def("samples", [](Relay& self) { return Results().of(self.samples()); })
      .def("close", &Relay::close, Released());
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<const std::optional<std::filesystem::path>&, const nb::dict&>(), "path"_a.none(),
           "settings"_a)
      .def_prop_ro("info", [](const Engine& self) { return describe(self.engine.info()); })
      .def_prop_ro("context", [](const Engine& self) { return self.engine.model().config.context; })
      .def_prop_ro("vocabulary", [](const Engine& self) { return self.engine.model().config.vocabulary; })
      .def_prop_ro("assumptions", [](const Engine& self) { return self.engine.model().assumptions; })
      .def("options", &Engine::options)
      .def("generate", &Engine::generate)
      .def("stream", &Engine::stream, Released())
      .def("logits", &Engine::logits)
      .def("score",
           [](Engine& self, const std::vector<Text>& texts, bool one_each) {
             return Results().of(without_gil([&] { return self.engine.score(to_prompts(texts, one_each)); }));
           })
      .def("choose",
           [](Engine& self, const Text& text, const std::vector<std::string>& labels) {
             return Results().of(without_gil([&] { return self.engine.choose(to_prompt(text), labels); }));
           })
      .def(
          "tokenize",
          [](const Engine& self, const Text& text) {
            return to_prompt(text).opening_ids(self.engine.model());
          },
          Released())
      .def(
          "decode",
          [](const Engine& self, const std::vector<int>& ids) {
            return self.engine.model().tokenizer.decode(ids);
          },
          Released());
}

}  // namespace python
