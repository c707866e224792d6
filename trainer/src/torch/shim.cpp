// What libtorch has and tch does not expose. See shim/mod.rs.

#include "shim.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/_foreach_zero.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/custom_function.h>

#include <climits>
#ifdef __GLIBC__
#include <malloc.h>
#endif

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct AdamwStep {
  double lr, beta1, beta2, epsilon, weight_decay;
};

namespace {

variable_list listed(const Tensor* const* tensors, size_t count) {
  variable_list list;
  for (size_t i = 0; i < count; ++i) list.push_back(*tensors[i]);
  return list;
}

variable_list converted(at::TensorList tensors, at::ScalarType type) {
  variable_list results;
  for (const Tensor& tensor : tensors) results.push_back(at::empty(tensor.sizes(), tensor.options().dtype(type)));
  at::_foreach_copy_(results, tensors);
  return results;
}

// One launch for all the tensors, each way.
struct ToBf16 : torch::autograd::Function<ToBf16> {
  static variable_list forward(AutogradContext*, at::TensorList tensors) { return converted(tensors, at::kBFloat16); }
  static variable_list backward(AutogradContext*, const variable_list& gradients) { return converted(gradients, at::kFloat); }
};

}  // namespace

extern "C" {

void espalier_keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
#endif
}

void espalier_flush_denormals() { at::Context::setFlushDenormal(true); }

const char* espalier_free_gradients(const Tensor* const* parameters, size_t count) {
  return guarded([&] {
    for (size_t i = 0; i < count; ++i) parameters[i]->mutable_grad().reset();
  });
}

const char* espalier_set_gradient(const Tensor* parameter, const Tensor* gradient) {
  return guarded([&] { parameter->mutable_grad() = *gradient; });
}

const char* espalier_shrink_and_add(const Tensor* const* to, double kept, const Tensor* const* from, const double* rates, size_t count) {
  return guarded([&] {
    for (size_t i = 0; i < count; ++i) (kept == 1 ? *to[i] : to[i]->mul_(kept)).add_(*from[i], rates[i]);
  });
}

const char* espalier_zero_each(const Tensor* const* tensors, size_t count) {
  return guarded([&] { at::_foreach_zero_(listed(tensors, count)); });
}

const char* espalier_copy_each(const Tensor* const* to, const Tensor* const* from, size_t count) {
  return guarded([&] { at::_foreach_copy_(listed(to, count), listed(from, count)); });
}

const char* espalier_to_bf16(const Tensor* const* tensors, size_t count, Tensor** out) {
  return guarded([&] {
    const variable_list inputs = listed(tensors, count);
    for (const Tensor& result : ToBf16::apply(at::TensorList(inputs))) *out++ = new Tensor(result);
  });
}

const char* espalier_gradient_norm(const Tensor* const* gradients, size_t count, Tensor** out) {
  return guarded([&] { *out = new Tensor(at::linalg_vector_norm(at::stack(at::_foreach_norm(listed(gradients, count))))); });
}

const char* espalier_adamw_step(const Tensor* const* triples, size_t count, const Tensor* step, const Tensor* divisor,
                                const AdamwStep* settings) {
  return guarded([&] {
    const c10::NoGradGuard no_grad;
    std::vector<Tensor> parameters, gradients, means, squares;
    for (size_t i = 0; i < count; ++i) {
      parameters.push_back(*triples[3 * i]);
      gradients.push_back(triples[3 * i]->grad());
      means.push_back(*triples[3 * i + 1]);
      squares.push_back(*triples[3 * i + 2]);
    }
    at::_fused_adamw_(parameters, gradients, means, squares, {}, std::vector<Tensor>(count, *step), settings->lr,
                      settings->beta1, settings->beta2, settings->weight_decay, settings->epsilon,
                      /*amsgrad=*/false, /*maximize=*/false, divisor ? std::optional(*divisor) : std::nullopt);
  });
}
}
