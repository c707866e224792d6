// What the environment says about the pretended machine. docs/gpu.md lists the variables.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace standin {

constexpr int GPUS = 2;

inline std::string setting(const std::string& name, const char* usual) {
  const char* value = std::getenv(("ESPALIER_STANDIN_" + name).c_str());
  return value && *value ? value : usual;
}

// Major and minor.
using Version = std::pair<int, int>;

inline Version version_setting(const std::string& name, const char* usual) {
  Version version;
  std::sscanf(setting(name, usual).c_str(), "%d.%d", &version.first, &version.second);
  return version;
}

inline Version driver_cuda() { return version_setting("DRIVER", "13.0"); }
inline Version capability() { return version_setting("CAPABILITY", "9.0"); }
inline bool is_set_to_fail(const char* feature) { return setting("FAIL", "") == feature; }

// The cards that this process sees. As in CUDA, the list ends at its first invalid entry.
inline std::vector<int> visible_cards() {
  const char* listed = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream list(listed ? listed : "0,1");
  std::vector<int> cards;
  for (int card; cards.size() < GPUS && list >> card && 0 <= card && card < GPUS; list.ignore()) cards.push_back(card);
  return cards;
}

}  // namespace standin
