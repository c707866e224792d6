// RMSNorm, SwiGLU and rotary positions on a CPU, each in one pass over its rows. libtorch takes up to a dozen.

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>

#include "activations.h"
#include "rows.h"

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// A gain's gradient is summed within each chunk and then over them, so no result depends on the threads.
constexpr int64_t ROWS_IN_A_CHUNK = 64;

int64_t chunks_of(const Tensor& matrix) { return at::divup(matrix.size(0), ROWS_IN_A_CHUNK); }

// Gives `work` each row's number, that row of `in` and of `d_out` if there is one, and the room for it in `out`.
template <typename Work>
void for_each_row(const Tensor& in, const Tensor& d_out, const Tensor& out, Work work) {
  at::parallel_for(0, chunks_of(in), 1, [&](int64_t begin, int64_t end) {
    Rows inputs(in), gradients(d_out.defined() ? d_out : in), outputs(out);
    for (int64_t row = begin * ROWS_IN_A_CHUNK; row < std::min(end * ROWS_IN_A_CHUNK, in.size(0)); ++row) {
      work(row, inputs.load(row), d_out.defined() ? gradients.load(row) : nullptr, outputs.room(row));
      outputs.store(row);
    }
  });
}

INLINED float inverse_rms(int64_t count, const float* x, float epsilon) {
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < count; ++i) squares += x[i] * x[i];
  return 1 / std::sqrt(squares / count + epsilon);
}

CLONED_FOR("avx512f", "fma") void normalise(int64_t count, const float* x, const float* gain, float epsilon, float* out) {
  const float scale = inverse_rms(count, x, epsilon);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = x[i] * scale * gain[i];
}

// `d_x` may be `d_out`. It adds to `d_gain`.
CLONED_FOR("avx512f", "fma")
void normalise_back(int64_t count, const float* x, const float* gain, float epsilon, const float* d_out, float* d_x, float* d_gain) {
  const float scale = inverse_rms(count, x, epsilon);
  float along = 0;
#pragma omp simd reduction(+ : along)
  for (int64_t i = 0; i < count; ++i) along += d_out[i] * gain[i] * x[i];
  along *= scale * scale / count;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    d_gain[i] += d_out[i] * x[i] * scale;
    d_x[i] = scale * (d_out[i] * gain[i] - x[i] * along);
  }
}

struct RmsNorm : torch::autograd::Function<RmsNorm> {
  static Tensor forward(AutogradContext* context, const Tensor& in, const Tensor& gain, double epsilon, bool to_bf16) {
    TORCH_CHECK(gain.is_contiguous() && gain.numel() == in.size(1));
    context->save_for_backward({in, gain});
    context->saved_data["epsilon"] = epsilon;
    const Tensor out = at::empty(in.sizes(), to_bf16 ? at::kBFloat16 : at::kFloat);
    const float* gains = gain.const_data_ptr<float>();
    const int64_t width = in.size(1);
    for_each_row(in, {}, out, [&](int64_t, const float* x, const float*, float* y) { normalise(width, x, gains, epsilon, y); });
    return out;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor& in = saved[0];
    const int64_t width = in.size(1);
    const Tensor d_in = at::empty(in.sizes(), in.options()), d_gain = at::zeros({chunks_of(in), width}, at::kFloat);
    const float epsilon = context->saved_data["epsilon"].toDouble(), *gains = saved[1].const_data_ptr<float>();
    float* d_gains = d_gain.data_ptr<float>();
    for_each_row(in, gradients[0].contiguous(), d_in, [&](int64_t row, const float* x, const float* d_y, float* d_x) {
      normalise_back(width, x, gains, epsilon, d_y, d_x, d_gains + row / ROWS_IN_A_CHUNK * width);
    });
    return {d_in, d_gain.sum(0), Tensor(), Tensor()};
  }
};

// Writes the `count` values, or with `d_out` the gradients of the gates and then of what they gate.
CLONED_FOR("avx512f", "fma") void gate(int64_t count, const float* in, const float* d_out, float* __restrict out) {
  if (!d_out) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = in[i] * fast_sigmoid(in[i]) * in[count + i];
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float x = in[i], open = fast_sigmoid(x);
    out[i] = d_out[i] * in[count + i] * open * (1 + x * (1 - open));
    out[count + i] = d_out[i] * x * open;
  }
}

Tensor gated(const Tensor& in, const Tensor& d_out) {
  const int64_t width = in.size(1) / 2;
  const Tensor out = at::empty({in.size(0), d_out.defined() ? 2 * width : width}, in.options());
  for_each_row(in, d_out, out, [&](int64_t, const float* x, const float* d_y, float* y) { gate(width, x, d_y, y); });
  return out;
}

struct Swiglu : torch::autograd::Function<Swiglu> {
  static Tensor forward(AutogradContext* context, const Tensor& in) {
    context->save_for_backward({in});
    return gated(in, {});
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    return {gated(context->get_saved_variables()[0], gradients[0].contiguous())};
  }
};

// In place. A `direction` of -1 turns back.
CLONED_FOR("avx512f", "fma") void turn(int64_t pairs, const float* cosines, const float* sines, float direction, float* head) {
#pragma omp simd
  for (int64_t i = 0; i < pairs; ++i) {
    const float first = head[i], second = head[pairs + i], sine = direction * sines[i];
    head[i] = first * cosines[i] - second * sine;
    head[pairs + i] = second * cosines[i] + first * sine;
  }
}

