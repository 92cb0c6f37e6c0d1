#pragma once

#include "microgpt_cuda/engine.hpp"
#include "support/catch.hpp"
#include "support/target.hpp"

namespace test {

/// Calls `body(engine)` with each driver that can run `model`.
template <class Body>
void on_every_driver(const microgpt::Model& model, Body body) {
  for (const NamedDriver& driver : drivers_for(model.config)) {
    INFO("on the " << driver.name << " driver");
    microgpt::Engine engine{model, driver.make};
    body(engine);
  }
}

}  // namespace test
