// The module microgpt_cuda._core, which _core.pyi declares.
#include <nanobind/nanobind.h>

#include "conversations.hpp"
#include "dlpack.hpp"

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);  // Python may end with a user's engine still alive
  nanobind::register_exception_translator(python::translate);
  module.attr("version") = MICROGPT_VERSION;
  module.def("why_no_gpu", programs::why_no_gpu);
  python::bind_engine(module);
  python::bind_session(module);
  python::bind_template(module);
  python::bind_chat(module);
  python::bind_operators(module);
}
