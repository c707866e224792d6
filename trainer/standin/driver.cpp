// libcuda.so.1: what NVIDIA's driver tells about itself and its cards.

#include "settings.h"

namespace {
constexpr int SUCCESS = 0, INVALID_VALUE = 1, NO_DEVICE = 100;
constexpr int CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76;
}  // namespace

extern "C" {

int cuInit(unsigned) { return standin::visible_cards().empty() ? NO_DEVICE : SUCCESS; }

int cuDriverGetVersion(int* version) {
  const auto [major, minor] = standin::driver_cuda();
  *version = 1000 * major + 10 * minor;
  return SUCCESS;
}

int cuDeviceGetCount(int* count) {
  *count = standin::visible_cards().size();
  return SUCCESS;
}

int cuDeviceGet(int* device, int index) {
  *device = index;
  return size_t(index) < standin::visible_cards().size() ? SUCCESS : INVALID_VALUE;
}

int cuDeviceGetName(char* name, int room, int) {
  std::snprintf(name, room, "Stand-in GPU");
  return SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
  if (attribute != CAPABILITY_MAJOR && attribute != CAPABILITY_MINOR) return INVALID_VALUE;
  *value = attribute == CAPABILITY_MAJOR ? standin::capability().first : standin::capability().second;
  return SUCCESS;
}
}
