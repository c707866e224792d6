// Counts launches, waits and copies, and prints them when the program ends.

#include <torch/csrc/autograd/graph_task.h>
#include <unistd.h>

#include "standin.h"

namespace standin {

Counts counts;

namespace {

void log(const char* event, const std::string& name) {
  static const bool is_on = setting("LOG", "0") != "0";
  if (is_on) std::fprintf(stderr, "stand-in %s %s\n", event, name.c_str());
}

struct Report {
  ~Report() {
    std::fprintf(stderr,
                 "stand-in memory: %ld bytes copied to the GPU, %ld back, at most %ld held on cuda:0 and %ld on cuda:1\n"
                 "stand-in NCCL: %ld sums, %ld of them during a backward pass\n"
                 "stand-in: %ld launches, %ld syncs on the main thread, %ld on others, %ld replays\n",
                 +counts.bytes_to_gpu, +counts.bytes_to_host, +counts.peak_bytes[0], +counts.peak_bytes[1], +counts.sums,
                 +counts.sums_in_backward, +counts.launches, +counts.main_waits, +counts.other_waits, +counts.replays);
  }
} report;

}  // namespace

bool is_in_backward() { return torch::autograd::get_current_graph_task_id() != -1; }

void count_launches(const std::string& name, int launches) {
  for (int i = 0; i < launches; ++i) log("launches", name);
  counts.launches += launches;
}

void wait_for(std::optional<c10::Stream> stream, const std::string& cause) {
  if (thread_captures() || (stream ? is_capturing(*stream) : any_stream_captures(current_gpu()))) {
    invalidate_capture("the host waits for " + cause);
  }
  log("waits for", cause);
  // The main thread stands still while autograd's thread runs a backward pass.
  ++(gettid() == getpid() || is_in_backward() ? counts.main_waits : counts.other_waits);
}

}  // namespace standin

// For tests that run inside the process: the launches, and the waits of all threads.
extern "C" void standin_counts(long out[2]) {
  out[0] = standin::counts.launches;
  out[1] = standin::counts.main_waits + standin::counts.other_waits;
}
