#include <csignal>
#include <filesystem>

#include "cli/commands.hpp"
#include "microgpt_cuda/io/compiled.hpp"
#include "microgpt_cuda/io/save.hpp"

namespace cli {
namespace {

/// Holds back every signal while it lives, so that none ends the program with a file half written.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void convert(const Arguments& arguments) {
  const microgpt::Model model = read_model(arguments);
  const std::string& path = arguments.output;
  // Two arguments are easily swapped, and a checkpoint holds more than a model file does.
  std::error_code unknown;
  const bool replaceable =
      std::filesystem::is_regular_file(path, unknown) &&
      (std::filesystem::is_empty(path, unknown) || microgpt::detail::compiled::is_model_file(path));
  if (std::filesystem::exists(path, unknown) && !replaceable) {
    throw microgpt::Error(microgpt::detail::quote(path) +
                          " exists and is not one of our model files; remove it or name another");
  }
  std::signal(SIGXFSZ, SIG_IGN);  // a write past the limit on file sizes then fails, and is reported
  {
    const HeldSignals held;
    microgpt::save(model, path);
  }
  report_notices(arguments, model);
}

}  // namespace cli
