// Checkpoints as other people's save code writes them.
#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/save.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;
using Json = nlohmann::json;

namespace {

const std::string letters = "abcdefghijklmnopqrstuvwxyz";

Json tensors_of(const Model& model) {
  Json tensors;
  for (const auto& [name, matrix] : detail::name_weights(model.config, model.weights)) {
    for (int row = 0; row < matrix.rows; ++row)
      tensors[name].push_back(std::vector(matrix.row(row), matrix.row(row + 1)));
  }
  return tensors;
}

struct Names {
  Model model = test::fixture("names").model;
  Json tensors = tensors_of(model);
  Json list = detail::split_characters(letters);

  Json beside(const Json& more) const {
    Json all = tensors;
    all.update(more);
    return all;
  }

  void check_loads(const std::string& bytes, const LoadOptions& options = {}) const {
    const bool same =
        detail::write_model_file(load_from_memory(bytes, options)) == detail::write_model_file(model);
    CHECK(same);
  }
};

void check_refused(const std::string& bytes, const std::vector<std::string>& parts,
                   const LoadOptions& options = {}) {
  test::check_throws<ModelError>([&] { load_from_memory(bytes, options); }, parts);
}

}  // namespace

TEST_CASE("the tensors and the vocabulary are found in any wrapper") {
  const Names names;
  const Json& tensors = names.tensors;
  const Json zeros = std::vector<double>(16);
  Json stoi;
  Json suffixed;
  for (int id = 0; id < 26; ++id) stoi[letters.substr(id, 1)] = id;
  for (const auto& item : tensors.items()) suffixed["_orig_mod." + item.key() + ".weight"] = item.value();
  for (const Json& file : std::vector<Json>{
           tensors,
           names.beside({{"uchars", names.list},
                         {"n_head", 4},
                         {"m", zeros},
                         {"loss_history", zeros},
                         {"times", {1.5, 2.5}}}),
           {{"state_dict", tensors}, {"config", {{"n_embd", 16}, {"n_layer", 1.0}}}, {"chars", letters}},
           {{"weights", tensors},
            {"hyperparams", {{"block_size", 16}}},
            {"tokens", 123456},
            {"_vocab", names.list}},
           {{"model", tensors},
            {"optimizer", {{"m", tensors}}},
            {"adam_v", tensors},
            {"tokenizer", {{"uchars", names.list}, {"BOS", 26}}}},
           {{"runs", Json::array({{{"best", {{"net", suffixed}}}}})}, {"stoi", stoi}},
           {{"best_loss_model", tensors}, {"metadata", {{"shapes", {{"wte", {27, 16}}}}}}},
           {{"net", tensors}, {"m_state", tensors}, {"optimizerState", {{"first", tensors}}}},
           {{"net", tensors}, {"vocab", "vocab.txt"}, {"alphabet", letters}},
           names.beside({{"curve", {{1, 2.5}, {2, 2.4}}}, {"step_times", zeros}}),
       }) {
    CAPTURE(file.begin().key());
    names.check_loads(file.dump());
  }
}

TEST_CASE("tensors load under the prefixes of training wrappers, in any order") {
  const Names names;
  for (const std::string prefix : {"module.", "_orig_mod.module.", "module._orig_mod.", "model.module."}) {
    CAPTURE(prefix);
    detail::NamedMatrices matrices;
    for (const auto& [name, matrix] : detail::name_weights(names.model.config, names.model.weights))
      matrices[prefix + name] = matrix;
    names.check_loads(detail::write_safetensors({}, matrices));
  }
}

