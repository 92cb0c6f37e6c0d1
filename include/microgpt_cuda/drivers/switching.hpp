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
  using Make = std::function<std::unique_ptr<Driver>()>;
  using Wanted = std::function<bool(const Request&)>;

  SwitchingDriver(std::unique_ptr<Driver> usual, Wanted other_wanted, Make make_other)
      : usual_(std::move(usual)), other_wanted_(std::move(other_wanted)), make_other_(std::move(make_other)) {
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
    if (other && !other_) other_ = make_other_();
    Driver& driver = other ? *other_ : *usual_;
    use(driver);
    info = driver.info;  // afterwards, since that driver may switch too
  }

  std::unique_ptr<Driver> usual_;
  Wanted other_wanted_;
  Make make_other_;
  std::unique_ptr<Driver> other_;
};

/// `driver`, which says that it was chosen for `reason`.
inline std::unique_ptr<Driver> because(const std::string& reason, std::unique_ptr<Driver> driver) {
  driver->explain(reason);
  return driver;
}

}  // namespace microgpt::detail
