// What libtorch has and tch does not expose. See shim.rs.

#include "shim.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/GradMode.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <climits>
#ifdef __GLIBC__
#include <malloc.h>
#endif

using at::Tensor;

struct AdamwStep {
  double lr, beta1, beta2, epsilon, weight_decay;
};

extern "C" {

void espalier_keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
#endif
}

// The mode belongs to each thread.
void espalier_flush_denormals() {
  at::parallel_for(0, at::get_num_threads(), 1, [](int64_t, int64_t) { at::Context::setFlushDenormal(true); });
}

// c10's generic interfaces need no CUDA header, so these two compile against the CPU parts alone.
const char* espalier_free_cuda_bytes(int index, size_t* out) {
  return guarded([&] { *out = c10::getDeviceAllocator(c10::kCUDA)->getMemoryInfo(index).first; });
}

const char* espalier_upload(const Tensor* tensor, int index, Tensor** out) {
  return guarded([&] {
    const c10::Device device(c10::kCUDA, static_cast<c10::DeviceIndex>(index));
    const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
    const c10::Stream compute = cuda.getStream(device);
    // One stream for the thread, since the allocator reuses memory only within a stream.
    static thread_local const c10::Stream copies = cuda.getStreamFromGlobalPool(device);
    const c10::StreamGuard guard(copies);
    Tensor copy = tensor->pin_memory().to(device, tensor->scalar_type(), /*non_blocking=*/true);
    copies.synchronize();
    copy.record_stream(compute);
    *out = new Tensor(std::move(copy));
  });
}

const char* espalier_clear_gradients(const Tensor* const* parameters, size_t count) {
  return guarded([&] {
    for (size_t i = 0; i < count; ++i) parameters[i]->mutable_grad().reset();
  });
}

const char* espalier_gradient_norm(const Tensor* const* parameters, size_t count, Tensor** out) {
  return guarded([&] {
    std::vector<Tensor> gradients;
    for (size_t i = 0; i < count; ++i) gradients.push_back(parameters[i]->grad());
    *out = new Tensor(at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients))));
  });
}

const char* espalier_adamw_step(const Tensor* const* triples, size_t count, const Tensor* step, const Tensor* divisor,
                                const AdamwStep* settings) {
  return guarded([&] {
    const c10::NoGradGuard no_grad;
    std::vector<Tensor> parameters, gradients, means, squares;
    for (size_t i = 0; i < count; ++i) {
      parameters.push_back(*triples[3 * i]);
      gradients.push_back(triples[3 * i]->grad());
      means.push_back(*triples[3 * i + 1]);
      squares.push_back(*triples[3 * i + 2]);
    }
    at::_fused_adamw_(parameters, gradients, means, squares, {}, std::vector<Tensor>(count, *step), settings->lr,
                      settings->beta1, settings->beta2, settings->weight_decay, settings->epsilon,
                      /*amsgrad=*/false, /*maximize=*/false, divisor ? std::optional(*divisor) : std::nullopt);
  });
}
}
