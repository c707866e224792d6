// The projection onto the vocabulary and its cross-entropy, on any device. It takes a chunk of tokens at a time, and
// finds the gradients while that chunk's logits are at hand, so the whole batch's are never held.

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/custom_function.h>

#include "product.h"
#include "shim.h"

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The right side of several products.
class Factor {
  Tensor matrix, laid_out;

 public:
  Factor(const Tensor& matrix, bool onednn) : matrix(matrix), laid_out(onednn ? panels(matrix) : Tensor()) {}

  Tensor after(const Tensor& left) const {
    return laid_out.defined() ? product(left, laid_out, matrix.size(1)) : left.mm(matrix);
  }

  void add_after(const Tensor& left, Tensor& sum) const {
    if (!sum.defined()) {
      sum = after(left);
    } else if (laid_out.defined()) {
      add_product(sum, left, laid_out);
    } else {
      sum.addmm_(left, matrix);
    }
  }
};

struct VocabularyLoss : torch::autograd::Function<VocabularyLoss> {
  static variable_list forward(AutogradContext* context, const Tensor& hidden, const Tensor& weight, const Tensor& targets,
                               int64_t chunk, bool onednn, bool for_training) {
    TORCH_CHECK(chunk > 0 && targets.size(0) == hidden.size(0));
    const Factor onward(weight.t(), onednn), back(weight, onednn && for_training);
    Tensor losses = at::empty({hidden.size(0), 1}, hidden.options()), d_hidden = at::empty_like(hidden), d_weight;
    for (int64_t first = 0; first < hidden.size(0); first += chunk) {
      const auto rows = [&](const Tensor& all) { return all.slice(0, first, first + chunk); };
      const Tensor ids = rows(targets).unsqueeze(1);
      const Tensor logs = onward.after(rows(hidden)).log_softmax(1);  // [token of the chunk, vocabulary]
      rows(losses).copy_(-logs.gather(1, ids));
      if (!for_training) continue;
      const Tensor d_logits = logs.exp_().scatter_add_(1, ids, at::full(ids.sizes(), -1, logs.options()));
      rows(d_hidden).copy_(back.after(d_logits));
      Factor(rows(hidden), onednn).add_after(d_logits.t(), d_weight);
    }
    losses = losses.squeeze(1);
    context->save_for_backward({d_hidden, d_weight});
    context->mark_non_differentiable({losses});
    return {losses.sum(), losses};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    return {saved[0].mul_(gradients[0]), saved[1].mul_(gradients[0]), Tensor(), Tensor(), Tensor(), Tensor()};
  }
};

}  // namespace

extern "C" const char* espalier_vocabulary_loss(const Tensor* const* in, int64_t chunk, bool onednn, Tensor** out) {
  return guarded([&] {
    const variable_list results = VocabularyLoss::apply(*in[0], *in[1], *in[2], chunk, onednn, c10::GradMode::is_enabled());
    out[0] = new Tensor(results[0]);
    out[1] = new Tensor(results[1]);
  });
}
