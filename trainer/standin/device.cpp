// Two devices with streams and events. Every kernel has finished when its launch returns, so streams order nothing.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "standin.h"

namespace standin {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

// As in CUDA, a thread starts on the first device and its default stream, which is 0.
thread_local DeviceIndex thread_gpu = 0;
thread_local c10::StreamId thread_streams[GPUS];

// It plays PyTorch's CUDA 13 build, which finds no card under an older driver.
DeviceIndex gpu_count() {
  static const DeviceIndex count = driver_cuda().first < 13 ? 0 : visible_cards().size();
  return count;
}

Device checked(Device gpu) {
  const DeviceIndex index = gpu.has_index() ? gpu.index() : thread_gpu;
  TORCH_CHECK(index < gpu_count(), "CUDA error: invalid device ordinal");
  return {c10::kCUDA, index};
}

Stream stream(Device gpu, c10::StreamId id) { return Stream(Stream::UNSAFE, checked(gpu), id); }

struct Event {
  bool is_captured;
};

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return gpu_count(); }
  Device getDevice() const override { return current_gpu(); }
  void setDevice(Device gpu) const override { thread_gpu = checked(gpu).index(); }
  void uncheckedSetDevice(Device gpu) const noexcept override { thread_gpu = gpu.index(); }
  Device exchangeDevice(Device gpu) const override { return {c10::kCUDA, std::exchange(thread_gpu, checked(gpu).index())}; }

  Stream getStream(Device gpu) const override { return current_stream(gpu); }
  Stream getDefaultStream(Device gpu) const override { return stream(gpu, 0); }
  Stream exchangeStream(Stream next) const override {
    return stream(next.device(), std::exchange(thread_streams[next.device_index()], next.id()));
  }
  Stream getStreamFromGlobalPool(Device gpu, bool) const override {
    // libtorch hands out its 32 streams in turn, so whoever keeps asking ends up on someone else's.
    static std::atomic<int> taken;
    TORCH_CHECK(!is_set_to_fail("streams"), "stand-in: no stream can be made");
    return stream(gpu, 1 + taken++ % 32);
  }
  void* getStreamNativeHandle(const Stream of) const override { return reinterpret_cast<void*>(of.id()); }
  void synchronizeStream(const Stream& awaited) const override { wait_for(awaited, "a stream"); }
  void synchronizeDevice(DeviceIndex) const override { wait_for(std::nullopt, "the device"); }

  void record(void** event, const Stream& on, DeviceIndex, c10::EventFlag) const override {
    delete static_cast<Event*>(std::exchange(*event, new Event{is_capturing(on)}));
  }
  void block(void* event, const Stream& waiting) const override {
    if (event && static_cast<Event*>(event)->is_captured != is_capturing(waiting)) {
      invalidate_capture("a stream inside it and one outside it wait for each other");
    }
  }
  void synchronizeEvent(void*) const override { wait_for(current_stream(current_gpu()), "an event"); }
  void destroyEvent(void* event, DeviceIndex) const noexcept override { delete static_cast<Event*>(event); }
};
C10_REGISTER_GUARD_IMPL(CUDA, Guard);

}  // namespace

Device current_gpu() { return {c10::kCUDA, thread_gpu}; }
Stream current_stream(Device gpu) { return stream(gpu, thread_streams[checked(gpu).index()]); }
Stream stream_of_handle(void* handle, Device gpu) { return stream(gpu, reinterpret_cast<c10::StreamId>(handle)); }

}  // namespace standin

namespace at {

// libtorch looks this class up by its name.
struct CUDAHooks : CUDAHooksInterface {
  CUDAHooks(CUDAHooksArgs) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return hasCUDA(); }
  bool hasCUDA() const override { return deviceCount() > 0; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return standin::gpu_count(); }
  int getNumGPUs() const override { return deviceCount(); }
  DeviceIndex current_device() const override { return standin::thread_gpu; }
  DeviceIndex getCurrentDevice() const override { return standin::thread_gpu; }
  Allocator* getPinnedMemoryAllocator() const override { return standin::pinned_allocator(); }
  const Generator& getDefaultGenerator(DeviceIndex) const override { return detail::getDefaultCPUGenerator(); }
};
REGISTER_CUDA_HOOKS(CUDAHooks);

}  // namespace at
