// Included ahead of a source, this makes libstdc++ wait as it does when it is built for a glibc before 2.30,
// as conda's is. It then converts each deadline to the system's clock, which a far one overflows.
#pragma once

#include <cstddef>  // for libstdc++'s settings

#undef _GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT
