// libtorch's profiler.

#include <torch/csrc/autograd/profiler_kineto.h>

#include "shim.h"

namespace profiler = torch::autograd::profiler;
using namespace torch::profiler::impl;

extern "C" const char* espalier_start_trace(bool cuda) {
  return guarded([&] {
    const ProfilerConfig config(ProfilerState::KINETO);
    const std::set activities = {ActivityType::CPU, cuda ? ActivityType::CUDA : ActivityType::CPU};
    profiler::prepareProfiler(config, activities);
    profiler::enableProfiler(config, activities);
  });
}

extern "C" const char* espalier_save_trace(const char* path) {
  return guarded([&] { profiler::disableProfiler()->save(path); });
}
