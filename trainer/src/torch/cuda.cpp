// All that is particular to CUDA. c10's generic interfaces need no CUDA header, so it compiles against the CPU parts.

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "shim.h"

using at::Tensor;

static c10::Device gpu(int index) { return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)}; }

// Of at::cuda::CUDAGraph. See graph.rs.
struct GraphMembers {
  c10::MempoolId_t (*new_pool)();
  void (*construct)(void*, bool keep_graph);
  void (*capture_begin)(void*, c10::MempoolId_t, int mode);
  void (*capture_end)(void*);
  void (*replay)(void*);
  void (*destruct)(void*);
};

struct CapturedGraph {
  const GraphMembers& members;
  const c10::MempoolId_t pool;
  // Set while it captures, which the default stream cannot.
  c10::OptionalStreamGuard capturing;
  // The class takes under 200 bytes.
  alignas(std::max_align_t) char graph[1024];

  CapturedGraph(const GraphMembers& members, const CapturedGraph* beside)
      : members(members), pool(beside ? beside->pool : members.new_pool()) {
    members.construct(graph, false);
  }

  ~CapturedGraph() {
    if (capturing.current_stream()) guarded([&] { members.capture_end(graph); });
    members.destruct(graph);
  }
};

extern "C" {

const char* espalier_use_cuda(int index, bool tf32) {
  return guarded([&] {
    c10::impl::VirtualGuardImpl(c10::kCUDA).setDevice(gpu(index));
    at::globalContext().setAllowTF32CuBLAS(tf32);
    // cuDNN's attention compiles a plan for each new shape, and batches of sentences differ in shape.
    at::globalContext().setSDPUseCuDNN(false);
  });
}

const char* espalier_free_cuda_bytes(int index, size_t* out) {
  return guarded([&] { *out = c10::getDeviceAllocator(c10::kCUDA)->getMemoryInfo(index).first; });
}

const char* espalier_peak_cuda_bytes(int index, size_t* out) {
  return guarded([&] { *out = c10::getDeviceAllocator(c10::kCUDA)->getDeviceStats(index).reserved_bytes[0].peak; });
}

const char* espalier_upload(const Tensor* tensor, int index, Tensor** out) {
  return guarded([&] {
    const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
    // A thread starts on the first GPU, and would hold memory there.
    cuda.setDevice(gpu(index));
    const c10::Stream compute = cuda.getStream(gpu(index));
    // One stream for the thread, since the allocator reuses memory only within a stream.
    static thread_local const c10::Stream copies = cuda.getStreamFromGlobalPool(gpu(index));
    const c10::StreamGuard guard(copies);
    Tensor copy = tensor->pin_memory().to(gpu(index), tensor->scalar_type(), /*non_blocking=*/true);
    copies.synchronize();
    copy.record_stream(compute);
    *out = new Tensor(std::move(copy));
  });
}

const char* espalier_begin_capture(const GraphMembers* members, int index, const CapturedGraph* beside, CapturedGraph** out) {
  return guarded([&] {
    // In this mode the loader and the recorder may go on using CUDA.
    constexpr int THREAD_LOCAL = 1;
    const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
    static const c10::Stream stream = cuda.getStreamFromGlobalPool(gpu(index));
    cuda.synchronizeDevice(index);
    // A graph's pool cannot draw on what the allocator has cached.
    c10::getDeviceAllocator(c10::kCUDA)->emptyCache();
    CapturedGraph& captured = *(*out = new CapturedGraph(*members, beside));
    captured.capturing.reset_stream(stream);
    members->capture_begin(captured.graph, captured.pool, THREAD_LOCAL);
  });
}

const char* espalier_end_capture(CapturedGraph* captured) {
  const char* failure = guarded([&] { captured->members.capture_end(captured->graph); });
  captured->capturing.reset();
  return failure;
}

const char* espalier_replay(CapturedGraph* captured) {
  return guarded([&] { captured->members.replay(captured->graph); });
}

void espalier_free_graph(CapturedGraph* captured) { delete captured; }
}
