// A stand-in for libtorch_cuda.so, for tests. It takes over the CUDA dispatch key, computes with the CPU's kernels, and
// refuses what CUDA refuses. docs/gpu.md says what it shows and what it cannot.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <functional>
#include <memory>

#include "settings.h"

namespace standin {

using at::Tensor;

// counts.cpp

struct Counts {
  std::atomic<long> launches, main_waits, other_waits, replays, bytes_to_gpu, bytes_to_host, sums, sums_in_backward;
  std::atomic<long> bytes_held[GPUS], peak_bytes[GPUS];
};
extern Counts counts;

void count_launches(const std::string& name, int launches = 1);
// The host waits for this stream, or with none for the whole device.
void wait_for(std::optional<c10::Stream> stream, const std::string& cause);
bool is_in_backward();

// device.cpp

c10::Device current_gpu();
c10::Stream current_stream(c10::Device gpu);
c10::Stream stream_of_handle(void* handle, c10::Device gpu);

// memory.cpp

// An allocation on a GPU. Its memory lasts while a graph has it, so that a use after free is an error and no crash.
struct Block {
  c10::Storage memory;
  c10::Device gpu;
  bool is_of_a_capture, is_freed = false;
};

std::shared_ptr<Block> block_of(const Tensor& tensor);
// The same memory as a CPU tensor with no part in autograd.
Tensor on_host(const Tensor& tensor);
// Takes over the memory of a CPU kernel's result.
Tensor on_gpu(const Tensor& result, c10::Device gpu);
bool is_gpu_memory(const void* address, size_t bytes, c10::Device gpu);
bool is_pinned(const Tensor& tensor);
c10::Allocator* pinned_allocator();
// Fills it with NaNs, or -1s, so that reading what no kernel wrote shows in the result.
void spoil(const Block& block);

// graphs.cpp

bool is_capturing(c10::Stream stream);
// Whether the thread has begun a capture that is still going on.
bool thread_captures();
bool any_stream_captures(c10::Device gpu);
// Throws, and as in CUDA every later call of the capture fails too.
[[noreturn]] void invalidate_capture(const std::string& cause);
void check_generator_is_free(c10::Stream stream);
// Called before a kernel runs on this stream, with the GPU tensors that it uses. Says whether it is being captured.
bool before_kernel(c10::Stream stream, at::TensorList read, at::TensorList written);
void add_to_graph(std::function<void()> kernel, at::TensorList results = {});

}  // namespace standin
