// A thread for each connection. In a pool of fixed size, long streams would keep other clients waiting.
#pragma once

#include <httplib.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

namespace server {

/// Counts the things of some kind that are alive.
class Tally {
 public:
  /// It counts until its last copy is gone, and may outlive the tally.
  using Mark = std::shared_ptr<const int>;

  Mark add() const { return anchor_; }
  int count() const { return static_cast<int>(anchor_.use_count()) - 1; }

  void await_none() const {
    while (count() > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::atomic_thread_fence(std::memory_order_acquire);
  }

 private:
  Mark anchor_ = std::make_shared<const int>();
};

class Connections : public httplib::TaskQueue {
 public:
  /// Whether this thread's connection is over the limit, and has a thread only to be told so.
  static inline thread_local bool is_surplus = false;

  Connections(const Tally& open, int limit) : open_(open), limit_(limit) {}

  /// httplib closes the connection if this returns false.
  bool enqueue(std::function<void()> talk) override try {
    constexpr int most_surplus = 256;
    const int others = open_.count();
    if (others - limit_ >= most_surplus) return false;
    std::thread([talk = std::move(talk), mark = open_.add(), surplus = others >= limit_] {
      is_surplus = surplus;
      talk();
    }).detach();
    return true;
  } catch (const std::system_error&) {
    return false;  // the system allows no more threads
  }

  void shutdown() override { open_.await_none(); }

 private:
  const Tally& open_;
  int limit_;
};

/// httplib's read timeout starts again with each byte, so a client that trickles could keep the server from
/// ever stopping. Here it is for all of a request.
class Http : public httplib::Server {
  bool process_and_close_socket(socket_t socket) override {
    namespace http = httplib::detail;
    const auto answer_one = [&](bool is_last, bool& has_closed) {
      http::SocketStream stream(socket, read_timeout_sec_, 0, write_timeout_sec_, 0, 1000 * read_timeout_sec_,
                                std::chrono::steady_clock::now());
      return process_request(stream, "", 0, "", 0, is_last, has_closed, nullptr);
    };
    const bool ended_well = http::process_server_socket_core(svr_sock_, socket, keep_alive_max_count_,
                                                             keep_alive_timeout_sec_, answer_one);
    http::shutdown_socket(socket);
    http::close_socket(socket);
    return ended_well;
  }
};

}  // namespace server
