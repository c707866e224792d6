#pragma once

#include <exception>
#include <string>

// Compiles a function once more for each of these instruction sets. The loader picks the best that the processor has.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define CLONED_FOR(...) __attribute__((target_clones(__VA_ARGS__, "default")))
#else
#define CLONED_FOR(...)
#endif
#define INLINED inline __attribute__((always_inline))

// No exception may unwind into Rust. Returns null, or the message, which lasts until this thread's next call.
template <typename Work>
const char* guarded(Work work) {
  static thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
