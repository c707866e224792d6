// Rows of f32 or bf16 on a CPU, for kernels that compute in f32.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/bit_cast.h>

#include <vector>

#include "shim.h"

namespace {

CLONED_FOR("avx512f", "avx2") void widen(int64_t count, const uint16_t* in, float* __restrict out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = c10::bit_cast<float>(uint32_t{in[i]} << 16);
}

// To the nearest, and to the even one of two.
CLONED_FOR("avx512f", "avx2") void narrow(int64_t count, const float* in, uint16_t* __restrict out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t bits = c10::bit_cast<uint32_t>(in[i]);
    out[i] = in[i] != in[i] ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
}

// One thread's view of a matrix in f32 or bf16, a row at a time and always as f32.
class Rows {
 public:
  explicit Rows(const at::Tensor& matrix)
      : data(matrix.data_ptr()), width(matrix.size(1)), is_bf16(matrix.scalar_type() == at::kBFloat16), buffer(width) {
    TORCH_CHECK(matrix.is_cpu() && matrix.is_contiguous() && (is_bf16 || matrix.scalar_type() == at::kFloat));
  }

  // Where the row is to be written, before `store`.
  float* room(int64_t row) { return is_bf16 ? buffer.data() : static_cast<float*>(data) + row * width; }

  float* load(int64_t row) {
    if (is_bf16) widen(width, static_cast<uint16_t*>(data) + row * width, buffer.data());
    return room(row);
  }

  void store(int64_t row) {
    if (is_bf16) narrow(width, buffer.data(), static_cast<uint16_t*>(data) + row * width);
  }

 private:
  void* data;
  int64_t width;
  bool is_bf16;
  std::vector<float> buffer;
};

}  // namespace
