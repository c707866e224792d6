// CUDA graphs. A capture runs its kernels, to learn their results' shapes, and then takes back all that they did.
//
// The class is declared by the wheel's own header. So its symbols and size are the real ones, and the trainer, which
// can include no such header, is held to them.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/Allocator.h>

#include <map>
#include <mutex>
#include <set>

#include "../src/torch/graph.h"
#include "standin.h"

// What that header takes from CUDA's, in whose place the Makefile puts empty files.
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal };
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;
namespace at {
struct CUDAGeneratorState : c10::intrusive_ptr_target {};
namespace cuda {
using CUDAStream = c10::Stream;
}
}  // namespace at

#include <ATen/cuda/CUDAGraph.h>

static_assert(sizeof(at::cuda::CUDAGraph) <= GRAPH_BYTES && alignof(at::cuda::CUDAGraph) <= alignof(std::max_align_t));
static_assert(CAPTURE_MODE_THREAD_LOCAL == cudaStreamCaptureModeThreadLocal);

// The graph that a CUDAGraph points to.
struct CUgraph_st {
  std::vector<std::function<void()>> kernels;
  // A graph holds addresses and not tensors, so whoever made these must keep them.
  std::set<std::shared_ptr<standin::Block>> borrowed;
};

namespace standin {
namespace {

struct Capture {
  CUgraph_st& graph;
  const c10::Stream stream;
  const Tensor generator_state;
  // The host's view of each tensor that a kernel wrote, with its values from before.
  std::vector<std::pair<Tensor, Tensor>> overwritten = {};
  std::vector<std::shared_ptr<Block>> results = {};
  std::string fault = "";
};

std::recursive_mutex capture_lock;
std::optional<Capture> capture;
thread_local bool has_begun_capture = false;
// libtorch 2.11 leaves its generator in this state when a capture fails, until another capture succeeds.
std::atomic<bool> generator_captures = false;

at::Generator generator() { return at::detail::getDefaultCPUGenerator(); }

}  // namespace

bool thread_captures() { return has_begun_capture; }

bool is_capturing(c10::Stream stream) {
  const std::lock_guard lock(capture_lock);
  return capture && capture->stream == stream;
}

bool any_stream_captures(c10::Device gpu) {
  const std::lock_guard lock(capture_lock);
  return capture && capture->stream.device() == gpu;
}

void invalidate_capture(const std::string& cause) {
  const std::lock_guard lock(capture_lock);
  if (capture && capture->fault.empty()) capture->fault = cause;
  TORCH_CHECK(false, "CUDA error: operation not permitted when stream is capturing: ", cause);
}

void check_generator_is_free(c10::Stream stream) {
  TORCH_CHECK(is_capturing(stream) || !generator_captures, "stand-in: the generator is still set for a capture");
}

bool before_kernel(c10::Stream stream, at::TensorList read, at::TensorList written) {
  const std::lock_guard lock(capture_lock);
  if (!is_capturing(stream)) {
    if (thread_captures()) invalidate_capture("a kernel goes to another stream, and would not be replayed");
    return false;
  }
  constexpr size_t KERNELS_BEFORE_THE_FAILURE = 20;
  if (capture->graph.kernels.size() == KERNELS_BEFORE_THE_FAILURE && is_set_to_fail("capture")) invalidate_capture("it is set to fail");
  if (!capture->fault.empty()) invalidate_capture(capture->fault);
  for (const at::TensorList tensors : {read, written}) {
    for (const Tensor& tensor : tensors) {
      if (!block_of(tensor)->is_of_a_capture) capture->graph.borrowed.insert(block_of(tensor));
    }
  }
  for (const Tensor& tensor : written) capture->overwritten.emplace_back(on_host(tensor), on_host(tensor).clone());
  return true;
}

void add_to_graph(std::function<void()> kernel, at::TensorList results) {
  const std::lock_guard lock(capture_lock);
  capture->graph.kernels.push_back(std::move(kernel));
  for (const Tensor& result : results) capture->results.push_back(block_of(result));
}

}  // namespace standin

namespace at::cuda {

using namespace standin;

MempoolId_t graph_pool_handle() {
  static std::atomic<CaptureId_t> pools;
  return {0, ++pools};
}

CUDAGraph::CUDAGraph(bool keep_graph) : graph_(new CUgraph_st), capture_stream_(current_stream(current_gpu())), keep_graph_(keep_graph) {}

CUDAGraph::~CUDAGraph() { delete graph_; }

void CUDAGraph::capture_begin(MempoolId_t, cudaStreamCaptureMode mode) {
  const std::lock_guard lock(capture_lock);
  capture_stream_ = current_stream(current_gpu());
  TORCH_CHECK(!has_graph_exec_ && !capture, "stand-in: this graph, or another, has begun its capture already");
  TORCH_CHECK(capture_stream_.id() != 0, "stand-in: the default stream cannot be captured");
  TORCH_CHECK(mode == cudaStreamCaptureModeThreadLocal, "stand-in: only the thread-local mode is implemented");
  capture.emplace(Capture{*graph_, capture_stream_, generator().get_state()});
  has_begun_capture = generator_captures = true;
}

void CUDAGraph::capture_end() {
  const std::lock_guard lock(capture_lock);
  TORCH_CHECK(thread_captures() && current_stream(current_gpu()) == capture_stream_,
              "stand-in: a capture must end on the thread and the stream that began it");
  const Capture ended = std::move(*capture);
  capture.reset();
  has_begun_capture = false;
  const AutoDispatchBelowADInplaceOrView no_autograd;
  for (auto write = ended.overwritten.rbegin(); write != ended.overwritten.rend(); ++write) write->first.copy_(write->second);
  for (const auto& result : ended.results) spoil(*result);
  generator().set_state(ended.generator_state);
  TORCH_CHECK(ended.fault.empty(), "CUDA error: operation failed due to a previous error during capture: ", ended.fault);
  has_graph_exec_ = true;
  generator_captures = false;
}

void CUDAGraph::replay() {
  TORCH_CHECK(has_graph_exec_, "stand-in: a graph is replayed without a successful capture");
  TORCH_CHECK(!is_set_to_fail("replay"), "stand-in: replaying is set to fail");
  check_generator_is_free(current_stream(current_gpu()));
  for (const auto& block : graph_->borrowed) TORCH_CHECK(!block->is_freed, "stand-in: a graph uses memory that has been freed");
  const AutoDispatchBelowADInplaceOrView no_autograd;
  ++counts.replays;
  for (const auto& kernel : graph_->kernels) kernel();
}

}  // namespace at::cuda
