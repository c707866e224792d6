// Dot products of chosen rows on a CPU. libtorch would write out both rows of every pair, and again on the way back.

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "shim.h"

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t PAIRS_FOR_A_THREAD = 1024;

// A matrix, and the row of it that each pair reads.
struct Side {
  const float* values;
  const int64_t* rows;
  int64_t width;

  Side(const Tensor& matrix, const Tensor& chosen)
      : values(matrix.const_data_ptr<float>()), rows(chosen.const_data_ptr<int64_t>()), width(matrix.size(1)) {
    TORCH_CHECK(matrix.is_cpu() && matrix.is_contiguous() && chosen.is_cpu() && chosen.is_contiguous());
    const int64_t count = matrix.size(0);
    TORCH_CHECK(std::all_of(rows, rows + chosen.numel(), [&](int64_t row) { return 0 <= row && row < count; }));
  }
};

CLONED_FOR("avx512f", "fma") void dots(const Side left, const Side right, int64_t begin, int64_t end, float* out) {
  for (int64_t pair = begin; pair < end; ++pair) {
    const float *a = left.values + left.rows[pair] * left.width, *b = right.values + right.rows[pair] * right.width;
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < left.width; ++i) sum += a[i] * b[i];
    out[pair] = sum;
  }
}

CLONED_FOR("avx512f", "fma")
void add_gradient(const Side own, const Side other, int64_t pairs, const float* d_out, float* gradient) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    float* __restrict to = gradient + own.rows[pair] * own.width;
    const float *from = other.values + other.rows[pair] * other.width, factor = d_out[pair];
#pragma omp simd
    for (int64_t i = 0; i < own.width; ++i) to[i] += factor * from[i];
  }
}

struct PairedDots : torch::autograd::Function<PairedDots> {
  static Tensor forward(AutogradContext* context, const Tensor& left, const Tensor& right, const Tensor& left_rows,
                        const Tensor& right_rows) {
    TORCH_CHECK(left.size(1) == right.size(1) && left_rows.numel() == right_rows.numel());
    context->save_for_backward({left, right, left_rows, right_rows});
    const Side a(left, left_rows), b(right, right_rows);
    Tensor out = at::empty({left_rows.numel()}, left.options());
    float* to = out.data_ptr<float>();
    at::parallel_for(0, out.numel(), PAIRS_FOR_A_THREAD, [&](int64_t begin, int64_t end) { dots(a, b, begin, end, to); });
    return out;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor d_out = gradients[0].contiguous(), d_left = at::zeros_like(saved[0]), d_right = at::zeros_like(saved[1]);
    const Side sides[] = {Side(saved[0], saved[2]), Side(saved[1], saved[3])};
    float* to[] = {d_left.data_ptr<float>(), d_right.data_ptr<float>()};
    const float* from = d_out.const_data_ptr<float>();
    // Many pairs add to one row, so only the two sides can go at once.
    at::parallel_for(0, 2, 1, [&](int64_t begin, int64_t end) {
      for (int64_t side = begin; side < end; ++side) add_gradient(sides[side], sides[1 - side], d_out.numel(), from, to[side]);
    });
    return {d_left, d_right, Tensor(), Tensor()};
  }
};

}  // namespace

extern "C" const char* espalier_cpu_paired_dots(const Tensor* const* in, Tensor** out) {
  return guarded([&] { *out = new Tensor(PairedDots::apply(in[0]->contiguous(), in[1]->contiguous(), *in[2], *in[3])); });
}
