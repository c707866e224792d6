// Attention whose weights are written out, for planted layers on any device but a CPU. Autograd would take half as many
// launches again, to convert and permute apart, and to scatter the kept weights' gradient into new zeros.

#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/add.h>
#include <ATen/ops/native_dropout.h>
#include <ATen/ops/native_dropout_backward.h>
#include <torch/csrc/autograd/custom_function.h>

#include "shim.h"

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// In one launch, however it is permuted.
Tensor contiguous_as(const Tensor& values, at::ScalarType type) {
  return values.new_empty(values.sizes(), values.options().dtype(type)).copy_(values);
}

// `qkv` is [row, slot, 3, head, head width], and `mask` is [head or 1, row, query, key]. The products take heads and rows
// as one batch, in f32.
struct WrittenAttention : torch::autograd::Function<WrittenAttention> {
  static variable_list forward(AutogradContext* context, const Tensor& qkv, const Tensor& mask, const Tensor& pairs, double dropout) {
    const int64_t heads = qkv.size(3);
    const Tensor parts = contiguous_as(qkv.permute({2, 3, 0, 1, 4}), at::kFloat).flatten(1, 2);
    Tensor scores = parts[0].bmm(parts[1].mT()).unflatten(0, {heads, -1});
    const Tensor weights = at::add_out(scores, mask, scores, 1 / std::sqrt(qkv.size(4))).softmax(3).flatten(0, 1);
    const auto [dropped, is_kept] = dropout > 0 ? at::native_dropout(weights, dropout, true) : std::tuple(weights, Tensor());
    const Tensor mixed = dropped.bmm(parts[2]).unflatten(0, {heads, -1}).permute({1, 2, 0, 3});
    context->save_for_backward({parts, weights, dropped, is_kept, pairs});
    context->saved_data["dropout"] = dropout;
    return {contiguous_as(mixed, qkv.scalar_type()), weights.view({heads, -1}).index_select(1, pairs)};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor &parts = saved[0], &weights = saved[1], &dropped = saved[2], &is_kept = saved[3], &pairs = saved[4];
    const int64_t heads = gradients[1].size(0);
    const double scale = 1 / std::sqrt(parts.size(3));
    const Tensor d_mixed = contiguous_as(gradients[0].permute({2, 0, 1, 3}), at::kFloat).flatten(0, 1);
    Tensor d_weights = d_mixed.bmm(parts[2].mT());
    if (is_kept.defined()) d_weights = at::native_dropout_backward(d_weights, is_kept, 1 / (1 - context->saved_data["dropout"].toDouble()));
    d_weights.view({heads, -1}).index_add_(1, pairs, gradients[1]);
    const Tensor d_scores = at::_softmax_backward_data(d_weights, weights, 2, at::kFloat), d_parts = parts.new_empty(parts.sizes());
    // With a factor of 0, what was there is not read.
    d_parts[0].baddbmm_(d_scores, parts[1], 0, scale);
    d_parts[1].baddbmm_(d_scores.mT(), parts[0], 0, scale);
    d_parts[2].baddbmm_(dropped.mT(), d_mixed, 0, 1);
    const Tensor d_qkv = contiguous_as(d_parts.unflatten(1, {heads, -1}).permute({2, 3, 0, 1, 4}), gradients[0].scalar_type());
    return {d_qkv, context->needs_input_grad(1) ? d_scores.unflatten(0, {heads, -1}) : Tensor(), Tensor(), Tensor()};
  }
};

}  // namespace

extern "C" const char* espalier_written_attention(const Tensor* const* in, double dropout, Tensor** out) {
  return guarded([&] {
    for (const Tensor& result : WrittenAttention::apply(*in[0], *in[1], *in[2], dropout)) *out++ = new Tensor(result);
  });
}
