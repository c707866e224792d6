// Attention over packed sentences on a CPU. libtorch's own needs padding, and with dropout it writes out
// every weight. This holds one query's weights at a time, and computes them again on the way back.
//
// A pair is a query and one of its keys. Pairs are numbered by sentence, then query, then key. A bias is [head, pair]
// and is added to the scores, and a pair whose bias is -inf costs nothing.

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "activations.h"

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// With the usual width of a head as a constant, the loops are unrolled and the sums stay in registers.
constexpr int64_t USUAL = 64;

INLINED float dot(const float* a, const float* b, int64_t size) {
  float sum = 0;
  int64_t i = 0;
  // GCC adds up the lanes of a `simd reduction` one by one, which takes longer than a head's products.
  using Lanes = float __attribute__((vector_size(32), aligned(4), may_alias));
  Lanes lanes = {};
  for (; i + 8 <= size; i += 8) lanes += *reinterpret_cast<const Lanes*>(a + i) * *reinterpret_cast<const Lanes*>(b + i);
  sum = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
  for (; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

INLINED void add_scaled(float* __restrict to, float factor, const float* __restrict from, int64_t size) {
  for (int64_t i = 0; i < size; ++i) to[i] += factor * from[i];
}

// From scores to weights, in place. `bias` may be null.
template <typename Score>
INLINED void softmax_of(Score score, const float* bias, int64_t keys, float* weights) {
  float largest = -INFINITY, sum = 0;
  for (int64_t k = 0; k < keys; ++k) {
    weights[k] = !bias ? score(k) : bias[k] == -INFINITY ? -INFINITY : score(k) + bias[k];
    largest = std::max(largest, weights[k]);
  }
  // Weights under e^-60 change nothing in f32, and their products would be denormal and slow.
#pragma omp simd reduction(+ : sum)
  for (int64_t k = 0; k < keys; ++k) {
    const float below = weights[k] - largest, weight = exponential(below < -60 ? -60 : below);
    weights[k] = below == -INFINITY ? 0 : weight;
    sum += weights[k];
  }
  for (int64_t k = 0; k < keys; ++k) weights[k] /= sum;
}

const float* floats_or_null(const Tensor& tensor) { return tensor.numel() > 0 ? tensor.const_data_ptr<float>() : nullptr; }

// One head of one sentence.
struct Head {
  const float *qkv, *bias;
  int64_t length, width, size;  // tokens of the sentence; floats of a token, and of a head
  int64_t in, out, pair;        // where it starts in [token, 3 * width], [token, width] and [head, pair]
  float dropout;
  uint64_t seed;
  bool is_causal;

  INLINED int64_t keys(int64_t q) const { return is_causal ? q + 1 : length; }

  // Offsets in [token, 3 * width].
  INLINED int64_t query(int64_t token) const { return in + 3 * width * token; }
  INLINED int64_t key(int64_t token) const { return query(token) + width; }
  INLINED int64_t value(int64_t token) const { return query(token) + 2 * width; }
  INLINED float scale() const { return 1 / std::sqrt(static_cast<float>(size)); }

  INLINED void softmax(int64_t size, int64_t q, int64_t first_pair, float* weights) const {
    const float factor = scale();
    const auto score = [&](int64_t k) __attribute__((always_inline)) { return factor * dot(qkv + query(q), qkv + key(k), size); };
    softmax_of(score, bias ? bias + first_pair : nullptr, keys(q), weights);
  }

  // Dropout's factor is a SplitMix64 hash of the pair's number, so no mask is stored.
  INLINED float kept(int64_t number) const {
    if (dropout == 0) return 1;
    uint64_t bits = seed + 0x9e3779b97f4a7c15 * static_cast<uint64_t>(number);
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return static_cast<int32_t>(bits >> 40) * 0x1p-24f < dropout ? 0 : 1 / (1 - dropout);
  }
};

// `sum` has room for one head, here and in the next.
INLINED void mix(const Head& head, int64_t size, float* __restrict sum, float* mixed, float* all_weights) {
  std::vector<float> row(head.length);
  for (int64_t q = 0, pair = head.pair; q < head.length; pair += head.keys(q++)) {
    float* weights = all_weights ? all_weights + pair : row.data();
    head.softmax(size, q, pair, weights);
    std::fill_n(sum, size, 0.0f);
    for (int64_t k = 0; k < head.keys(q); ++k) {
      if (weights[k] != 0) add_scaled(sum, weights[k] * head.kept(pair + k), head.qkv + head.value(k), size);
    }
    std::copy_n(sum, size, mixed + head.out + q * head.width);
  }
}

INLINED void mix_backward(const Head& head, int64_t size, float* __restrict sum, const float* d_mixed,
                          const float* d_all_weights, float* d_qkv, float* d_bias) {
  std::vector<float> weights(head.length), d_weights(head.length);
  const float scale = head.scale();
  for (int64_t q = 0, pair = head.pair; q < head.length; pair += head.keys(q++)) {
    const float* d_out = d_mixed + head.out + q * head.width;
    head.softmax(size, q, pair, weights.data());
    for (int64_t k = 0; k < head.keys(q); ++k) {
      if (weights[k] == 0) continue;
      const float kept = head.kept(pair + k);
      d_weights[k] = kept * dot(d_out, head.qkv + head.value(k), size) + (d_all_weights ? d_all_weights[pair + k] : 0);
      add_scaled(d_qkv + head.value(k), kept * weights[k], d_out, size);
    }
    const float mean = dot(weights.data(), d_weights.data(), head.keys(q));
    std::fill_n(sum, size, 0.0f);
    for (int64_t k = 0; k < head.keys(q); ++k) {
      if (weights[k] == 0) continue;
      if (d_bias) d_bias[pair + k] = weights[k] * (d_weights[k] - mean);
      const float d_score = scale * weights[k] * (d_weights[k] - mean);
      add_scaled(sum, d_score, head.qkv + head.key(k), size);
      add_scaled(d_qkv + head.key(k), d_score, head.qkv + head.query(q), size);
    }
    std::copy_n(sum, size, d_qkv + head.query(q));
  }
}

CLONED_FOR("avx512f", "fma") void mix(const Head head, float* mixed, float* all_weights) {
  float sum[USUAL];
  if (head.size == USUAL) return mix(head, USUAL, sum, mixed, all_weights);
  if (head.size == USUAL / 2) return mix(head, USUAL / 2, sum, mixed, all_weights);
  mix(head, head.size, std::vector<float>(head.size).data(), mixed, all_weights);
}

CLONED_FOR("avx512f", "fma")
void mix_backward(const Head head, const float* d_mixed, const float* d_all_weights, float* d_qkv, float* d_bias) {
  float sum[USUAL];
  if (head.size == USUAL) return mix_backward(head, USUAL, sum, d_mixed, d_all_weights, d_qkv, d_bias);
  if (head.size == USUAL / 2) return mix_backward(head, USUAL / 2, sum, d_mixed, d_all_weights, d_qkv, d_bias);
  mix_backward(head, head.size, std::vector<float>(head.size).data(), d_mixed, d_all_weights, d_qkv, d_bias);
}

struct Batch {
  std::vector<Head> heads;
  int64_t pairs = 0;

  Batch(const Tensor& qkv, const Tensor& lengths, const Tensor& bias, int64_t head_count, double dropout, int64_t seed,
        bool is_causal) {
    TORCH_CHECK(qkv.is_cpu() && qkv.dim() == 2 && qkv.is_contiguous() && qkv.size(1) % (3 * head_count) == 0);
    TORCH_CHECK(lengths.is_cpu() && lengths.is_contiguous());
    const at::IntArrayRef sentences(lengths.const_data_ptr<int64_t>(), lengths.numel());
    const int64_t width = qkv.size(1) / 3, size = width / head_count;
    const auto pairs_of = [&](int64_t length) { return is_causal ? length * (length + 1) / 2 : length * length; };
    for (const int64_t length : sentences) pairs += pairs_of(length);
    TORCH_CHECK(bias.numel() == 0 || (bias.is_cpu() && bias.is_contiguous() && bias.numel() == head_count * pairs));
    int64_t token = 0, pair = 0;
    for (const int64_t length : sentences) {
      TORCH_CHECK(length > 0);
      for (int64_t h = 0; h < head_count; ++h) {
        heads.push_back({qkv.const_data_ptr<float>(), floats_or_null(bias), length, width, size, 3 * width * token + h * size,
                         width * token + h * size, h * pairs + pair, static_cast<float>(dropout),
                         static_cast<uint64_t>(seed), is_causal});
      }
      token += length;
      pair += pairs_of(length);
    }
    TORCH_CHECK(token == qkv.size(0), "the sentences' lengths do not add up to the tokens");
  }

  // Costs differ widely, so each thread takes the next head. Heads write apart, so the order changes nothing.
  template <typename Work>
  void for_each_head(Work work) const {
    std::atomic<size_t> next = 0;
    at::parallel_for(0, at::get_num_threads(), 1, [&](int64_t, int64_t) {
      for (size_t i; (i = next++) < heads.size();) work(heads[i]);
    });
  }
};

struct Attention : torch::autograd::Function<Attention> {
  static variable_list forward(AutogradContext* context, const Tensor& qkv, const Tensor& lengths, const Tensor& bias,
                               int64_t heads, double dropout, bool keep_weights, bool is_causal) {
    const int64_t seed = dropout > 0 ? at::empty({}, at::kLong).random_().item<int64_t>() : 0;
    const Batch batch(qkv, lengths, bias, heads, dropout, seed, is_causal);
    Tensor mixed = at::empty({qkv.size(0), qkv.size(1) / 3}, qkv.options());
    Tensor weights = at::empty({heads, keep_weights ? batch.pairs : 0}, qkv.options());
    float *to_mixed = mixed.data_ptr<float>(), *to_weights = keep_weights ? weights.data_ptr<float>() : nullptr;
    batch.for_each_head([&](const Head& head) { mix(head, to_mixed, to_weights); });
    context->save_for_backward({qkv, lengths, bias});
    context->saved_data["dropout"] = dropout;
    context->saved_data["seed"] = seed;
    context->saved_data["is_causal"] = is_causal;
    return {mixed, weights};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor d_mixed = gradients[0].contiguous(), d_weights = gradients[1].contiguous();
    const Batch batch(saved[0], saved[1], saved[2], d_weights.size(0), context->saved_data["dropout"].toDouble(),
                      context->saved_data["seed"].toInt(), context->saved_data["is_causal"].toBool());
    Tensor d_qkv = at::zeros(saved[0].sizes(), saved[0].options());
    const float* from_mixed = d_mixed.const_data_ptr<float>();
    const float* from_weights = floats_or_null(d_weights);
    Tensor d_bias = saved[2].requires_grad() ? at::zeros(saved[2].sizes(), saved[2].options()) : Tensor();
    float *to_qkv = d_qkv.data_ptr<float>(), *to_bias = d_bias.defined() ? d_bias.data_ptr<float>() : nullptr;
    batch.for_each_head([&](const Head& head) { mix_backward(head, from_mixed, from_weights, to_qkv, to_bias); });
    return {d_qkv, Tensor(), d_bias, Tensor(), Tensor(), Tensor(), Tensor()};
  }
};

// One query of a search, whose keys and values lie wherever `slots` says in `stored`: [slot, 2 * width].
struct StoredQuery {
  const float *query, *stored, *bias;
  const int64_t* slots;
  int64_t keys, pairs, width, heads;

  // `sum` has room for one head.
  INLINED void mix(int64_t size, float* __restrict sum, float* __restrict weights, float* mixed) const {
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    for (int64_t h = 0; h < heads; ++h) {
      const float* own = stored + h * size;
      const auto score = [&](int64_t k) __attribute__((always_inline)) {
        return scale * dot(query + h * size, own + 2 * width * slots[k], size);
      };
      softmax_of(score, bias ? bias + h * pairs : nullptr, keys, weights);
      std::fill_n(sum, size, 0.0f);
      for (int64_t k = 0; k < keys; ++k) {
        if (weights[k] != 0) add_scaled(sum, weights[k], own + 2 * width * slots[k] + width, size);
      }
      std::copy_n(sum, size, mixed + h * size);
    }
  }
};

CLONED_FOR("avx512f", "fma") void mix_stored(const StoredQuery query, float* mixed) {
  const int64_t size = query.width / query.heads;
  std::vector<float> room(query.keys + size);
  float sum[USUAL];
  if (size == USUAL) return query.mix(USUAL, sum, room.data(), mixed);
  query.mix(size, room.data() + query.keys, room.data(), mixed);
}

}  // namespace

extern "C" const char* espalier_cpu_attention(const Tensor* qkv, const Tensor* lengths, const Tensor* bias, int64_t heads,
                                              double dropout, bool keep_weights, bool is_causal, Tensor** out) {
  return guarded([&] {
    const variable_list results =
        Attention::apply(qkv->contiguous(), *lengths, bias->contiguous(), heads, dropout, keep_weights, is_causal);
    out[0] = new Tensor(results[0]);
    out[1] = new Tensor(results[1]);
  });
}

extern "C" const char* espalier_cpu_stored_attention(const Tensor* const* in, int64_t heads, Tensor** out) {
  return guarded([&] {
    const Tensor &queries = *in[0], &stored = *in[1], &slots = *in[2], &bounds = *in[3], bias = in[4]->contiguous();
    const int64_t count = queries.size(0), width = queries.size(1), pairs = slots.numel();
    TORCH_CHECK(queries.is_cpu() && queries.stride(1) == 1 && stored.is_contiguous() && stored.size(1) == 2 * width);
    TORCH_CHECK(slots.is_contiguous() && bounds.is_contiguous() && bounds.numel() == count + 1);
    const int64_t *slot = slots.const_data_ptr<int64_t>(), *bound = bounds.const_data_ptr<int64_t>(), held = stored.size(0);
    TORCH_CHECK(bound[0] == 0 && bound[count] == pairs && std::is_sorted(bound, bound + count + 1));
    TORCH_CHECK(std::all_of(slot, slot + pairs, [&](int64_t at) { return 0 <= at && at < held; }));
    TORCH_CHECK(bias.numel() == 0 || bias.numel() == heads * pairs);
    Tensor mixed = at::empty({count, width}, queries.options());
    const float *query = queries.const_data_ptr<float>(), *from = stored.const_data_ptr<float>(), *added = floats_or_null(bias);
    float* to = mixed.data_ptr<float>();
    at::parallel_for(0, count, 8, [&](int64_t begin, int64_t end) {
      for (int64_t q = begin; q < end; ++q) {
        mix_stored({query + q * queries.stride(0), from, added ? added + bound[q] : nullptr, slot + bound[q],
                    bound[q + 1] - bound[q], pairs, width, heads},
                   to + q * width);
      }
    });
    *out = new Tensor(mixed);
  });
}
