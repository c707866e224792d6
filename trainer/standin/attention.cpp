// The memory-efficient attention, which is the fused kernel that CUDA takes where there is a mask. The rules are those of
// PyTorch's sdp_utils.cpp, kernel_forward.h and kernel_backward.h, and the mathematics is the plain one.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/SDPBackend.h>
#include <ATen/TensorOperators.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include "standin.h"

namespace standin {
namespace {

using Four = std::tuple<Tensor, Tensor, Tensor, Tensor>;

bool is_ampere_or_later() { return capability().first >= 8; }

// In elements. Tensor cores load 16 bytes at a time, and take f32 only from Ampere on.
int64_t alignment(const Tensor& query) { return query.itemsize() == 4 && !is_ampere_or_later() ? 1 : 16 / query.itemsize(); }

// Whatever fails here goes to the unfused operators. Whatever passes here and fails `check` is an error.
int64_t choose(const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>&, double, bool,
               std::optional<double>, bool) {
  const at::ScalarType type = query.scalar_type();
  bool is_fused = type == at::kFloat || type == at::kHalf || (type == at::kBFloat16 && is_ampere_or_later());
  for (const Tensor& part : {query, key, value}) {
    is_fused = is_fused && part.dim() == 4 && part.size(0) == query.size(0) && part.size(1) == query.size(1) && part.size(2) > 0 &&
               part.size(3) % alignment(query) == 0 && part.stride(3) == 1;
  }
  return int64_t(is_fused ? at::SDPBackend::efficient_attention : at::SDPBackend::math);
}

void check(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  TORCH_CHECK(query.size(0) < 1 << 16 && query.size(1) < 1 << 16, "stand-in: attention's grid has too many rows or heads");
  for (const auto& [name, part] : {std::pair{"query", query}, {"key", key}, {"value", value}, {"mask", mask}}) {
    if (!part.defined()) continue;
    TORCH_CHECK(part.dtype() == query.dtype(), "stand-in: attention's ", name, " must have the query's dtype");
    const auto is_aligned = [&](int64_t elements) { return elements % alignment(query) == 0; };
    TORCH_CHECK(part.dim() == 4 && part.stride(3) == 1 && is_aligned(part.storage_offset()) && is_aligned(part.stride(2)) &&
                    (part.size(0) == 1 || is_aligned(part.stride(0))) && (part.size(1) == 1 || is_aligned(part.stride(1))),
                "stand-in: attention's ", name, " is not aligned");
  }
  const std::vector<int64_t> scores = {query.size(0), query.size(1), query.size(2), key.size(2)};
  TORCH_CHECK(!mask.defined() || mask.sizes() == scores, "stand-in: attention's mask must have the scores' shape");
}

double scale_of(const Tensor& query, std::optional<double> scale) { return scale.value_or(1 / std::sqrt(query.size(3))); }

// [row, head, query, key], in f32. A query that sees no key has weights of 0.
Tensor weights_of(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal, std::optional<double> scale) {
  Tensor scores = query.to(at::kFloat).matmul(key.to(at::kFloat).transpose(2, 3)).mul_(scale_of(query, scale));
  if (mask.defined()) scores.add_(mask);
  if (is_causal) scores.add_(scores.new_full({query.size(2), key.size(2)}, -INFINITY).triu(1));
  return scores.softmax(3).masked_fill_(scores.amax(3, true).isneginf(), 0);
}

// What each weight is multiplied by. The backward pass draws it again from the seed.
Tensor kept(const Tensor& weights, double dropout, const Tensor& seed) {
  if (dropout == 0) return weights.new_ones({});
  return weights.new_empty(weights.sizes()).bernoulli_(1 - dropout, at::detail::createCPUGenerator(seed.item<int64_t>())).div_(1 - dropout);
}

// The kernel writes [row, position, head, width], which decides whether a later reshape copies.
Tensor as_written(const Tensor& result, const Tensor& query) { return result.to(query.dtype()).transpose(1, 2).contiguous().transpose(1, 2); }

Four forward(const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>& given_mask, bool for_backward,
             double dropout, bool is_causal, std::optional<double> scale) {
  const Tensor mask = given_mask.value_or(Tensor());
  check(query, key, value, mask);
  const Tensor seed = dropout > 0 ? at::randint(1L << 32, {}, at::kLong) : at::zeros({}, at::kLong);
  const Tensor weights = weights_of(query, key, mask, is_causal, scale);
  const Tensor mixed = (weights * kept(weights, dropout, seed)).matmul(value.to(at::kFloat));
  // Only the shape of the rows' log-sum-exps matters here.
  const Tensor normalizers = at::zeros({query.size(0), query.size(1), for_backward ? query.size(2) : 0});
  return {as_written(mixed, query), normalizers, seed, at::zeros({}, at::kLong)};
}

Four backward(const Tensor& d_out, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, const Tensor&,
              const Tensor& normalizers, const Tensor& seed, const Tensor&, double dropout, std::array<bool, 4> is_wanted,
              bool is_causal, std::optional<double> scale) {
  check(query, key, value, mask);
  TORCH_CHECK(normalizers.size(2) > 0, "stand-in: attention has a backward pass only if a query, key or value needs a gradient");
  const Tensor weights = weights_of(query, key, mask, is_causal, scale), factors = kept(weights, dropout, seed);
  const Tensor d_mixed = d_out.to(at::kFloat), d_weights = d_mixed.matmul(value.to(at::kFloat).transpose(2, 3)) * factors;
  const Tensor d_scores = weights * (d_weights - (weights * d_weights).sum(3, true)), d_products = d_scores * scale_of(query, scale);
  return {as_written(d_products.matmul(key.to(at::kFloat)), query),
          as_written(d_products.transpose(2, 3).matmul(query.to(at::kFloat)), query),
          as_written((weights * factors).transpose(2, 3).matmul(d_mixed), query),
          is_wanted[3] ? d_scores.to(query.dtype()) : Tensor()};
}

const at::native::RegisterCUDADispatch choice(at::native::_fused_sdp_choice_stub, choose);

// operators.cpp makes CUDA kernels of these, as of the CPU's own.
TORCH_LIBRARY_IMPL(aten, CPU, library) {
  library.impl("_scaled_dot_product_efficient_attention", forward);
  library.impl("_scaled_dot_product_efficient_attention_backward", backward);
}

}  // namespace
}  // namespace standin
