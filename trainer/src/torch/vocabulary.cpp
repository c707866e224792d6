// The projection onto the vocabulary and its cross-entropy, on any device. It takes a chunk of tokens at a time, and
// finds the gradients while that chunk's logits are at hand, so the whole batch's are never held.

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/exp.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/custom_function.h>

#include "product.h"
#include "shim.h"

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
      if (padded_vocabulary > vocabulary) logits.slice(1, vocabulary).fill_(-INFINITY);
      const Tensor logs = logits.log_softmax(1, at::kFloat), of_targets = logs.gather(1, rows(ids));
      rows(losses).copy_(of_targets);
      if (!for_training) continue;
      // The 1 is taken from a target's probability before that is rounded.
      const Tensor d_logits = at::exp_out(logits, logs).scatter_(1, rows(ids), of_targets.expm1().to(type));
      rows(d_hidden).copy_(back.after(d_logits));
      Factor(rows(states), kernels).add_after(d_logits.t(), d_weight);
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
