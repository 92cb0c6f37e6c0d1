// A program whose kernels are built for sm_75 alone. Any later GPU must refuse them, with the remedy.
#include <iostream>
#include <string>

#include "common/models.hpp"
#include "microgpt_cuda/drivers/warp.cuh"

int main() try {
  constexpr int skipped = 77;
  if (microgpt::why_no_gpu() || microgpt::detail::current_architecture() == 75) return skipped;
  microgpt::warp_driver<>(programs::bundled_model(), {});
  std::cout << "nothing was thrown\n";
  return 1;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  const std::string remedy = "-arch=sm_" + std::to_string(microgpt::detail::current_architecture());
  return std::string(error.what()).find(remedy) == std::string::npos ? 1 : 0;
}
