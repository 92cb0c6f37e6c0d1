// The component microgpt_cuda::grammars of 0.2.0, on the CPU driver.
#include <cstdio>
#include <exception>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/grammars.hpp"
#include "microgpt_cuda/io/load.hpp"

int main() try {
  microgpt::Engine engine{microgpt::load("chat"), microgpt::cpu_driver};
  const microgpt::Grammars grammars{engine.model()};
  microgpt::Options options;
  options.max_tokens = 30;
  options.sampling = {1.0F, 0, 1, 3};
  options.logit_bias = {{31, 10.0F}, {32, 20.0F}};  // { and }, since the model lacks letters for some JSON
  for (const auto& constraint :
       {grammars.json_schema(R"({"properties": {"name": {"enum": ["ann", "tom"]}}, "required": ["name"]})"),
        grammars.json(), grammars.regex("[12]{3} (cat|hen)s"),
        grammars.grammar(R"(root ::= "a" root "c" | ".")")}) {
    options.constraint = constraint;
    const microgpt::Sample sample = engine.generate("the cat", options).at(0);
    std::printf("%s: %s\n", name(sample.finish), sample.reply().c_str());
  }
  try {
    grammars.regex("(");
  } catch (const microgpt::ArgumentError&) {
    std::printf("an open bracket is refused\n");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
