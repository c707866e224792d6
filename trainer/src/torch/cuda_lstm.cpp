// LSTMs over a forest on a GPU, where the time goes into launches. A level takes four each way, or fewer if it is aligned.
// Autograd would take thirteen, as it finds the weights' gradient level by level and scatters into new zeros.

#include <ATen/ops/_thnn_fused_lstm_cell.h>
#include <ATen/ops/_thnn_fused_lstm_cell_backward_impl.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/custom_function.h>

#include "shim.h"

// `Level` in shim/cuda.rs.
struct ForestLevel {
  int64_t nodes;
  bool is_aligned;
};

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Everything is [node, LSTM, values]. The cell takes that as a matrix, and the products by LSTM, both without a copy.
Tensor rows(const Tensor& values) { return values.flatten(0, 1); }
Tensor by_lstm(const Tensor& values) { return values.transpose(0, 1); }

// Where each level has its tensors among the saved ones.
enum Saved { EARLIER, MEMORIES, ACTIVATED, FOR_A_LEVEL };

struct ForestLstm : torch::autograd::Function<ForestLstm> {
  static Tensor forward(AutogradContext* context, const Tensor& inputs, const Tensor& weights, const Tensor& parents,
                        c10::ArrayRef<ForestLevel> levels) {
    const int64_t lstms = weights.size(0), width = weights.size(2);
    variable_list states, continued, saved;
    std::vector<bool> aligned;
    Tensor memories;
    int64_t first = 0;
    for (const auto [nodes, is_aligned] : levels) {
      Tensor recurrent = inputs.new_empty({nodes, lstms, 4 * width}), earlier;
      if (first == 0) {
        earlier = recurrent.zero_().view({-1, lstms, width}).narrow(0, 0, nodes);
      } else {
        const auto of_parents = [&, nodes = nodes, is_aligned = is_aligned](const Tensor& above) {
          return is_aligned ? above.narrow(0, 0, nodes) : above.index_select(0, parents.narrow(0, first, nodes));
        };
        Tensor products = by_lstm(recurrent);
        at::bmm_out(products, by_lstm(continued.emplace_back(of_parents(states.back()))), weights.mT());
        earlier = of_parents(memories);
      }
      const auto [state, memory, activated] = at::_thnn_fused_lstm_cell(rows(inputs.narrow(0, first, nodes)), rows(recurrent), rows(earlier));
      states.push_back(state.view({nodes, lstms, width}));
      memories = memory.view({nodes, lstms, width});
      saved.insert(saved.end(), {earlier, memories, activated});
      aligned.push_back(is_aligned);
      first += nodes;
    }
    saved.insert(saved.end(), {weights, parents, continued.empty() ? states[0].narrow(0, 0, 0) : at::cat(continued)});
    context->save_for_backward(saved);
    context->saved_data["aligned"] = aligned;
    return at::cat(states);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor &weights = saved.end()[-3], &parents = saved.end()[-2], &continued = saved.end()[-1];
    const c10::List<bool> aligned = context->saved_data["aligned"].toBoolList();
    const Tensor d_states = gradients[0].clone(at::MemoryFormat::Contiguous), d_memories = d_states.new_zeros(d_states.sizes());
    variable_list d_inputs(aligned.size());
    int64_t first = d_states.size(0);
    for (int64_t depth = aligned.size() - 1; depth >= 0; --depth) {
      const Tensor* own = &saved[FOR_A_LEVEL * depth];
      const int64_t nodes = own[MEMORIES].size(0);
      first -= nodes;
      const auto [d_gates, d_earlier, no_bias] = at::_thnn_fused_lstm_cell_backward_impl(
          rows(d_states.narrow(0, first, nodes)), rows(d_memories.narrow(0, first, nodes)), rows(own[EARLIER]), rows(own[MEMORIES]),
          own[ACTIVATED], /*has_bias=*/false);
      d_inputs[depth] = d_gates.view({nodes, weights.size(0), -1});
      if (depth == 0) break;
      const int64_t nodes_above = own[MEMORIES - FOR_A_LEVEL].size(0);
      const auto above = [&](const Tensor& all) { return all.narrow(0, first - nodes_above, aligned[depth] ? nodes : nodes_above); };
      if (aligned[depth]) {
        by_lstm(above(d_states)).baddbmm_(by_lstm(d_inputs[depth]), weights);
        above(d_memories).copy_(d_earlier.view_as(own[EARLIER]));
      } else {
        above(d_states).index_add_(0, parents.narrow(0, first, nodes), by_lstm(by_lstm(d_inputs[depth]).bmm(weights)));
        above(d_memories).index_add_(0, parents.narrow(0, first, nodes), d_earlier.view_as(own[EARLIER]));
      }
    }
    const Tensor d_all = at::cat(d_inputs), d_continuing = d_all.slice(0, d_inputs[0].size(0));
    return {d_all, by_lstm(d_continuing).mT().bmm(by_lstm(continued)), Tensor(), Tensor()};
  }
};

}  // namespace

extern "C" const char* espalier_cuda_forest_lstm(const Tensor* const* in, const ForestLevel* levels, size_t count, Tensor** out) {
  return guarded([&] { *out = new Tensor(ForestLstm::apply(*in[0], *in[1], *in[2], c10::ArrayRef(levels, count))); });
}

extern "C" const char* espalier_cuda_lstm_cells(const Tensor* const* in, Tensor** out) {
  return guarded([&] {
    const auto [states, memories, activated] = at::_thnn_fused_lstm_cell(*in[0], *in[1], *in[2]);
    out[0] = new Tensor(states);
    out[1] = new Tensor(memories);
  });
}