TEST_CASE("tensors that are grouped by part load where only one reading is possible") {
  const Names names;
  const Json& all = names.tensors;
  const auto group = [&](const std::string& from, const std::vector<std::string>& parts,
                         const std::string& to) {
    Json object;
    for (const std::string& part : parts) object[to + part] = all.at(from + part);
    return object;
  };
  const Json embeddings = group("", {"wte", "wpe"}, "");
  const Json head = group("", {"lm_head"}, "");
  const auto attention = [&](const char* to) { return group("layer0.attn_w", {"q", "k", "v", "o"}, to); };
  const auto mlp = [&](const char* to) { return group("layer0.mlp_fc", {"1", "2"}, to); };
  const Json siblings{{"embeddings", embeddings},
                      {"attention", attention("attn_w")},
                      {"mlp", mlp("mlp_fc")},
                      {"output", head}};
  const Json layer{{"attn", attention("W")}, {"mlp", mlp("fc")}};
  const auto with = [](Json file, const Json& more) {
    file.update(more);
    return file;
  };
  for (const Json& file : std::vector<Json>{
           siblings,
           {{"weights", siblings}, {"config", {{"n_head", 4}}}, {"optimizer", {{"m", siblings}}}},
           with(siblings,
                {{"attention", attention("")}, {"mlp", mlp("fc")}, {"losses", {1, 2}}, {"adam", siblings}}),
           {{"config", embeddings}, {"block", layer}, {"output", head}},
           {{"embeddings", embeddings}, {"block", layer}, {"lm_head", {{"weight", all.at("lm_head")}}}},
           {{"model", with(with(embeddings, head), {{"layers", Json::array({layer})}})}},
           with(with(embeddings, head), with(attention("attn_w"), mlp("mlp_fc")))}) {
    CAPTURE(file.begin().key(), file.size());
    names.check_loads(file.dump());
  }
  CHECK(load_from_memory(with(embeddings, {{"layers", {layer, layer}}}).dump()).config.layers == 2);
  check_refused(with(siblings, {{"second_mlp", mlp("fc")}}).dump(), {"'layer0.mlp_fc1' is given twice"});
  check_refused(with(siblings, {{"norm", {{"gain", std::vector<double>(16)}}}}).dump(),
                {"'norm/gain' has no place"});
  check_refused(Json{{"metadata", embeddings}}.dump(), {"'layer0.mlp_fc1' is missing"});
  check_refused(Json{{"model", embeddings}, {"other", with(embeddings, layer)}}.dump(),
                {"'layer0.mlp_fc1' is missing"});
}

TEST_CASE("an option that does not suit the file is blamed by name") {
  const std::string file = Json{{"model", Names().tensors}}.dump();
  static_assert(std::is_base_of_v<ModelError, detail::OptionError>);  // which is what programs catch
  const auto check_wrong = [&](auto member, const auto& value, const std::string& name) {
    LoadOptions options;
    if (detail::starts_with(name, "raw")) options.raw_order = RawOrder::head_last;
    options.*member = value;
    test::check_throws<detail::OptionError>([&] { load_from_memory(file, options); },
                                            {"LoadOptions::" + name});
  };
  for (const int heads : {3, 0, -4, 32}) check_wrong(&LoadOptions::heads, heads, "heads is");
  check_wrong(&LoadOptions::start_token, 27, "start_token is 27");
  check_wrong(&LoadOptions::end_token, -2, "end_token is -2");
  for (const std::string& characters : {letters.substr(3), "b" + letters.substr(1), "\xFF" + letters})
    check_wrong(&LoadOptions::vocabulary, characters, "vocabulary");
  check_wrong(&LoadOptions::tensors, "best", "tensors is 'best'");
  check_wrong(&LoadOptions::raw_layers, 0, "raw_layers is 0");
  check_wrong(&LoadOptions::raw_width, -1, "raw_width is -1");
  check_wrong(&LoadOptions::raw_context, 1 << 21, "raw_context is");
}

TEST_CASE("a special token is known under any name, and keeps its place when the characters are given") {
  const Names names;
  Json tokens = names.list;
  tokens.insert(tokens.begin(), GENERATE("<BOS>", "[bos]", "<s>", "<|endoftext|>"));
  LoadOptions options;
  options.vocabulary = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const Model model = load_from_memory(names.beside({{"idx_to_char", tokens}}).dump(), options);
  CHECK(model.config.start_token == 0);
  CHECK(model.tokenizer.decode({0, 1, 26}) == "AZ");
}

