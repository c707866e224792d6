// The fused LSTM cell, which PyTorch has only for GPUs. Gates are in its order: input, forget, candidate, output.

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <torch/library.h>

#include "standin.h"

namespace standin {
namespace {

using Three = std::tuple<Tensor, Tensor, Tensor>;

Tensor or_zeros(const std::optional<Tensor>& given, const Tensor& like) {
  return given && given->defined() ? *given : like.new_zeros(like.sizes());
}

// Gives the states, the memories, and the activated gates, which the backward pass needs.
Three forward(const Tensor& of_input, const Tensor& of_state, const Tensor& earlier, const std::optional<Tensor>& input_bias,
              const std::optional<Tensor>& state_bias) {
  TORCH_CHECK(of_input.dim() == 2 && of_input.sizes() == of_state.sizes() && earlier.dim() == 2 && 4 * earlier.numel() == of_input.numel(),
              "stand-in: the LSTM cell takes two matrices of gates, and one of a quarter of their size");
  TORCH_CHECK(of_input.is_floating_point() && of_state.dtype() == of_input.dtype() && earlier.dtype() == of_input.dtype(),
              "stand-in: the LSTM cell takes one floating-point dtype");
  const auto sums = (of_input + of_state + or_zeros(input_bias, of_input) + or_zeros(state_bias, of_input)).chunk(4, 1);
  const Tensor in = sums[0].sigmoid(), forget = sums[1].sigmoid(), candidate = sums[2].tanh(), out = sums[3].sigmoid();
  const Tensor memories = forget * earlier + in * candidate;
  return {out * memories.tanh(), memories, at::cat({in, forget, candidate, out}, 1)};
}

// Gives the gradients of the gates, the earlier memories and the bias.
Three backward(const std::optional<Tensor>& given_d_states, const std::optional<Tensor>& given_d_memories, const Tensor& earlier,
               const Tensor& memories, const Tensor& activated, bool has_bias) {
  const Tensor d_states = or_zeros(given_d_states, memories), d_memories = or_zeros(given_d_memories, memories);
  for (const Tensor& part : {d_states, d_memories, earlier}) {
    TORCH_CHECK(part.dim() == 2 && part.sizes() == memories.sizes() && part.dtype() == memories.dtype(),
                "stand-in: the LSTM cell's backward pass takes matrices of one shape and dtype");
  }
  const auto gates = activated.chunk(4, 1);
  const Tensor &in = gates[0], &forget = gates[1], &candidate = gates[2], &out = gates[3], shown = memories.tanh();
  const Tensor d_kept = d_memories + d_states * out * (1 - shown * shown);
  const Tensor d_gates = at::cat({d_kept * candidate * in * (1 - in), d_kept * earlier * forget * (1 - forget),
                                  d_kept * in * (1 - candidate * candidate), d_states * shown * out * (1 - out)},
                                 1);
  return {d_gates, d_kept * forget, has_bias ? d_gates.sum(0) : Tensor()};
}

// operators.cpp makes CUDA kernels of these, as of the CPU's own.
TORCH_LIBRARY_IMPL(aten, CPU, library) {
  library.impl("_thnn_fused_lstm_cell", forward);
  library.impl("_thnn_fused_lstm_cell_backward_impl", backward);
}

}  // namespace
}  // namespace standin
