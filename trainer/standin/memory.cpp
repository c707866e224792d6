// The GPUs' memory, which is the host's under a cap, and the operators that allocate, copy and read it.

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

#include <cstring>
#include <map>
#include <mutex>

#include "standin.h"

namespace standin {
namespace {

using c10::DataPtr;
using c10::Device;
using BlockPointer = std::shared_ptr<Block>;

long capacity() {
  static const long bytes = std::stod(setting("MEGABYTES", "80000")) * 1e6;
  return bytes;
}

// Never destroyed, since tensors are freed until the very end.
std::mutex& books = *new std::mutex;
std::map<const void*, const Block*>& live_blocks = *new std::map<const void*, const Block*>;

void free_block(void* context) {
  const std::unique_ptr<BlockPointer> owner(static_cast<BlockPointer*>(context));
  Block& block = **owner;
  const std::lock_guard lock(books);
  block.is_freed = true;
  live_blocks.erase(block.memory.data());
  counts.bytes_held[block.gpu.index()] -= block.memory.nbytes();
}

// Once, just after the first sum of a backward pass, where no cap can be aimed.
bool fails_now() {
  static bool is_yet_to_fail = is_set_to_fail("memory");
  return counts.sums_in_backward > 0 && std::exchange(is_yet_to_fail, false);
}

DataPtr new_block(c10::Storage memory, Device gpu) {
  const auto block = std::make_shared<Block>(Block{std::move(memory), gpu, is_capturing(current_stream(gpu))});
  const std::lock_guard lock(books);
  const long asked = block->memory.nbytes(), held = counts.bytes_held[gpu.index()] + asked;
  TORCH_CHECK_WITH(OutOfMemoryError, held <= capacity() && !fails_now(), "CUDA out of memory. Tried to allocate ", asked, " bytes.");
  counts.bytes_held[gpu.index()] = held;
  counts.peak_bytes[gpu.index()] = std::max(held, +counts.peak_bytes[gpu.index()]);
  live_blocks[block->memory.data()] = block.get();
  return {block->memory.mutable_data(), new BlockPointer(block), free_block, gpu};
}

struct GpuAllocator : c10::DeviceAllocator {
  DataPtr allocate(size_t bytes) override {
    DataPtr data = new_block(c10::Storage({}, bytes, c10::GetCPUAllocator()), current_gpu());
    spoil(**static_cast<BlockPointer*>(data.get_context()));
    return data;
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {
    if (thread_captures()) invalidate_capture("the allocator's cache is emptied");
  }
  void recordStream(const DataPtr&, c10::Stream) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex gpu) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.reserved_bytes[0].peak = counts.peak_bytes[gpu];
    return stats;
  }
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex) override {}
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex gpu) override {
    return {capacity() - counts.bytes_held[gpu], capacity()};
  }
} gpu_allocator;
REGISTER_ALLOCATOR(c10::kCUDA, &gpu_allocator)

// Pinned memory is told from any other by this deleter.
void free_pinned(void* memory) { c10::free_cpu(memory); }

struct PinnedAllocator : c10::Allocator {
  DataPtr allocate(size_t bytes) override {
    TORCH_CHECK(!is_set_to_fail("pinning"), "CUDA error: out of memory");
    void* memory = c10::alloc_cpu(bytes);
    return {memory, memory, free_pinned, c10::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
} pinned;

Tensor laid_out_like(const Tensor& model, c10::Storage storage, c10::DispatchKey key) {
  Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), model.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
  return tensor;
}

const c10::DispatchKeySet CUDA_KEY(c10::DispatchKey::CUDA);

Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> type, std::optional<at::Layout>, std::optional<Device> gpu,
             std::optional<bool>, std::optional<at::MemoryFormat> format) {
  const c10::DeviceGuard guard(gpu.value_or(current_gpu()));
  return at::detail::empty_generic(size, &gpu_allocator, CUDA_KEY, c10::dtype_or_default(type), format);
}

Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> type,
                     std::optional<at::Layout>, std::optional<Device> gpu, std::optional<bool>) {
  const c10::DeviceGuard guard(gpu.value_or(current_gpu()));
  return at::detail::empty_strided_generic(size, stride, &gpu_allocator, CUDA_KEY, c10::dtype_or_default(type));
}

