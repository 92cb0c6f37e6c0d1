// What /metrics says, in Prometheus's text format.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <sstream>
#include <string>

#include "microgpt_cuda/runtime/options.hpp"

namespace server {

/// The tokens of one request.
struct TokenCounts {
  std::int64_t prompt = 0;
  std::int64_t cached = 0;  ///< of those
  std::int64_t completion = 0;
};

/// Any number of threads may use it.
class Metrics {
 public:
  void count_response(int status) {
    const std::lock_guard lock(mutex_);
    ++responses_[status];
  }

  void time_first_token(double seconds) {
    const std::lock_guard lock(mutex_);
    first_token_.add(seconds);
  }

  void count_request(const TokenCounts& tokens, double seconds, bool finished) {
    const std::lock_guard lock(mutex_);
    tokens_ = {tokens_.prompt + tokens.prompt, tokens_.cached + tokens.cached,
               tokens_.completion + tokens.completion};
    if (finished) {
      whole_request_.add(seconds);
    } else {
      ++unfinished_;
    }
  }

  std::string text(const microgpt::Usage& usage, int connections) {
    std::ostringstream out;
    out.precision(12);
    const auto describe = [&](const char* name, const char* type, const char* help) {
      out << "# HELP microgpt_" << name << ' ' << help << "\n# TYPE microgpt_" << name << ' ' << type << '\n';
    };
    const auto write = [&](const char* name, const char* type, std::int64_t value, const char* help) {
      describe(name, type, help);
      out << "microgpt_" << name << ' ' << value << '\n';
    };
    write("samples_running", "gauge", usage.running, "Choices that are being drawn.");
    write("samples_waiting", "gauge", usage.waiting, "Choices in the queue.");
    write("cache_held_tokens", "gauge", usage.cache_held, "Positions of the KV cache that choices hold.");
    write("cache_kept_tokens", "gauge", usage.cache_kept,
          "Positions of the KV cache kept for later prompts.");
    write("cache_limit_tokens", "gauge", usage.cache_tokens,
          "The most positions that the KV cache can have.");
    write("connections", "gauge", connections, "Open connections.");

    const std::lock_guard lock(mutex_);
    write("prompt_tokens_total", "counter", tokens_.prompt, "Tokens in prompts.");
    write("cached_tokens_total", "counter", tokens_.cached, "Tokens in prompts that were in the KV cache.");
    write("completion_tokens_total", "counter", tokens_.completion, "Tokens drawn and read.");
    write("unfinished_requests_total", "counter", unfinished_,
          "Requests that failed midway or whose client left.");
    describe("responses_total", "counter", "Responses, by their HTTP status.");
    for (const auto& [status, count] : responses_)
      out << "microgpt_responses_total{status=\"" << status << "\"} " << count << '\n';
    describe("first_token_seconds", "histogram", "Time from a request to its first token.");
    first_token_.write(out, "microgpt_first_token_seconds");
    describe("request_seconds", "histogram", "Time from a request to its last token.");
    whole_request_.write(out, "microgpt_request_seconds");
    return out.str();
  }

 private:
  class Histogram {
   public:
    void add(double seconds) {
      ++counts_[std::lower_bound(bounds.begin(), bounds.end(), seconds) - bounds.begin()];
      sum_ += seconds;
    }

    void write(std::ostream& out, const char* name) const {
      std::int64_t count = 0;
      for (std::size_t i = 0; i < bounds.size(); ++i)
        out << name << "_bucket{le=\"" << bounds[i] << "\"} " << (count += counts_[i]) << '\n';
      out << name << "_bucket{le=\"+Inf\"} " << (count += counts_.back()) << '\n';
      out << name << "_sum " << sum_ << '\n' << name << "_count " << count << '\n';
    }

   private:
    static constexpr std::array bounds{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                       0.25,   0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0};

    std::array<std::int64_t, bounds.size() + 1> counts_{};
    double sum_ = 0;
  };

  std::mutex mutex_;
  std::map<int, std::int64_t> responses_;
  TokenCounts tokens_;
  std::int64_t unfinished_ = 0;
  Histogram first_token_;
  Histogram whole_request_;
};

}  // namespace server
