// What the trainer assumes of at::cuda::CUDAGraph. The stand-in's build checks it against the wheel's header.
#pragma once

#include <cstddef>

constexpr size_t GRAPH_BYTES = 256;
// In this mode the loader and the recorder may go on using CUDA during a capture.
constexpr int CAPTURE_MODE_THREAD_LOCAL = 1;
