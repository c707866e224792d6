// libmpi.so: the calls that the trainer makes of MPI, so that `make test` can run two processes where MPI is missing.
// The test starts each with PMI_RANK, PMI_SIZE and a common ESPALIER_STANDIN_JOB.

#include <optional>

#include "peers.h"
#include "settings.h"

namespace {

std::optional<standin::Peers> peers;

int variable(const char* name) { return std::atoi(std::getenv(name)); }

// As is MPI's default, a failure ends the process.
template <typename Work>
int fatally(Work work) try {
  work();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  _exit(1);
}

}  // namespace

// Handles are those of MPICH's interface, and each call is given the only ones that the trainer uses.
extern "C" {

int MPI_Init(void*, void*) {
  return fatally([] { peers.emplace(standin::setting("JOB", ""), variable("PMI_RANK"), variable("PMI_SIZE")); });
}

int MPI_Init_thread(void*, void*, int required, int* provided) {
  *provided = required;
  return MPI_Init(nullptr, nullptr);
}

int MPI_Comm_rank(int, int* rank) {
  return fatally([&] { *rank = variable("PMI_RANK"); });
}

int MPI_Comm_size(int, int* size) {
  return fatally([&] { *size = variable("PMI_SIZE"); });
}

int MPI_Allgather(const char* own, int count, int, char* out, int, int, int) {
  return fatally([&] {
    if (gettid() != getpid()) throw std::runtime_error("stand-in: only the main thread may call MPI");
    const std::vector<char> all = peers->gather(own, count);
    std::copy(all.begin(), all.end(), out);
  });
}

int MPI_Allreduce(void*, float* values, int count, int, int, int) {
  return fatally([&] { peers->sum(values, values, count); });
}

int MPI_Barrier(int) {
  return fatally([] { peers->gather("", 1); });
}

int MPI_Finalize() { return 0; }

int MPI_Abort(int, int status) { _exit(status); }
}
