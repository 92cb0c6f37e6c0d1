#include "microgpt_cuda/drivers/best.cuh"

microgpt::DriverFactory chosen_driver() { return microgpt::best_driver; }
