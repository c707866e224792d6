// All that is particular to CUDA. c10's generic interfaces need no CUDA header, so it compiles against the CPU parts.

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include "graph.h"
#include "shim.h"

using at::Tensor;

static c10::Device gpu(int index) { return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)}; }

static c10::impl::VirtualGuardImpl cuda() { return c10::impl::VirtualGuardImpl(c10::kCUDA); }

enum Purpose { UPLOADS, SUMS, CAPTURES };

// One for each purpose, since the allocator reuses memory only within a stream. A process has one GPU.
template <Purpose purpose>
static c10::Stream side_stream(int index) {
  // A sum should take its few cores as soon as it can, ahead of the backward pass's next kernel.
  static const c10::Stream stream = cuda().getStreamFromGlobalPool(gpu(index), /*isHighPriority=*/purpose == SUMS);
  return stream;
}

static void make_wait(c10::Stream waiting, c10::Stream awaited) {
  c10::Event event(c10::kCUDA);
  event.record(awaited);
  event.block(waiting);
}

using GradientListener = void (*)(const void* context, size_t parameter);

struct GradientHook : torch::autograd::PostAccumulateGradHook {
  const std::function<void()> tell;

  explicit GradientHook(std::function<void()> tell) : tell(std::move(tell)) {}
  void operator()(const Tensor&) override { tell(); }
};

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
  alignas(std::max_align_t) char graph[GRAPH_BYTES];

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
    cuda().setDevice(gpu(index));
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

const char* espalier_pinned(const Tensor* tensor, int index, Tensor** out) {
  return guarded([&] {
    // A thread starts on the first GPU, and would hold memory there.
    cuda().setDevice(gpu(index));
    *out = new Tensor(tensor->pin_memory());
  });
}

const char* espalier_upload(const Tensor* tensor, int index, Tensor** out) {
  return guarded([&] {
    cuda().setDevice(gpu(index));
    Tensor copy = tensor->to(gpu(index), tensor->scalar_type(), /*non_blocking=*/true);
    const c10::Stream compute = cuda().getDefaultStream(gpu(index));
    if (cuda().getStream(gpu(index)) != compute) copy.record_stream(compute);
    *out = new Tensor(std::move(copy));
  });
}

const char* espalier_enter_upload_stream(int index) {
  return guarded([&] {
    cuda().setDevice(gpu(index));
    cuda().exchangeStream(side_stream<UPLOADS>(index));
  });
}

const char* espalier_leave_upload_stream(int index) {
  return guarded([&] { cuda().exchangeStream(cuda().getDefaultStream(gpu(index))).synchronize(); });
}

const char* espalier_fork_sum_stream(int index, void** handle) {
  return guarded([&] {
    make_wait(side_stream<SUMS>(index), cuda().getDefaultStream(gpu(index)));
    *handle = side_stream<SUMS>(index).native_handle();
  });
}

const char* espalier_join_sum_stream(int index) {
  return guarded([&] { make_wait(cuda().getDefaultStream(gpu(index)), side_stream<SUMS>(index)); });
}

// With no listener, it takes the hooks away.
const char* espalier_watch_gradients(const Tensor* const* parameters, size_t count, GradientListener listener, const void* context) {
  return guarded([&] {
    for (size_t i = 0; i < count; ++i) {
      auto hook = listener ? std::make_unique<GradientHook>([=] { listener(context, i); }) : nullptr;
      torch::autograd::impl::set_post_acc_grad_hooks(*parameters[i], std::move(hook));
    }
  });
}

const char* espalier_begin_capture(const GraphMembers* members, int index, const CapturedGraph* beside, CapturedGraph** out) {
  const char* failure = guarded([&] {
    const c10::Stream stream = side_stream<CAPTURES>(index);
    cuda().synchronizeDevice(index);
    // A graph's pool cannot draw on what the allocator has cached.
    c10::getDeviceAllocator(c10::kCUDA)->emptyCache();
    CapturedGraph& captured = *(*out = new CapturedGraph(*members, beside));
    captured.capturing.reset_stream(stream);
    members->capture_begin(captured.graph, captured.pool, CAPTURE_MODE_THREAD_LOCAL);
  });
  if (failure && *out) (*out)->capturing.reset();
  return failure;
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
