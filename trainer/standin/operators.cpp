// Every other operator for which PyTorch has a CUDA kernel: the CPU's kernel runs on the same memory, as one launch.
// One for which it has none is left out, and so fails or is decomposed as on a real GPU.

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <set>

#include "standin.h"

namespace standin {
namespace {

using c10::IValue;
using c10::OperatorHandle;
using torch::jit::Stack;

// The Makefile lists them from libtorch's headers.
const std::set<std::string> WITH_A_CUDA_KERNEL = {
#include "cuda_operators.inc"
};

// The value with each of its tensors replaced.
IValue mapped(const IValue& value, const std::function<Tensor(const Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& part : value.toListRef()) list.push_back(mapped(part, change));
  return list;
}

std::vector<Tensor> tensors_in(const IValue& value) {
  std::vector<Tensor> tensors;
  mapped(value, [&](const Tensor& tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

bool is_written(const c10::Argument& argument) { return argument.alias_info() && argument.alias_info()->isWrite(); }

void call_on_cpu(const OperatorHandle& op, Stack* stack) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

// An operator over lists is fused only where each list has dense tensors of one type.
int launches_for(const Stack& arguments, const std::string& name) {
  for (const IValue& argument : name.find("_foreach_") == std::string::npos ? Stack() : arguments) {
    const std::vector<Tensor> list = tensors_in(argument);
    for (const Tensor& tensor : list) {
      if (tensor.dtype() != list[0].dtype() || !tensor.is_non_overlapping_and_dense()) return list.size();
    }
  }
  return 1;
}

struct Operands {
  std::vector<Tensor> read, written;
  std::optional<c10::Device> gpu;

  // Only a number that is read may come from the host.
  Operands(const c10::FunctionSchema& schema, const Stack& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const c10::Argument& argument = schema.arguments()[i];
      for (const Tensor& tensor : tensors_in(arguments[i])) {
        if (tensor.is_cpu() && tensor.dim() == 0 && !arguments[i].isList() && !is_written(argument)) continue;
        TORCH_CHECK(tensor.is_cuda() && tensor.device() == gpu.value_or(tensor.device()),
                    "Expected all tensors to be on the same device, but ", schema.name(), " gets its ", argument.name(), " on ",
                    tensor.device());
        gpu = tensor.device();
        (is_written(argument) ? written : read).push_back(tensor);
      }
    }
    TORCH_CHECK(gpu, "stand-in: ", schema.name(), " makes a tensor from nothing, which is not implemented");
  }
};

// A graph keeps the number that a host tensor had at the capture.
Tensor host_operand(const Tensor& tensor) {
  return tensor.is_cuda() || tensor.unsafeGetTensorImpl()->is_wrapped_number() ? on_host(tensor) : tensor.clone();
}

Stack on_host_all(const Stack& arguments) {
  Stack converted;
  for (const IValue& argument : arguments) converted.push_back(mapped(argument, host_operand));
  return converted;
}

// The CPU's kernel may have given an `out` tensor another shape, and with it other memory.
void follow_resizing(const Tensor& out, const Tensor& computed) {
  if (out.sizes() == computed.sizes() && out.data_ptr() == computed.data_ptr()) return;
  const Tensor values = computed.clone();
  on_host(out.resize_(values.sizes())).copy_(values);
}

void add_to_graph_again(const OperatorHandle& op, const Stack& arguments, const std::vector<Tensor>& results) {
  std::vector<Tensor> places;
  for (const Tensor& result : results) places.push_back(on_host(result));
  const auto kernel = [op, operands = on_host_all(arguments), places] {
    Stack stack = operands;
    call_on_cpu(op, &stack);
    auto place = places.begin();
    for (size_t i = 0; i < stack.size(); ++i) {
      if (is_written(op.schema().returns()[i])) continue;
      for (const Tensor& result : tensors_in(stack[i])) (place++)->copy_(result);
    }
  };
  add_to_graph(kernel, results);
}

void launch(const OperatorHandle& op, Stack* stack) {
  static const bool has_code = capability() >= Version{7, 5};
  TORCH_CHECK(has_code, "CUDA error: no kernel image is available for execution on the device");
  const c10::FunctionSchema& schema = op.schema();
  const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  const Operands operands(schema, arguments);
  const c10::Stream stream = current_stream(*operands.gpu);
  if (op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output)) wait_for(stream, schema.name());
  if (op.hasTag(at::Tag::nondeterministic_seeded)) check_generator_is_free(stream);
  const bool is_captured = before_kernel(stream, operands.read, operands.written);
  count_launches(schema.name(), launches_for(arguments, schema.name()));

  const Stack given = on_host_all(arguments);
  Stack returned = given;
  call_on_cpu(op, &returned);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_written(schema.arguments()[i]) && arguments[i].isTensor()) follow_resizing(arguments[i].toTensor(), given[i].toTensor());
  }
  std::vector<Tensor> results;
  for (size_t i = 0; i < returned.size(); ++i) {
    if (!is_written(schema.returns()[i])) {
      stack->push_back(mapped(returned[i], [&](const Tensor& result) { return results.emplace_back(on_gpu(result, *operands.gpu)); }));
      continue;
    }
    const auto is_it = [&](const IValue& operand) { return operand.isTensor() && operand.is(returned[i]); };
    stack->push_back(arguments.at(std::find_if(given.begin(), given.end(), is_it) - given.begin()));
  }
  if (is_captured) add_to_graph_again(op, arguments, results);
}

// A view only describes memory anew, which the CPU's code does for any device.
bool is_view(const c10::FunctionSchema& schema) {
  return !schema.returns().empty() && schema.returns()[0].alias_info() && !is_written(schema.returns()[0]);
}

// This file is linked last, so the other files have registered their kernels by now.
TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const std::optional<OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || name.getNamespace() != "aten" || op->hasKernelForDispatchKey(c10::DispatchKey::CUDA)) continue;
    // The headers list an operator that works in place under the name of its plain form.
    const std::string family = name.name.substr(6, name.name.size() - 6 - (name.name.back() == '_'));
    const bool runs_on_a_cpu = op->hasKernelForDispatchKey(c10::DispatchKey::CPU) ||
                               (family.rfind("_foreach_", 0) == 0 && name.overload_name.find("out") == std::string::npos);
    if (!runs_on_a_cpu || !WITH_A_CUDA_KERNEL.count(family)) continue;
    library.impl(c10::toString(name).c_str(), is_view(op->schema()) ? torch::CppFunction::makeFromBoxedFunction<&call_on_cpu>()
                                                                    : torch::CppFunction::makeFromBoxedFunction<&launch>());
  }
}

}  // namespace
}  // namespace standin
