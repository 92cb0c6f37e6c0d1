// The routes, and the life of the listening socket.
#include "server/server.hpp"

#include <httplib.h>

#include <future>
#include <iostream>
#include <memory>
#include <string>

#include "server/chat_request.hpp"
#include "server/completion_request.hpp"
#include "server/connections.hpp"
#include "server/reply.hpp"

namespace server {
namespace {

using Handled = httplib::Server::HandlerResponse;

/// In a time that does not tell how much of it was right.
bool is_secret(const std::string& given, const std::string& secret) {
  std::size_t difference = given.size() ^ secret.size();
  for (std::size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

void send_json(httplib::Response& response, const Json& body) {
  response.set_content(to_text(body), "application/json");
}

void send_error(httplib::Response& response, const HttpError& error) {
  response.status = error.status;
  if (error.status == 401) response.set_header("WWW-Authenticate", "Bearer");
  if (error.status == 429 || error.status == 503) response.set_header("Retry-After", "1");
  send_json(response, error.body());
}

/// The exception that is being handled. Those that are the server's own fault are logged.
HttpError reported(const std::exception_ptr& failure) {
  HttpError error = to_http_error(failure);
  if (error.status == 500)
    std::cerr << message("a request failed: ", microgpt::detail::printable(error.what()), '\n');
  return error;
}

HttpError too_large() { return {413, message("the body has more than ", limits::body_bytes, " bytes")}; }

/// Whatever type it claims, since `curl -d` calls JSON a form.
std::string read_body(const httplib::Request& request, const httplib::ContentReader& read) {
  if (request.is_multipart_form_data()) throw HttpError(415, "the body must be JSON");
  if (request.get_header_value_u64("Content-Length") > limits::body_bytes) throw too_large();
  std::string body;
  const bool is_whole = read([&](const char* data, std::size_t size) {
    return body.append(data, size).size() <= limits::body_bytes;
  });
  if (body.size() > limits::body_bytes) throw too_large();
  if (!is_whole) throw HttpError(400, "the body was cut short, or took too long to arrive");
  return body;
}

class Server {
 public:
  Server(microgpt::Engine& engine, const Settings& settings) : service_(engine, settings) {
    set_up_sockets();
    set_up_errors();
    http_.Get("/health",
              [](const auto& /*request*/, auto& response) { send_json(response, {{"status", "ok"}}); });
    http_.Get("/metrics", [this](const auto& /*request*/, auto& response) {
      response.set_content(service_.metrics.text(service_.engine.usage(), connections_.count()),
                           "text/plain; version=0.0.4");
    });
    http_.Get("/v1/models", [this](const auto& /*request*/, auto& response) {
      send_json(response, {{"object", "list"}, {"data", Json::array({model_entry()})}});
    });
    http_.Get("/v1/models/(.{1,256})", [this](const auto& request, auto& response) {
      if (request.matches[1] != service_.settings.model_name)
        throw HttpError(404, "there is no such model; /v1/models names the one that there is",
                        "model_not_found");
      send_json(response, model_entry());
    });
    add_generation("/v1/completions", read_completion);
    add_generation("/v1/chat/completions", read_chat);
  }

  void run(const std::function<bool()>& asked_to_stop) {
    service_.engine.usage();  // microGPT makes its backend only now
    const std::string address = bind();
    std::cerr << message("listening on ", address, '\n');
    std::future<bool> listening =
        std::async(std::launch::async, [this] { return http_.listen_after_bind(); });
    while (!asked_to_stop()) {
      if (listening.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready)
        throw microgpt::Error("cannot accept connections on " + address + " any longer");
    }
    stopping_ = true;
    std::cerr << message("stopping; requests to finish first: ", replies_.count(), '\n');
    replies_.await_none();  // httplib would cut a stream off
    http_.wait_until_ready();
    http_.stop();
  }

 private:
  void set_up_sockets() {
    http_.new_task_queue = [this] {
      return new Connections(connections_, service_.settings.max_connections);
    };
    // httplib's own choice, SO_REUSEPORT, would let a second server take the same port unnoticed.
    http_.set_socket_options(
        [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    http_.set_tcp_nodelay(true);
    http_.set_write_timeout(service_.settings.timeout_seconds);
    http_.set_read_timeout(service_.settings.timeout_seconds);
    http_.set_keep_alive_max_count(1 << 20);
  }

  void set_up_errors() {
    http_.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      const std::optional<HttpError> refusal = why_not(request);
      if (refusal) send_error(response, *refusal);
      return refusal ? Handled::Handled : Handled::Unhandled;
    });
    http_.set_exception_handler(
        [](const auto& /*request*/, auto& response, const std::exception_ptr& failure) {
          send_error(response, reported(failure));
        });
    http_.set_error_handler([](const httplib::Request& request, httplib::Response& response) {
      if (!response.body.empty()) return Handled::Unhandled;
      const std::string route = microgpt::detail::quote(request.method + " " + request.path);
      send_error(response,
                 {response.status, response.status == 404 ? "there is no route " + route
                                                          : httplib::status_message(response.status)});
      return Handled::Handled;
    });
    http_.set_post_routing_handler([this](const auto& /*request*/, auto& response) {
      service_.metrics.count_response(response.status);
    });
  }

  std::optional<HttpError> why_not(const httplib::Request& request) const {
    const Settings& settings = service_.settings;
    if (stopping_) return HttpError(503, "the server is stopping");
    if (Connections::is_surplus)
      return HttpError(
          429,
          message("the server has its limit of ", settings.max_connections, " connections; try again later"),
          "too_many_connections");
    if (settings.api_key && request.path != "/health" &&
        !is_secret(request.get_header_value("Authorization"), "Bearer " + *settings.api_key))
      return HttpError(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
                       "invalid_api_key");
    return std::nullopt;
  }

  void add_generation(const char* path, Request (*read_request)(const Json&, Service&)) {
    http_.Post(path, [this, read_request](const httplib::Request& request, httplib::Response& response,
                                          const httplib::ContentReader& read) {
      const Tally::Mark mark = replies_.add();
      if (stopping_) throw HttpError(503, "the server is stopping");  // it may not have seen the mark
      const Clock::time_point arrival = Clock::now();
      Request checked = read_request(parse_object(read_body(request, read), "the body"), service_);
      const auto reply =
          std::make_shared<Reply>(service_, std::move(checked), arrival, request.is_connection_closed);
      if (reply->streams()) return stream(reply, mark, response);
      std::optional<std::string> body = reply->whole();
      if (!body) throw HttpError(499, "the client has left");
      response.set_content(std::move(*body), "application/json");
    });
  }

  static void stream(const std::shared_ptr<Reply>& reply, const Tally::Mark& mark,
                     httplib::Response& response) {
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");  // nginx then passes each chunk on at once
    response.set_chunked_content_provider("text/event-stream", [reply, mark](std::size_t /*offset*/,
                                                                             httplib::DataSink& sink) {
      const auto send = [&](const std::string& events) { return sink.write(events.data(), events.size()); };
      try {
        reply->stream(send);
      } catch (...) {
        send(Reply::event(reported(std::current_exception()).body()));
      }
      sink.done();
      return true;
    });
  }

  Json model_entry() const {
    return {{"id", service_.settings.model_name},
            {"object", "model"},
            {"created", service_.started},
            {"owned_by", "microgpt"},
            {"max_model_len", service_.model().config.context}};
  }

  /// Returns the URL.
  std::string bind() {
    const std::string& host = service_.settings.host;
    const int wanted = service_.settings.port;
    errno = 0;
    const int port = wanted == 0                        ? http_.bind_to_any_port(host)
                     : http_.bind_to_port(host, wanted) ? wanted
                                                        : -1;
    if (port < 0) {
      const char* reason = errno == EADDRINUSE ? "the port is in use; give another with --port"
                           : errno == EACCES   ? "the port needs privileges; give another with --port"
                                               : "--host must be an address of this machine";
      throw microgpt::Error(
          message("cannot listen on ", microgpt::detail::quote(host), ", port ", wanted, ": ", reason));
    }
    return message("http://", host.find(':') == std::string::npos ? host : "[" + host + "]", ':', port);
  }

  Service service_;
  Tally connections_;
  Tally replies_;
  std::atomic<bool> stopping_ = false;
  Http http_;
};

}  // namespace

void serve(microgpt::Engine& engine, const Settings& settings, const std::function<bool()>& asked_to_stop) {
  Server(engine, settings).run(asked_to_stop);
}

}  // namespace server
