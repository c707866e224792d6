// An LSTM over a forest on a CPU: each node continues its parent's state, and siblings share their parent's product.
// Gates are in PyTorch's order: input, forget, candidate, output.

#include <ATen/Parallel.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/custom_function.h>

#include "activations.h"
#include "product.h"
#include "shim.h"

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t NODES_FOR_A_THREAD = 8;

CLONED_FOR("avx512f", "fma")
void cell(int64_t width, const float* input, const float* recurrent, const float* earlier, float* gates, float* memory,
          float* state) {
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) {
    const int64_t f = i + width, g = f + width, o = g + width;
    const float in = fast_sigmoid(input[i] + recurrent[i]), forget = fast_sigmoid(input[f] + recurrent[f]);
    const float candidate = fast_tanh(input[g] + recurrent[g]), out = fast_sigmoid(input[o] + recurrent[o]);
    const float kept = forget * earlier[i] + in * candidate;
    gates[i] = in, gates[f] = forget, gates[g] = candidate, gates[o] = out;
    memory[i] = kept, state[i] = out * fast_tanh(kept);
  }
}

// Writes `d_input`, and adds to the parent's `d_recurrent` and `d_earlier`.
CLONED_FOR("avx512f", "fma")
void cell_backward(int64_t width, const float* gates, const float* earlier, const float* memory, const float* d_memory,
                   const float* d_state, float* d_input, float* d_recurrent, float* d_earlier) {
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) {
    const int64_t f = i + width, g = f + width, o = g + width;
    const float in = gates[i], forget = gates[f], candidate = gates[g], out = gates[o], shown = fast_tanh(memory[i]);
    const float d_kept = d_memory[i] + d_state[i] * out * (1 - shown * shown);
    d_recurrent[i] += d_input[i] = d_kept * candidate * in * (1 - in);
    d_recurrent[f] += d_input[f] = d_kept * earlier[i] * forget * (1 - forget);
    d_recurrent[g] += d_input[g] = d_kept * in * (1 - candidate * candidate);
    d_recurrent[o] += d_input[o] = d_state[i] * shown * out * (1 - out);
    d_earlier[i] += d_kept * forget;
  }
}

struct Rows {
  float* values;
  int64_t count, width;

  Rows(const Tensor& matrix) : values(matrix.data_ptr<float>()), count(matrix.size(0)), width(matrix.size(1)) {
    TORCH_CHECK(matrix.is_cpu() && matrix.is_contiguous());
  }
  float* operator[](int64_t row) const {
    TORCH_CHECK(0 <= row && row < count);
    return values + row * width;
  }
};

at::IntArrayRef integers(const Tensor& list) {
  TORCH_CHECK(list.is_cpu() && list.is_contiguous());
  return {list.const_data_ptr<int64_t>(), static_cast<size_t>(list.numel())};
}

// The nodes of one depth, as families of siblings. Each root is a family of its own.
struct Level {
  std::vector<int64_t> parents, starts;

  bool has_roots() const { return parents[0] < 0; }

  // Families write apart, also on the way back.
  template <typename Work>
  void for_each_node(Work work) const {
    at::parallel_for(0, parents.size(), NODES_FOR_A_THREAD, [&](int64_t begin, int64_t end) {
      for (int64_t family = begin; family < end; ++family) {
        for (int64_t node = starts[family]; node < starts[family + 1]; ++node) work(node, family);
      }
    });
  }
};

// Nodes come breadth first, so their parents never decrease. A root's is -1.
std::vector<Level> levels_of(const Tensor& parent_list) {
  const at::IntArrayRef parents = integers(parent_list);
  std::vector<Level> levels;
  for (int64_t node = 0; node < parent_list.numel(); ++node) {
    const int64_t parent = parents[node], before = node > 0 ? parents[node - 1] : -1;
    TORCH_CHECK(before <= parent && parent < node, "the forest is not in breadth-first order");
    if (levels.empty() || parent >= levels.back().starts[0]) levels.push_back({{}, {node}});
    Level& level = levels.back();
    if (parent < 0 || parent != before) level.parents.push_back(parent), level.starts.push_back(node);
    level.starts.back() = node + 1;
  }
  return levels;
}

