// GPT-2's GELU in f32 on a CPU, as x times a sigmoid. libtorch's own spends several times as long in its tanh.

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include "activations.h"

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Twice the square root of 2 over pi.
constexpr float SCALE = 1.5957691216f, CUBIC = 0.044715f;
constexpr int64_t VALUES_FOR_A_THREAD = 1 << 14;

// Writes the values, or with `d_out` the gradients.
CLONED_FOR("avx512f", "fma") void gelu(int64_t count, const float* in, const float* d_out, float* __restrict out) {
  if (!d_out) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = in[i] * fast_sigmoid(SCALE * in[i] * (1 + CUBIC * in[i] * in[i]));
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float x = in[i], gate = fast_sigmoid(SCALE * x * (1 + CUBIC * x * x));
    out[i] = d_out[i] * gate * (1 + x * (1 - gate) * SCALE * (1 + 3 * CUBIC * x * x));
  }
}

Tensor over(const Tensor& in, const float* d_out) {
  TORCH_CHECK(in.is_cpu() && in.is_contiguous());
  Tensor out = at::empty_like(in);
  const float* from = in.const_data_ptr<float>();
  float* to = out.data_ptr<float>();
  at::parallel_for(0, in.numel(), VALUES_FOR_A_THREAD, [&](int64_t begin, int64_t end) {
    gelu(end - begin, from + begin, d_out ? d_out + begin : nullptr, to + begin);
  });
  return out;
}

struct Gelu : torch::autograd::Function<Gelu> {
  static Tensor forward(AutogradContext* context, const Tensor& in) {
    context->save_for_backward({in});
    return over(in, nullptr);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const Tensor d_out = gradients[0].contiguous();
    return {over(context->get_saved_variables()[0], d_out.const_data_ptr<float>())};
  }
};

}  // namespace

extern "C" const char* espalier_cpu_gelu(const Tensor* const* in, Tensor** out) {
  return guarded([&] { *out = new Tensor(Gelu::apply(*in[0])); });
}
