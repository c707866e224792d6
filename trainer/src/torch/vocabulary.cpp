// The projection onto the vocabulary and its cross-entropy, on any device. It takes a chunk of tokens at a time, and
// finds the gradients while that chunk's logits are at hand, so the whole batch's are never held.

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/exp.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

#include "activations.h"
#include "product.h"
#include "rows.h"

// As in kernels.rs.
enum class Kernels : int32_t { Default, OneDnn, Bf16, RoundedToBf16 };

struct VocabularyPlan {
  int64_t chunk, padded_vocabulary;
  Kernels kernels;
};

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The right side of several products.
class Factor {
  Kernels kernels;
  Tensor matrix;
  int64_t columns;

 public:
  Factor(const Tensor& right, Kernels kernels) : kernels(kernels), matrix(right), columns(right.size(1)) {
    if (kernels == Kernels::OneDnn) matrix = packed_weight(right);
    if (kernels == Kernels::RoundedToBf16) matrix = right.to(at::kFloat);
  }

  Tensor after(const Tensor& left) const {
    if (kernels == Kernels::OneDnn) return product(left, matrix, columns);
    return left.to(matrix.scalar_type()).mm(matrix).to(left.scalar_type());
  }

  // `sum` is in f32.
  void add_after(const Tensor& left, Tensor& sum) const {
    if (!sum.defined()) {
      sum = after(left).to(at::kFloat);
    } else if (kernels == Kernels::OneDnn) {
      add_product(sum, left, matrix);
    } else if (kernels == Kernels::Default) {
      sum.addmm_(left, matrix);
    } else {
      sum.add_(after(left));
    }
  }
};

Tensor with_zero_rows(const Tensor& weight, int64_t rows, at::ScalarType type) {
  if (rows == weight.size(0)) return weight.to(type);
  Tensor padded = at::empty({rows, weight.size(1)}, weight.options().dtype(type));
  padded.slice(0, 0, weight.size(0)).copy_(weight);
  padded.slice(0, weight.size(0)).zero_();
  return padded;
}

// Gives the target's log-probability, and turns the logits into the loss's gradient.
CLONED_FOR("avx512f", "fma") float to_gradient(float* logits, int64_t count, int64_t target) {
  float largest = -INFINITY, sum = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) largest = logits[i] > largest ? logits[i] : largest;
  const float of_target = logits[target] - largest;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) {
    logits[i] = exponential(logits[i] - largest);
    sum += logits[i];
  }
  const float scale = 1 / sum, log_probability = of_target - std::log(sum);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) logits[i] *= scale;
  logits[target] = std::expm1(log_probability);
  return log_probability;
}

// The same for [token, padded vocabulary] and [token, 1] ids. The 1 is taken from a target's probability before that
// is rounded. A CPU does it all while a row is in the cache, where libtorch would pass over the matrix six times.
Tensor to_gradients(Tensor& logits, int64_t vocabulary, const Tensor& ids, bool for_training) {
  if (logits.is_cpu() && for_training) {
    const Tensor logs = at::empty(ids.sizes(), at::kFloat);
    const int64_t* targets = ids.const_data_ptr<int64_t>();
    float* to = logs.data_ptr<float>();
    at::parallel_for(0, logits.size(0), 1, [&](int64_t begin, int64_t end) {
      Rows rows(logits);
      for (int64_t row = begin; row < end; ++row) {
        TORCH_CHECK(targets[row] < vocabulary);
        to[row] = to_gradient(rows.load(row), vocabulary, targets[row]);
        rows.store(row);
      }
    });
    return logs;
  }
  if (logits.size(1) > vocabulary) logits.slice(1, vocabulary).fill_(-INFINITY);
  const Tensor logs = logits.log_softmax(1, at::kFloat), of_targets = logs.gather(1, ids);
  if (for_training) at::exp_out(logits, logs).scatter_(1, ids, of_targets.expm1().to(logits.scalar_type()));
  return of_targets;
}

struct VocabularyLoss : torch::autograd::Function<VocabularyLoss> {
  static variable_list forward(AutogradContext* context, const Tensor& hidden, const Tensor& weight, const Tensor& targets,
                               const VocabularyPlan* plan, bool for_training) {
    const auto [chunk, padded_vocabulary, kernels] = *plan;
    const int64_t tokens = hidden.size(0), vocabulary = weight.size(0);
    TORCH_CHECK(chunk > 0 && targets.size(0) == tokens && padded_vocabulary >= vocabulary);
    const at::ScalarType type = kernels == Kernels::Bf16 || kernels == Kernels::RoundedToBf16 ? at::kBFloat16 : at::kFloat;
    // An empty slot's state becomes zero, so that it adds nothing to the weight's gradient.
    const Tensor counted = targets.ge(0).unsqueeze(1), ids = targets.clamp_min(0).unsqueeze(1);
    const Tensor states = hidden.mul(counted).to(type), embedding = with_zero_rows(weight, padded_vocabulary, type);
    const Factor onward(embedding.t(), kernels), back(embedding, for_training ? kernels : Kernels::Default);
    Tensor losses = at::empty({tokens, 1}, hidden.options()), d_hidden = at::empty_like(hidden), d_weight;
    for (int64_t first = 0; first < tokens; first += plan->chunk) {
      const auto rows = [&](const Tensor& all) { return all.slice(0, first, first + plan->chunk); };
      Tensor logits = onward.after(rows(states));  // [token of the chunk, vocabulary]
      rows(losses).copy_(to_gradients(logits, vocabulary, rows(ids), for_training));
      if (!for_training) continue;
      rows(d_hidden).copy_(back.after(logits));
      Factor(rows(states), kernels).add_after(logits.t(), d_weight);
    }
    if (for_training) context->save_for_backward({d_hidden.mul_(counted), d_weight.resize_(weight.sizes())});
    const Tensor each = losses.mul_(counted).neg_().view(-1);
    context->mark_non_differentiable({each});
    return {losses.sum(), each};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    return {saved[0].mul_(gradients[0]), saved[1].mul_(gradients[0]), Tensor(), Tensor(), Tensor()};
  }
};

}  // namespace

extern "C" const char* espalier_vocabulary_loss(const Tensor* const* in, const VocabularyPlan* plan, Tensor** out) {
  return guarded([&] {
    for (const Tensor& result : VocabularyLoss::apply(*in[0], *in[1], *in[2], plan, c10::GradMode::is_enabled())) {
      *out++ = new Tensor(result);
    }
  });
}