struct ForestLstm : torch::autograd::Function<ForestLstm> {
  static Tensor forward(AutogradContext* context, const Tensor& inputs, const Tensor& parents, const Tensor& weight,
                        const Tensor& onward, const Tensor& back) {
    const int64_t nodes = parents.numel(), width = weight.size(1);
    TORCH_CHECK(inputs.size(0) == nodes && inputs.size(1) == 4 * width && weight.size(0) == 4 * width);
    const auto matrix = [&](int64_t columns) { return at::empty({nodes, columns}, inputs.options()); };
    const Tensor gates = matrix(4 * width), memories = matrix(width), states = matrix(width);
    const Rows input(inputs), gate(gates), memory(memories), state(states);
    const std::vector<float> zeros(4 * width);
    std::vector<Tensor> continued{at::empty({0, width}, inputs.options())};
    for (const Level& level : levels_of(parents)) {
      const bool roots = level.has_roots();
      if (!roots) continued.push_back(states.index_select(0, at::tensor(level.parents)));
      const Tensor products = product(continued.back(), onward, 4 * width);
      const Rows recurrent(products);
      level.for_each_node([&](int64_t node, int64_t family) {
        cell(width, input[node], roots ? zeros.data() : recurrent[family],
             roots ? zeros.data() : memory[level.parents[family]], gate[node], memory[node], state[node]);
      });
    }
    context->save_for_backward({parents, back, gates, memories, at::cat(continued)});
    return states;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor &parents = saved[0], &back = saved[1], &gates = saved[2], &memories = saved[3], &continued = saved[4];
    const int64_t width = memories.size(1);
    const auto zeros = [&](int64_t rows, int64_t columns) { return at::zeros({rows, columns}, gates.options()); };
    const Tensor d_states = gradients[0].clone(at::MemoryFormat::Contiguous), d_memories = zeros(gates.size(0), width);
    const Tensor d_inputs = at::empty(gates.sizes(), gates.options()), d_products = zeros(continued.size(0), 4 * width);
    const Rows gate(gates), memory(memories), d_state(d_states), d_memory(d_memories), d_input(d_inputs);
    const std::vector<float> nothing(width);
    const std::vector<Level> levels = levels_of(parents);
    int64_t first = continued.size(0);
    for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
      const bool roots = level->has_roots();
      const int64_t families = level->parents.size();
      const Tensor d_level = roots ? zeros(families, 4 * width) : d_products.narrow(0, first -= families, families);
      const Tensor unused = zeros(roots ? families : 0, width);
      const Rows d_recurrent(d_level), d_nothing(unused);
      level->for_each_node([&](int64_t node, int64_t family) {
        const int64_t parent = level->parents[family];
        cell_backward(width, gate[node], roots ? nothing.data() : memory[parent], memory[node], d_memory[node],
                      d_state[node], d_input[node], d_recurrent[family], roots ? d_nothing[family] : d_memory[parent]);
      });
      if (!roots) d_states.index_add_(0, at::tensor(level->parents), product(d_level, back, width));
    }
    return {d_inputs, Tensor(), weight_gradient(d_products, continued), Tensor(), Tensor()};
  }
};

}  // namespace

extern "C" const char* espalier_cpu_forest_lstm(const Tensor* const* in, Tensor** out) {
  return guarded([&] { *out = new Tensor(ForestLstm::apply(*in[0], *in[1], *in[2], *in[3], *in[4])); });
}

extern "C" const char* espalier_cpu_lstm_cells(const Tensor* const* in, Tensor** out) {
  return guarded([&] {
    const Rows input(*in[0]), recurrent(*in[2]), earlier(*in[3]);
    const at::IntArrayRef input_rows = integers(*in[1]), parents = integers(*in[4]);
    const int64_t nodes = parents.size(), width = earlier.width;
    TORCH_CHECK(input_rows.size() == parents.size() && input.width == 4 * width && recurrent.width == 4 * width);
    const Tensor states = at::empty({nodes, width}, in[0]->options()), memories = at::empty({nodes, width}, in[0]->options());
    const Rows state(states), memory(memories);
    at::parallel_for(0, nodes, NODES_FOR_A_THREAD, [&](int64_t begin, int64_t end) {
      std::vector<float> gates(4 * width);
      for (int64_t node = begin; node < end; ++node) {
        cell(width, input[input_rows[node]], recurrent[parents[node]], earlier[parents[node]], gates.data(), memory[node],
             state[node]);
      }
    });
    out[0] = new Tensor(states);
    out[1] = new Tensor(memories);
  });
}
