// The Engine's commonest calls in microgpt_cuda::engine, so that a program's own files need not compile them.
#include "microgpt_cuda/engine.hpp"

namespace microgpt {

template struct Engine::Prebuilt<>;

}  // namespace microgpt
