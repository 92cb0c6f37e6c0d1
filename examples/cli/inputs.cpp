// From the arguments to a model, its options and an engine.
#include <filesystem>
#include <utility>

#include "cli/commands.hpp"
#include "common/drivers.hpp"
#include "common/models.hpp"

namespace cli {
namespace {

/// Installed beside this program, or else in the source tree that it was built from.
std::string find_converter() {
  std::error_code unknown;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  const auto installed = (folder / MICROGPT_INSTALLED_WEIGHTS / "convert.py").lexically_normal();
  return std::filesystem::exists(installed, unknown) ? installed.string()
                                                     : MICROGPT_SOURCE_WEIGHTS "/convert.py";
}

}  // namespace

microgpt::Model read_model(const Arguments& arguments) {
  microgpt::LoadOptions options = arguments.load;
  options.converter = find_converter();
  microgpt::Model model =
      arguments.model ? microgpt::load(*arguments.model, options) : programs::bundled_model(options);
  if (model.tokenizer.is_characters() && model.config.type != microgpt::ElementType::f32) {
    const char* type = arguments.load.format ? name(*arguments.load.format) : name(model.config.type);
    throw microgpt::ArgumentError(
        microgpt::detail::message("microGPT models run in f32, not ", type, "; leave out --dtype"));
  }
  return model;
}

microgpt::Options options_for(const Arguments& arguments, const microgpt::Model& model) {
  microgpt::Options options = options_with(model, arguments.overrides);
  options.first_sample = arguments.first_sample;
  options.streams = arguments.streams;
  options.stop = arguments.stop;
  options.heal = arguments.heal;
  options.draft = arguments.draft;
  options.constraint = read_constraint(arguments, model);
  options.logit_bias = arguments.logit_bias;
  options.logprobs = arguments.logprobs;
  options.prompt_logprobs = arguments.prompt_logprobs && arguments.json;
  microgpt::detail::validate_for(options, model);
  if (!arguments.json) options.logprobs.reset();
  return options;
}

bool runs_on_cpu(const Arguments& arguments) {
  return arguments.driver == "cpu" || (arguments.driver == "auto" && programs::why_no_gpu());
}

microgpt::Engine make_engine(const Arguments& arguments, microgpt::Model model,
                             const microgpt::Capacity& capacity) {
  const int device = arguments.placement.device.value_or(0);
  microgpt::detail::require_setting(device >= 0 || arguments.driver == "cpu", "--device", device,
                                    "0 or more");
  return {std::move(model), programs::driver_named(arguments.driver, arguments.kernel), arguments.placement,
          capacity};
}

}  // namespace cli
