// The host API of 0.1.0, on the CPU driver.
#include "microgpt_cuda/engine.hpp"

#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/save.hpp"

namespace {

void show(const char* label, const std::vector<int>& ids) {
  std::printf("%s:", label);
  for (const int id : ids) std::printf(" %d", id);
  std::printf("\n");
}

bool show_sample(const microgpt::Sample& sample) {
  std::printf("sample %d, %s, %zu drawn: %s\n", static_cast<int>(sample.number), name(sample.finish),
              sample.drawn(), sample.text.c_str());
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

void generate(microgpt::Engine& engine) {
  microgpt::Options options;
  options.samples = 3;
  options.first_sample = 2;
  options.max_tokens = 5;
  options.sampling.temperature = 0.9F;
  options.sampling.top_k = 10;
  options.sampling.top_p = 0.95F;
  options.sampling.seed = 7;
  options.streams = 2;
  options.repetition_penalty = 1.2F;
  for (const microgpt::Sample& sample : engine.generate({}, options)) show_sample(sample);
  engine.generate(std::vector<std::string>{"ma", "jo"}, options, show_sample);

  std::vector<int> rows(options.samples * engine.row_length(options), -9);
  engine.generate_into(std::vector<int>{26, 0}, options, rows.data());
  show("rows", rows);

  const microgpt::Options in_order{2, 0, 8, {0.5F, 0, 1, 3}, 0, 1, {"n"}};
  const auto streamed = engine.stream("k", in_order, [](const microgpt::Token& token) {
    std::printf("token %d '%s'%s\n", token.id, std::string(token.text).c_str(), token.last ? " last" : "");
    return token.sample == 0;
  });
  for (const microgpt::Sample& sample : streamed) show_sample(sample);
}

void score(microgpt::Engine& engine) {
  for (const microgpt::Score& each : engine.score(std::vector<std::string>{"anna", "bo"}))
    std::printf("score %.2f over %d\n", each.log_probability, each.tokens);
  const auto windows = microgpt::Prompt(std::string(30, 'a')).windows(engine.model());
  std::printf("%zu windows\n", engine.score(windows, 1).size());

  const microgpt::Matrix logits = engine.logits("an");
  std::vector<float> values(logits.values.size());
  engine.logits_into("an", {values.data(), logits.rows, logits.columns});
  std::printf("logits [%d, %d], %.2f, %s\n", logits.rows, logits.columns, logits.row(2)[0],
              values == logits.values ? "the same in a view" : "others in a view");
}

void converse(microgpt::Engine& engine) {
  microgpt::Session session = engine.session(16);
  session.feed("the cat");
  session.feed(std::vector<int>{20});
  const std::size_t asked = session.tokens().size();
  session.step({0.8F});
  session.rewind(asked);
  const int token = session.step({0.8F}, 1, 1.1F);
  show("session", session.tokens());
  std::printf("room %zu, logit %.2f, %s\n", session.room(), session.logits().at(0),
              engine.model().config.is_end(token) ? "ended" : "goes on");
}

void tokenize() {
  const microgpt::Tokenizer tokenizer = microgpt::load_tokenizer("llama");
  const std::vector<int> ids = tokenizer.with_special_tokens(tokenizer.encode("the cat</s>"));
  show("ids", ids);
  microgpt::TextStream stream(tokenizer);
  for (const int id : ids) stream.add(id);
  stream.finish();
  std::printf("'%s' '%s', %d tokens, </s> is %d\n", stream.text().c_str(), tokenizer.decode(ids).c_str(),
              tokenizer.size(), tokenizer.special_id("</s>").value_or(-1));
}

void save_and_load(const std::filesystem::path& copy) {
  microgpt::LoadOptions options;
  options.heads = 2;
  options.activation = microgpt::Activation::relu;
  options.embedding_norm = false;
  options.context = 8;
  microgpt::save(microgpt::load("converted.safetensors", options), copy);
  std::ifstream file(copy, std::ios::binary);
  const microgpt::Model model =
      microgpt::load_from_memory(std::string(std::istreambuf_iterator<char>(file), {}));
  validate(model);
  std::printf("%d heads, context %d, %s, %d parameters, %zu assumptions\n", model.config.heads,
              model.config.context, name(model.config.activation),
              static_cast<int>(model.config.parameters()), model.assumptions.size());
}

}  // namespace

/// The argument is a file that it may write.
int main(int /*argc*/, char** argv) try {
  const microgpt::DriverFactory driver = microgpt::cpu_driver;
  microgpt::Engine names{microgpt::load("converted.safetensors"), driver, microgpt::Placement{}};
  std::printf("%s driver\n", names.info().driver.c_str());
  generate(names);
  score(names);

  microgpt::LoadOptions narrow;
  narrow.type = microgpt::ElementType::bf16;
  microgpt::Engine llama{microgpt::load("llama", narrow), microgpt::cpu_driver};
  show("greedy", llama.generate("the", default_options(llama.model())).at(0).tokens);
  converse(llama);
  tokenize();
  save_and_load(argv[1]);

  show_error<microgpt::ArgumentError>("an unknown character", [&] { names.generate("A"); });
  show_error<microgpt::ArgumentError>("too long a session", [&] { names.session(13); });
  show_error<microgpt::ModelError>("an absent file", [] { microgpt::load("absent"); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