TEST_CASE("of several models in a file, the chosen one gets its own settings") {
  const Names names;
  const Json other{{"state_dict", names.tensors}, {"n_head", 2}, {"uchars", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"}};
  LoadOptions options;
  options.tensors = "last/state_dict";
  names.check_loads(Json{{"best", other}, {"last", {{"state_dict", names.tensors}}}}.dump(), options);
  const Model model = load_from_memory(
      Json{{"model", names.tensors}, {"ema", names.tensors}, {"opt", {{"n_head", 2}}}}.dump());
  CHECK(model.assumptions.at(0) == "the tensors at 'model' (LoadOptions::tensors)");
  CHECK(model.config.heads == 2);
}

TEST_CASE("the error for a file of many models names only the first few") {
  Json file;
  for (int run = 0; run < 1000; ++run) file["run" + std::to_string(run)]["wte"] = {{1}};
  check_refused(file.dump(), {"'run0', 'run1', 'run10', ", " and 992 more", "LoadOptions::tensors"});
}

TEST_CASE("JSON loads however it was saved") {
  const Names names;
  const std::string text = names.beside({{"note", "NaN"}}).dump();
  names.check_loads("\uFEFF\r\n" + text + "\r\n\r\n");
  names.check_loads("{\"best\": -Infinity, \"last\": NaN, " + text.substr(1));
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char character : text) {
    little += {character, '\0'};
    big += {'\0', character};
  }
  names.check_loads(little);
  names.check_loads(big);
  check_refused(little.substr(2), {"UTF-16"});
  check_refused(little + "x", {"UTF-16", "truncated"});
  check_refused(little.substr(0, 8) + "\x3D\xD8" + little.substr(8), {"UTF-16", "at byte 9"});
  CHECK(detail::decode_text("\xFE\xFF\xC1\x1C\xC6\xB8") == "서울");
  CHECK(detail::decode_text(std::string("\xFF\xFE\x3D\xD8\x00\xDE", 6)) == "😀");
}

TEST_CASE("each revision of microgpt.py gets its own maths, and the guesses are reported") {
  const auto load_json = [](const Json& file, const LoadOptions& options = {}) {
    return load_from_memory(file.dump(), options);
  };
  const Names names;
  Json first = names.list;
  first.insert(first.begin(), "<BOS>");
  const Model b = load_json({{"model", names.tensors}, {"vocab", first}});
  CHECK(b.config.activation == Activation::relu2);
  CHECK((b.config.embedding_norm && b.config.start_token == 0 && b.config.end_token == 0));
  CHECK(b.tokenizer.encode("a") == std::vector<int>{1});

  first.insert(first.begin() + 1, "<EOS>");
  const Json tied = tensors_of(test::fixture("squared").model);
  for (const Model& a : {load_json({{"model", tied}, {"vocab", first}}), load_json(tied)}) {
    CHECK(a.config.activation == Activation::relu2);
    CHECK((a.config.tied_head && !a.config.embedding_norm && a.config.start_token == 0 &&
           a.config.end_token == 1));
    CHECK(a.tokenizer.encode("a") == std::vector<int>{2});
  }

  const Json current{{"model", names.tensors}, {"uchars", names.list}, {"n_head", 2}};
  CHECK(load_json(current).config.heads == 2);
  CHECK(load_json(names.beside({{"activation", "Squared_ReLU"}, {"eos", -1}})).config.activation ==
        Activation::relu2);
  CHECK(load_json(current).assumptions ==
        std::vector<std::string>{"start token 26, the last (LoadOptions::start_token)",
                                 "the activation relu (LoadOptions::activation)",
                                 "a norm after the embedding (LoadOptions::embedding_norm)"});
  LoadOptions options;
  options.heads = 8;
  options.activation = Activation::relu2;
  options.embedding_norm = false;
  options.vocabulary = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  options.start_token = 1;
  const Model given = load_json(current, options);
  CHECK((given.config.heads == 8 && given.config.activation == Activation::relu2 &&
         !given.config.embedding_norm));
  CHECK(given.tokenizer.encode("AB") == std::vector<int>{0, 2});
  CHECK(given.assumptions.empty());
}

TEST_CASE("raw floats load in the order that is named") {
  const Names names;
  const auto matrices = detail::name_weights(names.model.config, names.model.weights);
  const auto dump = [&](const std::vector<std::string>& keys) {
    std::string bytes;
    for (const std::string& key : keys) {
      const auto& values = matrices.at(key).values;
      bytes.append(reinterpret_cast<const char*>(values.data()), sizeof(float) * values.size());
    }
    return bytes;
  };
  const std::string layer = dump({"layer0.attn_wq", "layer0.attn_wk", "layer0.attn_wv", "layer0.attn_wo",
                                  "layer0.mlp_fc1", "layer0.mlp_fc2"});
  LoadOptions options;
  options.raw_order = RawOrder::head_last;
  names.check_loads(dump({"wte", "wpe"}) + layer + dump({"lm_head"}), options);
  options.raw_order = RawOrder::head_third;
  names.check_loads(dump({"wte", "wpe", "lm_head"}) + layer, options);
  check_refused(dump({"wte", "wpe", "lm_head"}) + layer.substr(4), {"16764 bytes", "LoadOptions::raw_layers"},
                options);
  check_refused(layer, {"LoadOptions::raw_order = RawOrder::head_last"});
}

TEST_CASE("a checkpoint that would run wrongly is refused, with the cause") {
  const Names names;
  const auto check_beside = [&](const Json& more, const std::vector<std::string>& parts) {
    check_refused(names.beside(more).dump(), parts);
  };
  const Json ones = std::vector<double>(16, 1);
  check_beside({{"final_g", ones}}, {"'final_g' has no place"});
  check_beside({{"layer0.gate", {{1, 2}}}}, {"'layer0.gate' has no place"});
  check_beside({{"ln_f", {{"weight", ones}}}}, {"'ln_f/weight' has no place"});
  check_beside({{"layer0.log_gain", 0.5}}, {"'layer0.log_gain' has no place"});
  check_beside({{"head_b", std::vector<double>(27)}}, {"'head_b' has no place"});
  check_refused(Json{{"model", names.beside({{"alpha", {0.5}}})}}.dump(), {"'alpha' has no place"});
  Json headless = names.tensors;
  headless.erase("lm_head");
  check_refused(Json{{"model", headless}, {"lm_head", names.tensors["lm_head"]}}.dump(),
                {"'lm_head' stands apart"});
  check_beside({{"lm_head", "later"}}, {"'lm_head'", "rows"});
  check_beside({{"wpe", {{1, 2}, {3}}}}, {"'wpe'", "different lengths"});
  check_beside({{"n_embd", 32}}, {"width as 32", "16"});
  check_beside({{"n_head", 3}}, {"3 heads", "LoadOptions::heads"});
  check_beside({{"uchars", "abc"}}, {"3 entries", "27 rows"});
  check_beside({{"uchars", letters + "."}}, {"no <BOS>", "LoadOptions::start_token"});
  check_beside({{"activation", "gelu"}}, {"'gelu'"});
  check_beside({{"wte", Json::array({Json::array({"N/A"})})}}, {"'wte' holds string at [0, 0]"});
  check_refused(tensors_of(test::fixture("sharp").model).dump(),
                {"no vocabulary", "LoadOptions::vocabulary"});

  std::string text = names.tensors.dump();
  check_refused(text.substr(0, text.size() / 2), {"truncated"});
  const std::size_t number = text.find("[[") + 2;
  check_refused(text.replace(number, text.find(',', number) - number, "NaN"), {"NaN", "at [0, 0]"});

  const std::string two = Json{{"best", names.tensors}, {"last", names.beside({{"wpe", {{1}}}})}}.dump();
  check_refused(two, {"'best', 'last'", "LoadOptions::tensors"});
  LoadOptions options;
  options.tensors = "best";
  names.check_loads(two, options);
}

TEST_CASE("files of other kinds are known by their content") {
  for (const char* start : {"\x80\x04\x95", "(dp0", "\x93NUMPY", "PK\x03\x04"}) {
    check_refused(start + std::string(20, 'x'), {"python3 'weights/convert.py' 'model' 'model.json'"});
  }
  check_refused("version https://git-lfs.github.com/spec/v1\n", {"git lfs pull"});
  const std::string binary(20, '\1');
  check_refused("\x1F\x8B\x08" + binary, {"compressed", "unpack"});
  check_refused("\x89HDF" + binary, {"Keras"});
  for (const char* text : {"emma\nolivia\n", "<!DOCTYPE html><title>404</title>"})
    check_refused(text, {"this is text"});
  check_refused(detail::write_safetensors({}, {{"base_model.h.0.c_attn.lora_A.weight", Matrix(1, 1)}}),
                {"an adapter", "LoadOptions::lora"});
  check_refused(detail::write_safetensors({}, {{"module.transformer.ln_f.weight", Matrix(1, 1)}}),
                {"give a folder"});
  check_refused(detail::write_safetensors({}, {{"tok_emb", Matrix(1, 1)}}),
                {"'wte' is missing", "has 'tok_emb'"});
  check_refused("{\"name\": 1}", {"no tensor 'wte'"});
  check_refused(std::string(100, '['), {"nested more than 64"});
  check_refused("", {"empty"});
}
