// Binds Session, ChatTemplate and Chat. Messages cross as JSON.
#pragma once

#include <nanobind/stl/tuple.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "engine.hpp"
#include "microgpt_cuda/chat.hpp"

namespace python {

inline void bind_session(nb::module_& module) {
  using Session = Exclusive<microgpt::Session>;
  nb::class_<Session>(module, "Session")
      .def("__init__", [](Session* self, Engine& engine,
                          int context) { new (self) Session(engine.engine.session(context)); })
      .def_prop_ro("tokens", [](const Session& self) { return std::vector(self.borrow()->tokens()); })
      .def_prop_ro("room", [](const Session& self) { return self.borrow()->room(); })
      .def(
          "feed", [](Session& self, const Text& text) { self.borrow()->feed(to_prompt(text)); }, Released())
      .def(
          "assign", [](Session& self, const Text& text) { return self.borrow()->assign(to_prompt(text)); },
          Released())
      .def("rewind", [](Session& self, std::size_t kept) { self.borrow()->rewind(kept); })
      .def(
          "fork", [](const Session& self) { return Session(self.borrow()->fork()); }, Released())
      .def("logits",
           [](Session& self) {
             std::vector<float> row = without_gil([&] { return self.borrow()->logits(); });
             const std::size_t vocabulary = row.size();
             return to_array(std::move(row), {vocabulary});
           })
      .def("generate",
           [](Session& self, const microgpt::Options& options) {
             return Results().of(without_gil([&] { return self.borrow()->generate(options); }));
           })
      .def("stream", [](Session& self, const microgpt::Options& options) {
        return std::make_unique<Relay>([session = self.borrow(), options](const Relay::OnToken& on_token) {
          return std::vector{session->stream(options, on_token)};
        });
      });
}

inline void bind_template(nb::module_& module) {
  struct Template {
    const microgpt::Model& model;
    microgpt::ChatTemplate form;
    std::optional<std::string> end_of_turn = form.end_of_turn();
  };
  const auto make = [](Template* self, const Engine& engine, const std::string& arguments,
                       const std::optional<std::string>& source) {
    const microgpt::Model& model = engine.engine.model();
    new (self) Template{
        model, without_gil([&] { return microgpt::read_chat_template(model, {arguments, source}); })};
  };
  nb::class_<Template>(module, "Template")
      .def("__init__", make, "engine"_a, "arguments"_a, "source"_a.none(), nb::keep_alive<1, 2>())
      .def(
          "ids",
          [](const Template& self, const std::string& messages) {
            return self.form.ids(microgpt::parse_messages(messages));
          },
          Released())
      .def("for_answer", [](const Template& self, const microgpt::Options& options) {
        return for_answer(options, self.model, self.end_of_turn);
      });
}

inline void bind_chat(nb::module_& module) {
  using Chat = Exclusive<microgpt::Chat>;
  const auto make = [](Chat* self, Engine& engine, int context, const std::string& arguments,
                       const std::optional<std::string>& source) {
    new (self)
        Chat(without_gil([&] { return microgpt::Chat(engine.engine, {{}, {arguments, source}, context}); }));
  };
  const auto work = [](const Chat& self, const std::string& messages,
                       const microgpt::Options& options) -> Relay::Work {
    return [chat = self.borrow(), added = microgpt::parse_messages(messages),
            options](const Relay::OnToken& on_token) {
      chat->options = options;
      return std::vector{chat->answer(added, on_token)};
    };
  };
  nb::class_<Chat>(module, "Chat")
      .def("__init__", make, "engine"_a, "context"_a, "arguments"_a, "source"_a.none())
      .def_prop_ro("forgotten", [](const Chat& self) { return self.borrow()->forgotten(); })
      .def("messages",
           [](const Chat& self) {
             const auto chat = self.borrow();
             std::vector<std::tuple<std::string, std::string, std::string>> all;
             for (const auto& [role, content, fields] : chat->messages())
               all.emplace_back(role, content, fields);
             return all;
           })
      .def("set_messages",
           [](Chat& self, const std::string& messages) {
             self.borrow()->messages() = microgpt::parse_messages(messages);
           })
      .def("answer",
           [work](Chat& self, const std::string& messages, const microgpt::Options& options) {
             return Results().of(without_gil([&] { return work(self, messages, options)({}).at(0); }));
           })
      .def("stream", [work](Chat& self, const std::string& messages, const microgpt::Options& options) {
        return std::make_unique<Relay>(work(self, messages, options));
      });
}

}  // namespace python
