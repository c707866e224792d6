#pragma once

#include <exception>
#include <string>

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