struct HeadLayout {
  int64_t heads, key_heads;
  double epsilon;
};

// The heads of a slot: its queries, keys and values in the input, and as many of each as there are queries in the output.
struct Heads : HeadLayout {
  int64_t width, pairs;
  const float *cosines, *sines, *gains[2];

  Heads(const variable_list& tensors, const HeadLayout& layout)
      : HeadLayout(layout), width(tensors[0].size(1) / count()), pairs(tensors[1].size(1)) {
    TORCH_CHECK(2 * pairs <= width && tensors[1].is_contiguous() && tensors[2].is_contiguous());
    cosines = tensors[1].const_data_ptr<float>(), sines = tensors[2].const_data_ptr<float>();
    for (int part : {0, 1}) gains[part] = tensors[3 + part].numel() == width ? tensors[3 + part].const_data_ptr<float>() : nullptr;
  }

  int64_t count() const { return heads + 2 * key_heads; }
  // 0 for a query, 1 for a key and 2 for a value.
  int part(int64_t head) const { return (head >= heads) + (head >= heads + key_heads); }
  int64_t copies(int64_t head) const { return head < heads ? 1 : heads / key_heads; }
  int64_t first_copy(int64_t head) const { return width * (head < heads ? head : heads + (head - heads) * copies(head)); }
  const float* gain(int64_t head) const { return part(head) < 2 ? gains[part(head)] : nullptr; }

  void rotate(int64_t row, int64_t head, float direction, float* values) const {
    if (part(head) < 2) turn(pairs, cosines + row * pairs, sines + row * pairs, direction, values);
  }
};

struct Rotary : torch::autograd::Function<Rotary> {
  static Tensor forward(AutogradContext* context, const Tensor& in, const Tensor& cosines, const Tensor& sines,
                        const Tensor& query_gain, const Tensor& key_gain, const HeadLayout* layout) {
    const variable_list tensors = {in, cosines, sines, query_gain, key_gain};
    context->save_for_backward(tensors);
    context->saved_data = {{"heads", layout->heads}, {"key_heads", layout->key_heads}, {"epsilon", layout->epsilon}};
    const Heads all(tensors, *layout);
    const Tensor out = at::empty({in.size(0), 3 * all.heads * all.width}, at::kFloat);
    for_each_row(in, {}, out, [&](int64_t row, const float* x, const float*, float* y) {
      for (int64_t head = 0; head < all.count(); ++head, x += all.width) {
        float* own = y + all.first_copy(head);
        if (all.gain(head)) normalise(all.width, x, all.gain(head), all.epsilon, own);
        else std::copy_n(x, all.width, own);
        all.rotate(row, head, 1, own);
        for (int64_t copy = 1; copy < all.copies(head); ++copy) std::copy_n(own, all.width, own + copy * all.width);
      }
    });
    return out;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    auto& kept = context->saved_data;
    const Heads all(saved, {kept["heads"].toInt(), kept["key_heads"].toInt(), kept["epsilon"].toDouble()});
    const Tensor& in = saved[0];
    const Tensor d_in = at::empty(in.sizes(), in.options()), d_gain = at::zeros({chunks_of(in), 2, all.width}, at::kFloat);
    float* d_gains = d_gain.data_ptr<float>();
    for_each_row(in, gradients[0].contiguous(), d_in, [&](int64_t row, const float* x, const float* d_y, float* d_x) {
      for (int64_t head = 0; head < all.count(); ++head, x += all.width, d_x += all.width) {
        const float* own = d_y + all.first_copy(head);
        std::copy_n(own, all.width, d_x);
        for (int64_t copy = 1; copy < all.copies(head); ++copy)
          for (int64_t i = 0; i < all.width; ++i) d_x[i] += own[copy * all.width + i];
        all.rotate(row, head, -1, d_x);
        if (all.gain(head))
          normalise_back(all.width, x, all.gain(head), all.epsilon, d_x, d_x, d_gains + (row / ROWS_IN_A_CHUNK * 2 + all.part(head)) * all.width);
      }
    });
    const Tensor sums = d_gain.sum(0);
    return {d_in, Tensor(), Tensor(), all.gains[0] ? sums[0] : Tensor(), all.gains[1] ? sums[1] : Tensor(), Tensor()};
  }
};

}  // namespace

extern "C" {

const char* espalier_cpu_rms_norm(const Tensor* const* in, double epsilon, bool to_bf16, Tensor** out) {
  return guarded([&] { *out = new Tensor(RmsNorm::apply(in[0]->contiguous(), *in[1], epsilon, to_bf16)); });
}

const char* espalier_cpu_swiglu(const Tensor* const* in, Tensor** out) {
  return guarded([&] { *out = new Tensor(Swiglu::apply(in[0]->contiguous())); });
}

const char* espalier_cpu_rotary(const Tensor* const* in, const HeadLayout* layout, Tensor** out) {
  return guarded([&] { *out = new Tensor(Rotary::apply(in[0]->contiguous(), *in[1], *in[2], *in[3], *in[4], layout)); });
}
}
