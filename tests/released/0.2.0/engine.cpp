// What 0.2.0 added to the host API, on the CPU driver. It builds with either CMake target.
#include "microgpt_cuda/engine.hpp"

#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <fstream>
#include <future>
#include <iterator>
#include <string>
#include <vector>

#include "microgpt_cuda/answer.hpp"
#include "microgpt_cuda/chat.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/overrides.hpp"

namespace {

void show(const char* label, const std::vector<int>& ids) {
  std::printf("%s:", label);
  for (const int id : ids) std::printf(" %d", id);
  std::printf("\n");
}

void show(const char* label, const microgpt::Sample& sample) {
  std::printf("%s: '%s' of '%s', %s\n", label, sample.reply().c_str(), sample.text.c_str(),
              name(sample.finish));
}

void show(const char* label, const microgpt::TokenLogprobs& entry) {
  std::printf("%s: %d at %.2f", label, entry.token, entry.logprob);
  for (const auto& other : entry.top) std::printf(", %d at %.2f", other.token, other.logprob);
  std::printf("\n");
}

bool show_token(const microgpt::Token& token) {
  std::printf("[%s|%s]%s", std::string(token.text).c_str(), std::string(token.reply).c_str(),
              token.last ? "\n" : "");
  return true;
}

template <class Expected, class Action>
void show_error(const char* label, Action action) try {
  action();
  std::printf("%s: nothing was thrown\n", label);
} catch (const Expected& error) {
  const microgpt::Error& base = error;
  std::printf("%s: thrown%s\n", label, *base.what() != '\0' ? ", with a message" : "");
}

microgpt::Options sampled(int max_tokens) {
  microgpt::Options options;
  options.max_tokens = max_tokens;
  options.sampling = {1.0F, 0, 1, 19};
  return options;
}

void steer(microgpt::Engine& engine) {
  const auto run = [&](const char* label, auto change) {
    microgpt::Options options = sampled(10);
    change(options);
    show(label, engine.generate("the ca", options).at(0));
  };
  run("plain", [](auto& /*options*/) {});
  run("draft", [](auto& options) { options.draft = 3; });
  run("min-p", [](auto& options) { options.sampling.min_p = 0.6F; });
  run("presence", [](auto& options) { options.presence_penalty = 4; });
  run("frequency", [](auto& options) { options.frequency_penalty = -2; });
  run("bias", [](auto& options) { options.logit_bias = {{13, -HUGE_VALF}, {11, 4.5F}}; });
  run("end tokens", [](auto& options) { options.end_tokens = {25}; });
  run("own text", [](auto& options) { options.own_text = true; });
  run("mask", [](auto& options) {
    options.mask = [](std::uint64_t /*sample*/, const std::vector<int>& drawn, microgpt::TokenMask& allowed) {
      if (drawn.size() > 2) return allowed.allow_all();
      allowed.allow(5);
      allowed.allow(6);
    };
  });

  microgpt::Options options = sampled(3);
  options.heal = true;
  const microgpt::Sample healed = engine.generate("the ca", options).at(0);
  show("heal", healed);
  std::printf("%d healed\n", healed.healed);

  microgpt::Overrides given;
  given.samples = 2;
  given.max_tokens = 6;
  given.top_k = 20;
  given.top_p = 0.9F;
  given.min_p = 0.1F;
  given.repetition_penalty = 1.25F;
  given.seed = 4;
  for (const auto& sample : engine.generate("the", microgpt::options_with(engine.model(), given)))
    show("overrides", sample);
  given.temperature = 0.0F;
  show("greedy overrides", engine.generate("the", microgpt::options_with(engine.model(), given)).at(0));
}

void report_probabilities(microgpt::Engine& engine) {
  microgpt::Options options = sampled(2);
  options.logprobs = 2;
  options.prompt_logprobs = true;
  const auto samples = engine.stream("the", options, [](const microgpt::Token& token) {
    show("streamed", *token.logprobs);
    return true;
  });
  for (const auto& entry : samples.at(0).logprobs) show("drawn", entry);
  for (const auto& entry : samples.at(0).prompt_logprobs) show("given", entry);
  options.logit_bias = {{2, 100.0F}};
  show("end", engine.generate("the", options).at(0).end_logprobs.value_or(microgpt::TokenLogprobs{}));

  for (const microgpt::Choice& choice : engine.choose("the ", {"cat", "hen", "man"}))
    std::printf("choice %s: %.2f, %.2f\n", choice.text.c_str(), choice.probability, choice.log_probability);
  engine.logits("the cat", [](int position, const float* row) {
    std::printf("logit %.2f at %d\n", row[0], position);
    return position < 1;
  });
}

void keep_sequences(microgpt::Engine& engine) {
  microgpt::Session session = engine.session(12);
  session.feed("the cat sat");
  microgpt::Session other = session.fork();
  show("session", session.stream(sampled(3), show_token));
  show("its tokens", session.tokens());
  std::printf("%zu stay\n", other.assign("the cat ran"));
  show("fork", other.generate(sampled(20)));

  microgpt::Options options = sampled(1);
  options.reuse_prefix = true;
  std::vector<int> ids(40, 7);
  const int first = engine.generate(ids, options).at(0).reused;
  ids[35] = 8;
  std::printf("%d reused, then %d\n", first, engine.generate(ids, options).at(0).reused);
}

void submit(const microgpt::Model& model) {
  microgpt::Placement placement;
  placement.threads = 2;
  const microgpt::Capacity capacity{/*running=*/2, /*waiting=*/4, /*cache_tokens=*/128, /*chunk_tokens=*/2};
  microgpt::Engine engine{model, microgpt::cpu_driver, placement, capacity};
  engine.poll_with([] {});
  std::printf("%d running, %d waiting\n", engine.usage().running, engine.usage().waiting);

  microgpt::Options options = sampled(3);
  options.samples = 3;
  microgpt::Submission request = engine.submit("the cat", options);
  const std::chrono::minutes patience{1};
  if (request.ready(patience) && request.done(patience)) std::printf("ready and done\n");
  while (const auto token = request.next()) {
    if (token->last) show("read", request.sample());
  }
  show("waited for", engine.submit("the cat", options).wait().at(2));

  // The mask holds up the first step until the request has been cancelled, so it cannot finish before.
  std::promise<void> cancelled;
  microgpt::Options held = sampled(100);
  held.logit_bias = {{2, -HUGE_VALF}};
  held.mask = [signal = cancelled.get_future().share()](auto /*sample*/, const auto& /*drawn*/,
                                                        auto& allowed) {
    signal.wait_for(std::chrono::minutes{1});
    allowed.allow_all();
  };
  microgpt::Submission unwanted = engine.submit("the", held);
  held.samples = 6;
  show_error<microgpt::QueueFull>("a full queue", [&] { engine.submit("the", held); });
  unwanted.cancel();
  cancelled.set_value();
  std::printf("%s\n", name(unwanted.wait().at(0).finish));

  show_error<microgpt::ArgumentError>("more tokens than the cache holds",
                                      [&] { engine.generate("the", sampled(200)); });
}

void converse(microgpt::Engine& engine) {
  microgpt::Chat chat{engine, {"short", {}, 32}};
  chat.options = sampled(4);
  show("answer", chat.say("the cat", show_token));
  const microgpt::Sample second = chat.answer({{"user", "the hen"}});
  show("answer", second);
  std::printf("%s, %zu forgotten\n", second.reused > 0 ? "cached" : "not cached", chat.forgotten());
  chat.say("the rat and the man");
  std::printf("%zu forgotten\n", chat.forgotten());
  for (const microgpt::Message& message : chat.messages())
    std::printf("%s: '%s'\n", message.role.c_str(), message.content.c_str());
}

void apply_templates(microgpt::Engine& engine) {
  const microgpt::Model& model = engine.model();
  const microgpt::ChatTemplate form = microgpt::read_chat_template(model, {R"({"enable_thinking": true})"});
  const auto messages = microgpt::parse_messages(R"([{"role": "user", "content": "the <|end|>"}])");
  std::printf("%s ends at %s\n", form.text(messages).c_str(), form.end_of_turn().value_or("nothing").c_str());
  show("ids", form.ids(messages));
  microgpt::Options options = microgpt::for_answer(sampled(20), model, form.end_of_turn());
  options.logit_bias = {{2, -HUGE_VALF}, {38, 1.5F}};  // so that only <|end|> can end it
  show("for an answer", engine.generate(form.ids(messages), options).at(0));

  microgpt::TemplateOptions own;
  own.source = "{{ strftime_now('%Y') }} {{ messages[0].name | upper }} {{ eos_token }}";
  own.now = 1'720'000'000;
  const microgpt::Message named{"user", "", R"({"name": "ann"})"};
  std::printf("%s\n", microgpt::read_chat_template(model, own).text({named}).c_str());
  own.source = "{{ raise_exception('no') }}";
  show_error<microgpt::ArgumentError>("a refusal",
                                      [&] { microgpt::read_chat_template(model, own).text({named}); });
  own.source = "{% if %}";
  show_error<microgpt::ModelError>("a faulty template", [&] { microgpt::read_chat_template(model, own); });

  microgpt::AnswerReader reader{model.tokenizer, /*opening=*/"<think>", /*has_tools=*/true};
  const char* const answer = R"(Hm.</think> Yes. <tool_call>{"name": "time"}</tool_call>)";
  for (const microgpt::AnswerPart& part : reader.add({0, 7, answer, true, answer})) {
    using Kind = microgpt::AnswerPart::Kind;
    const char* other = part.kind == Kind::tool_call ? "call" : "text";
    std::printf("%s: %s\n", part.kind == Kind::thinking ? "thinking" : other, part.text.c_str());
  }
}

void show_logits(const char* label, const microgpt::Model& model) {
  microgpt::Engine engine{model, microgpt::cpu_driver};
  const microgpt::Matrix logits = engine.logits(std::vector<int>{3, 1, 4, 15, 9, 2});
  std::printf("%s: %.2f %.2f %.2f\n", label, logits.row(5)[0], logits.row(5)[1], logits.row(5)[2]);
}

void load_models() {
  show_logits("qwen3", microgpt::load("qwen3"));
  microgpt::LoadOptions adapted;
  adapted.lora = "adapter";
  adapted.type = microgpt::ElementType::f32;
  show_logits("adapted", microgpt::load("qwen3", adapted));
  for (const microgpt::Format format : {microgpt::Format::w8, microgpt::Format::w4g32}) {
    microgpt::LoadOptions quantised;
    quantised.format = format;
    show_logits(name(format), microgpt::load("qwen3", quantised));
  }
  show_logits("Q8_0", microgpt::load("Q8_0.gguf"));
  std::ifstream file("Q4_0.gguf", std::ios::binary);
  show_logits("Q4_0", microgpt::load_from_memory(std::string(std::istreambuf_iterator<char>(file), {})));
}

}  // namespace

int main() try {
  const microgpt::Model model = microgpt::load("chat");
  microgpt::Engine engine{model, microgpt::cpu_driver};
  steer(engine);
  report_probabilities(engine);
  keep_sequences(engine);
  submit(model);
  converse(engine);
  apply_templates(engine);
  load_models();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
