// NCCL's sum in f32, between processes of one machine. Unlike the real one it returns only when all have come, so
// processes that sum in different orders fail here.

#include <random>
#include <set>

#include "peers.h"
#include "standin.h"

namespace {

using namespace standin;

constexpr int SUCCESS = 0, INVALID_USAGE = 5, FLOAT = 7, SUM = 0;

struct UniqueId {
  char name[128];
};

struct Communicator {
  Peers peers;
  c10::Device gpu;
};

thread_local std::string last_error;

template <typename Work>
int status_of(Work work) try {
  work();
  return SUCCESS;
} catch (const std::exception& error) {
  last_error = error.what();
  last_error = last_error.substr(0, last_error.find('\n'));
  return INVALID_USAGE;
}

}  // namespace

extern "C" {

int ncclGetUniqueId(UniqueId* id) {
  std::snprintf(id->name, sizeof id->name, "standin-nccl-%d-%u", getpid(), std::random_device()());
  return SUCCESS;
}

int ncclCommInitRank(Communicator** out, int size, UniqueId id, int rank) {
  return status_of([&] {
    *out = new Communicator{Peers(id.name, rank, size), current_gpu()};
    const std::vector<int> cards = (*out)->peers.gather(&visible_cards().at(current_gpu().index()), 1);
    TORCH_CHECK(std::set(cards.begin(), cards.end()).size() == cards.size(), "stand-in: two processes have the same GPU");
  });
}

int ncclAllReduce(const float* own, float* sums, size_t count, int type, int operation, Communicator* communicator, void* stream) {
  return status_of([&] {
    const c10::Device gpu = communicator->gpu;
    TORCH_CHECK(type == FLOAT && operation == SUM && !is_capturing(stream_of_handle(stream, gpu)) && !thread_captures(),
                "stand-in: only sums in f32, outside a capture, are implemented");
    TORCH_CHECK(is_gpu_memory(own, count * sizeof(float), gpu) && is_gpu_memory(sums, count * sizeof(float), gpu),
                "stand-in: the values do not lie on the communicator's GPU");
    count_launches("ncclAllReduce");
    ++counts.sums;
    counts.sums_in_backward += is_in_backward();
    communicator->peers.sum(own, sums, count);
  });
}

const char* ncclGetErrorString(int) { return last_error.c_str(); }
}
