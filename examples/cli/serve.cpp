#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/signals.hpp"
#include "microgpt_cuda/io/chat_template.hpp"

namespace cli {

#ifdef MICROGPT_HTTPLIB

namespace {

/// A hub's name as it was given. Of a path, clients get to see only the last part.
std::string name_for_clients(const Arguments& arguments) {
  const std::filesystem::path given = arguments.model.value_or("names");
  std::error_code unknown;
  if (!std::filesystem::exists(given, unknown)) return given.string();
  return (std::filesystem::absolute(given) / "").lexically_normal().parent_path().filename().string();
}

microgpt::Capacity capacity_for(const Arguments& arguments) {
  microgpt::Capacity capacity = arguments.server.capacity;
  microgpt::detail::require_setting(capacity.waiting >= 0, "--max-queue", capacity.waiting, "0 or more");
  microgpt::detail::require_setting(arguments.streams >= 0 && arguments.streams <= capacity.running,
                                    "--streams", arguments.streams, "from 0 (automatic) to 256");
  if (arguments.streams > 0) capacity.running = arguments.streams;
  return capacity;
}

server::Settings settings_for(const Arguments& arguments) {
  using microgpt::detail::require_setting;
  server::Settings settings = arguments.server;
  require_setting(settings.port >= 0 && settings.port <= 65535, "--port", settings.port, "from 0 to 65535");
  require_setting(settings.max_connections >= 1, "--max-connections", settings.max_connections, "1 or more");
  require_setting(settings.timeout_seconds >= 1 && settings.timeout_seconds <= 86400, "--timeout",
                  settings.timeout_seconds, "from 1 to 86400");
  microgpt::Options drafting;
  drafting.draft = arguments.draft;
  validate(drafting);
  if (settings.host.empty())
    throw microgpt::ArgumentError("--host is empty; give an address, such as 0.0.0.0 for all");
  if (const char* key = std::getenv("MICROGPT_API_KEY"); key != nullptr && !settings.api_key)
    settings.api_key = key;
  if (settings.api_key == "")
    throw microgpt::ArgumentError(
        "the API key is empty; give one, or leave out --api-key and MICROGPT_API_KEY");
  if (settings.model_name.empty()) settings.model_name = name_for_clients(arguments);
  settings.capacity = capacity_for(arguments);
  settings.draft = arguments.draft;
  settings.chat_template = template_options(arguments);
  return settings;
}

}  // namespace

void serve(const Arguments& arguments) {
  const server::Settings settings = settings_for(arguments);
  microgpt::Model model = read_model(arguments);
  if (settings.chat_template.source || !settings.chat_template.arguments.empty())
    microgpt::read_chat_template(model, settings.chat_template);  // so that a refusal comes at once
  microgpt::Engine engine = make_engine(arguments, std::move(model), settings.capacity);
  report_notices(arguments, engine.model());
  std::cerr << describe(engine.info()) << '\n';
  const Interruptible serving(/*by_sigterm=*/true);
  server::serve(engine, settings, [&] { return serving.asked_to_stop(); });
}

#else

void serve(const Arguments& /*arguments*/) {
  throw microgpt::Error(
      "this program was built without cpp-httplib; build it with -DMICROGPT_USE_HTTPLIB=ON");
}

#endif

}  // namespace cli
