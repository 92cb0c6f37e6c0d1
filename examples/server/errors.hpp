// Errors, as OpenAI's protocol has them.
#pragma once

#include <exception>
#include <new>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"

namespace server {

/// It keeps the order of keys, which a template shows the model and a schema makes it follow.
using Json = nlohmann::ordered_json;
using microgpt::detail::message;

/// An error may quote bytes that are not UTF-8.
inline std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

struct HttpError : std::runtime_error {
  HttpError(int its_status, const std::string& cause, const char* its_code = nullptr)
      : std::runtime_error(cause), status(its_status), code(its_code) {}

  Json body() const {
    const char* type = status == 429  ? "rate_limit_error"
                       : status < 500 ? "invalid_request_error"
                                      : "server_error";
    return {{"error",
             {{"message", what()},
              {"type", type},
              {"param", parameter.empty() ? Json() : Json(parameter)},
              {"code", code == nullptr ? Json() : Json(code)}}}};
  }

  int status;
  const char* code;
  std::string parameter;
};

/// Throws a 400 whose message is the parameter's name, and then `parts`.
template <class... Parts>
[[noreturn]] void refuse(const std::string& parameter, const Parts&... parts) {
  HttpError error(400, message(microgpt::detail::quote(parameter), ' ', parts...));
  error.parameter = parameter;
  throw std::move(error);
}

/// Returns what `use()` does. What the library refuses meanwhile is the fault of `parameter`.
template <class Use>
auto blaming(const std::string& parameter, Use use) {
  try {
    return use();
  } catch (const microgpt::Error& error) {
    refuse(parameter, "cannot be used: ", error.what());
  }
}

inline HttpError to_http_error(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const HttpError& error) {
    return error;
  } catch (const microgpt::QueueFull& error) {
    return {429, error.what(), "queue_full"};
  } catch (const microgpt::ArgumentError& error) {
    return {400, error.what()};
  } catch (const microgpt::UnsupportedError& error) {
    return {400, error.cause()};
  } catch (const std::bad_alloc&) {
    return {500, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

}  // namespace server
