#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt::detail {

/// Gives each request to its usual driver or to another, which is made when it is first wanted.
class SwitchingDriver final : public Driver {
 public:
  using Wanted = std::function<bool(const Request&)>;

  /// `placement` names its GPU, since another may be current by the time that `make_other` is called.
  SwitchingDriver(std::unique_ptr<Driver> usual, Wanted other_wanted, DriverFactory make_other,
                  const Model& model, const Placement& placement)
      : usual_(std::move(usual)),
        other_wanted_(std::move(other_wanted)),
        make_other_(std::move(make_other)),
        model_(model),
        placement_(placement) {
    info = usual_->info;
  }

  void generate(const Request& request, const Sink& sink) override {
    with_driver(request, [&](Driver& driver) { driver.generate(request, sink); });
  }
  void generate_into(const Request& request, int* tokens) override {
    with_driver(request, [&](Driver& driver) { driver.generate_into(request, tokens); });
  }
  Matrix logits(const Request& request) override {
    Matrix result;
    with_driver(request, [&](Driver& driver) { result = driver.logits(request); });
    return result;
  }
  void logits_into(const Request& request, MatrixView<float> out) override {
    with_driver(request, [&](Driver& driver) { driver.logits_into(request, out); });
  }
  void stream_logits(const Request& request, const LogitsSink& sink) override {
    with_driver(request, [&](Driver& driver) { driver.stream_logits(request, sink); });
  }
  std::vector<double> log_probabilities(const Request& request, const std::vector<int>& targets) override {
    std::vector<double> result;
    with_driver(request, [&](Driver& driver) { result = driver.log_probabilities(request, targets); });
    return result;
  }
  std::unique_ptr<Sequence> open(int context) override { return usual_->open(context); }
  void explain(const std::string& reason) override {
    usual_->explain(reason);
    info = usual_->info;
  }

 private:
  template <class Use>
  void with_driver(const Request& request, Use use) {
    const bool other = other_wanted_(request);
    if (other && !other_) other_ = make_other_(model_, placement_);
    Driver& driver = other ? *other_ : *usual_;
    info = driver.info;
    use(driver);
    info = driver.info;  // again, since that driver may switch too
  }

  std::unique_ptr<Driver> usual_;
  Wanted other_wanted_;
  DriverFactory make_other_;
  const Model& model_;
  Placement placement_;
  std::unique_ptr<Driver> other_;
};

inline constexpr const char* fastest_for_few = "the fastest for a few samples of this model";
inline constexpr const char* fastest_for_many = "the fastest for many samples of this model";

/// `driver`, which says that it was chosen for `reason`.
inline std::unique_ptr<Driver> because(const std::string& reason, std::unique_ptr<Driver> driver) {
  driver->explain(reason);
  return driver;
}

}  // namespace microgpt::detail