const Tensor& resize(const Tensor& tensor, at::IntArrayRef size, std::optional<at::MemoryFormat>) {
  if (tensor.sizes() == size) return tensor;
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  const size_t needed = (tensor.storage_offset() + tensor.numel()) * tensor.itemsize(), had = tensor.storage().nbytes();
  if (needed > had) {
    const c10::DeviceGuard guard(tensor.device());
    DataPtr grown = gpu_allocator.allocate(needed);
    if (had > 0) std::memcpy(grown.get(), tensor.storage().data(), had);
    tensor.storage().set_data_ptr_noswap(std::move(grown));
    tensor.storage().set_nbytes(needed);
  }
  return tensor;
}

Tensor& copy(Tensor& to, const Tensor& from, bool non_blocking) {
  if (to.numel() == 0 || to.is_same(from)) return to;
  const c10::Stream stream = current_stream((from.is_cuda() ? from : to).device());
  if (to.is_cuda() && from.is_cuda()) {
    const auto kernel = [to = on_host(to), from = on_host(from)] { to.copy_(from); };
    if (before_kernel(stream, {from}, {to})) add_to_graph(kernel);
    count_launches("copy_");
    kernel();
    return to;
  }
  // A graph would read whatever lies at the host's address when it is replayed.
  if (is_capturing(stream)) invalidate_capture("the host's memory is copied");
  const char* name = to.is_cuda() ? "a copy to the GPU" : "a copy to the host";
  if (!non_blocking || !is_pinned(to.is_cuda() ? from : to)) wait_for(stream, name);
  count_launches(name);
  (to.is_cuda() ? counts.bytes_to_gpu : counts.bytes_to_host) += to.nbytes();
  on_host(to).copy_(on_host(from));
  return to;
}

at::Scalar item(const Tensor& tensor) {
  wait_for(current_stream(tensor.device()), "a number");
  counts.bytes_to_host += tensor.itemsize();
  return on_host(tensor).item();
}

}  // namespace

BlockPointer block_of(const Tensor& tensor) { return *static_cast<BlockPointer*>(tensor.storage().data_ptr().get_context()); }

Tensor on_host(const Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor;
  const BlockPointer block = block_of(tensor);
  DataPtr shared(block->memory.mutable_data(), new BlockPointer(block),
                 [](void* context) { delete static_cast<BlockPointer*>(context); }, c10::kCPU);
  c10::Storage storage({}, block->memory.nbytes(), std::move(shared), c10::GetCPUAllocator(), /*resizable=*/true);
  return laid_out_like(tensor, std::move(storage), c10::DispatchKey::CPU);
}

Tensor on_gpu(const Tensor& result, Device gpu) {
  const Tensor own = result.storage().use_count() > 1 ? result.clone() : result;
  c10::Storage storage({}, own.storage().nbytes(), new_block(own.storage(), gpu), &gpu_allocator, /*resizable=*/true);
  return laid_out_like(own, std::move(storage), c10::DispatchKey::CUDA);
}

bool is_gpu_memory(const void* address, size_t bytes, Device gpu) {
  const std::lock_guard lock(books);
  const auto after = live_blocks.upper_bound(address);
  if (after == live_blocks.begin()) return false;
  const auto& [start, block] = *std::prev(after);
  const size_t offset = static_cast<const char*>(address) - static_cast<const char*>(start);
  return block->gpu == gpu && offset + bytes <= block->memory.nbytes();
}

bool is_pinned(const Tensor& tensor) { return tensor.storage().data_ptr().get_deleter() == free_pinned; }

c10::Allocator* pinned_allocator() { return &pinned; }

void spoil(const Block& block) {
  if (block.memory.nbytes() > 0) std::memset(block.memory.mutable_data(), 0xff, block.memory.nbytes());
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("copy_", copy);
  library.impl("_local_scalar_dense", item);
  library.impl("record_stream", [](Tensor&, c10::Stream) {});
}

}  // namespace standin
