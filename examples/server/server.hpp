// OpenAI's protocol over HTTP, for one engine. docs/server.md describes it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/model/chat_template.hpp"

namespace server {

struct Settings {
  std::string host = "127.0.0.1";
  int port = 8080;  ///< 0 is any that is free
  std::optional<std::string> api_key = {};
  std::string model_name = {};
  int max_connections = 512;
  int timeout_seconds = 30;          ///< for a client to send a whole request, or to read any more of a reply
  microgpt::Capacity capacity = {};  ///< the engine's
  bool reuse_prefix = true;
  std::optional<int> draft = {};
  microgpt::TemplateOptions chat_template = {};
};

/// Serves until `asked_to_stop()`, and returns once the requests that were running then have finished.
/// Standard error gets its address, and any failure of its own.
void serve(microgpt::Engine& engine, const Settings& settings, const std::function<bool()>& asked_to_stop);

}  // namespace server
