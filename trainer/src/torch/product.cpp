#include "product.h"

#include <ATen/Parallel.h>
#include <ATen/native/CPUBlas.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/custom_function.h>

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "activations.h"
#include "shim.h"

using at::divup;
using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

namespace {

// A tile of a product has at most this many rows, this depth and this width, which fit a core's cache.
constexpr int64_t ROWS = 96, DEPTH = 256, WIDTH = 64;
// oneDNN compiles and keeps a kernel for each shape, so shapes are padded with zeros to multiples of these.
constexpr int64_t ROW_STEP = 6, DEPTH_STEP = 16;
constexpr float ZEROS[WIDTH] = {};

// The columns in one call of the kernel. Six rows of sums should fill the registers, of which AVX2 has fewer and narrower.
int64_t panel_width() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx512f")) return 16;
#endif
  return WIDTH;
}

int64_t padded(int64_t size, int64_t step) { return divup(size, step) * step; }

// Gives [block, row, column of the block], with zeros beyond the matrix.
Tensor column_blocks(const Tensor& matrix, int64_t block_width, int64_t row_step) {
  TORCH_CHECK(matrix.is_cpu() && matrix.dim() == 2);
  constexpr int64_t STRIP = 16;
  const int64_t rows = matrix.size(0), columns = matrix.size(1), down = matrix.stride(0), across = matrix.stride(1);
  const int64_t height = padded(rows, row_step), strips = divup(height, STRIP), count = divup(columns, block_width);
  Tensor blocks = at::empty({count, height, block_width}, matrix.options());
  const float* source = matrix.const_data_ptr<float>();
  float* target = blocks.data_ptr<float>();
  at::parallel_for(0, count * strips, 4, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = task / strips, top = task % strips * STRIP, left = block * block_width;
      const int64_t high = std::min(STRIP, rows - top), wide = std::min(block_width, columns - left);
      const float* __restrict from = source + top * down + left * across;
      float* __restrict to = target + (block * height + top) * block_width;
      if (high < STRIP || wide < block_width) std::fill_n(to, std::min(STRIP, height - top) * block_width, 0.0f);
      if (across == 1) {
        for (int64_t row = 0; row < high; ++row) std::copy_n(from + row * down, wide, to + row * block_width);
        continue;
      }
      for (int64_t column = 0; column < wide; ++column) {
        for (int64_t row = 0; row < high; ++row) to[row * block_width + column] = from[row * down + column * across];
      }
    }
  });
  return blocks;
}

struct Linear : torch::autograd::Function<Linear> {
  static Tensor forward(AutogradContext* context, const Tensor& in, const Tensor& weight, const Tensor& bias,
                        const Tensor& onward, const Tensor& back) {
    TORCH_CHECK(in.size(1) == weight.size(1) && bias.is_contiguous() && bias.numel() == weight.size(0));
    context->save_for_backward({in, back});
    return product(in, onward, weight.size(0), bias.const_data_ptr<float>());
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor &in = saved[0], &back = saved[1], &d_out = gradients[0];
    return {product(d_out, back, in.size(1)), weight_gradient(d_out, in), d_out.sum(0), Tensor(), Tensor()};
  }
};

// Transformers' Conv1D, whose weight is [in, out]. Each layout of it serves one product, so none is kept.
struct Conv1d : torch::autograd::Function<Conv1d> {
  static Tensor forward(AutogradContext* context, const Tensor& in, const Tensor& weight, const Tensor& bias) {
    TORCH_CHECK(in.size(1) == weight.size(0) && bias.is_contiguous() && bias.numel() == weight.size(1));
    context->save_for_backward({in, weight});
    return product(in, packed_weight(weight), weight.size(1), bias.const_data_ptr<float>());
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor &in = saved[0], &weight = saved[1], &d_out = gradients[0];
    return {product(d_out, packed_weight(weight.t()), in.size(1)), weight_gradient(in, d_out), d_out.sum(0)};
  }
};

void* mapped(size_t bytes) { return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

// oneDNN crashes if it cannot map memory for a new shape's kernel, as under a `ulimit` that the heap has used up.
// A portion of an untouched reserve is then given back first.
template <typename Operand>
void ensure_room_to_compile(int64_t rows, int64_t depth, bool adds) {
  constexpr size_t PORTION = 1 << 20, PORTIONS = 32;
  static void* const reserve = mapped(PORTIONS * PORTION);
  static std::atomic<size_t> given = 0;
  static thread_local bool compiled[ROWS / ROW_STEP + 1][DEPTH / DEPTH_STEP + 1][2];
  bool& is_compiled = compiled[rows / ROW_STEP][depth / DEPTH_STEP][adds];
  if (is_compiled) return;
  void* room = mapped(PORTION);
  if (room == MAP_FAILED) {
    const size_t portion = given++;
    if (reserve == MAP_FAILED || portion >= PORTIONS) throw std::bad_alloc();
    room = static_cast<char*>(reserve) + portion * PORTION;
  }
  munmap(room, PORTION);
  is_compiled = true;
}

// Gives `visit` each tile of the product, while it is in the cache: its first row and column, its height and width, and its
// values. Under `whole_rows`, one thread has all of a row's tiles.
template <typename Operand, typename Visit>
void for_each_tile_of(const Tensor& blocks, int64_t rows, const Tensor& right, int64_t columns, bool whole_rows, Visit visit) {
  const int64_t height = blocks.size(1), depth = blocks.size(2), inner = right.size(1), panel = right.size(2);
  const Operand *a = blocks.const_data_ptr<Operand>(), *b = right.const_data_ptr<Operand>();
  const int64_t across = divup(columns, WIDTH), in_a_task = whole_rows ? across : 1;
  at::parallel_for(0, divup(height, ROWS) * across / in_a_task, 1, [&](int64_t begin, int64_t end) {
    alignas(64) float tile[ROWS * WIDTH];
    if (inner == 0) std::fill_n(tile, ROWS * WIDTH, 0.0f);
    for (int64_t at = begin * in_a_task; at < end * in_a_task; ++at) {
      const int64_t top = at / across * ROWS, first = at % across * WIDTH, wide = std::min(WIDTH, columns - first);
      for (int64_t k = 0; k < inner; k += depth) {
        const int64_t padded_high = std::min(ROWS, height - top), deep = std::min(depth, inner - k);
        ensure_room_to_compile<Operand>(padded_high, deep, k > 0);
        for (int64_t column = 0; column < wide; column += panel) {
          at::native::cpublas::brgemm(padded_high, panel, deep, depth, panel, WIDTH, /*add_C=*/k > 0, a + k * height + top * depth,
                                      b + (first + column) * inner + k * panel, tile + column,
                                      /*is_vnni=*/!std::is_same_v<Operand, float>);
        }
      }
      visit(top, first, std::min(ROWS, rows - top), wide, tile);
    }
  });
}

template <typename Visit>
void for_each_tile(const Tensor& left, const Tensor& right, int64_t columns, bool whole_rows, Visit visit) {
  TORCH_CHECK(right.size(1) == padded(left.size(1), DEPTH_STEP) && right.size(0) == divup(columns, right.size(2)));
  const int64_t depth = std::clamp(right.size(1), DEPTH_STEP, DEPTH);
  const Tensor blocks = column_blocks(left, depth, ROW_STEP).to(right.scalar_type());
  if (right.scalar_type() == at::kFloat) return for_each_tile_of<float>(blocks, left.size(0), right, columns, whole_rows, visit);
  for_each_tile_of<at::BFloat16>(blocks, left.size(0), right, columns, whole_rows, visit);
}

CLONED_FOR("avx512f", "fma")
void add_rows(int64_t high, int64_t wide, const float* tile, const float* added, int64_t added_stride, float* to, int64_t stride) {
  for (int64_t row = 0; row < high; ++row) {
#pragma omp simd
    for (int64_t i = 0; i < wide; ++i) to[row * stride + i] = tile[row * WIDTH + i] + added[row * added_stride + i];
  }
}

// Sets `result` to the product plus `addend`, whose rows are `addend_stride` apart and may be the result's own.
void multiply(const Tensor& result, const Tensor& left, const Tensor& right, const float* addend, int64_t addend_stride) {
  TORCH_CHECK(result.is_contiguous() && result.size(0) == left.size(0));
  const int64_t columns = result.size(1);
  float* c = result.data_ptr<float>();
  for_each_tile(left, right, columns, false, [&](int64_t top, int64_t first, int64_t high, int64_t wide, const float* tile) {
    const float* added = addend ? addend + top * addend_stride + first : ZEROS;
    add_rows(high, wide, tile, added, addend_stride, c + top * columns + first, columns);
  });
}

// A row's sum of exponentials so far, over its largest value. Each lane keeps its own, so that none waits for another.
constexpr int64_t LANES = 16;
struct Normalizer {
  float largest[LANES], sum[LANES];
};
constexpr float ABSENT = -1e30f;

CLONED_FOR("avx512f", "fma")
void add_exponentials(int64_t high, const float* __restrict tile, const float* __restrict bias, Normalizer* __restrict rows) {
  static_assert(WIDTH == 4 * LANES);
  for (int64_t row = 0; row < high; ++row, tile += WIDTH) {
    Normalizer& own = rows[row];
#pragma omp simd
    for (int64_t i = 0; i < LANES; ++i) {
      const float a = tile[i] + bias[i], b = tile[i + LANES] + bias[i + LANES];
      const float c = tile[i + 2 * LANES] + bias[i + 2 * LANES], d = tile[i + 3 * LANES] + bias[i + 3 * LANES];
      const float left = a > b ? a : b, right = c > d ? c : d, new_one = left > right ? left : right;
      const float largest = new_one > own.largest[i] ? new_one : own.largest[i];
      own.sum[i] = own.sum[i] * exponential(own.largest[i] - largest) + exponential(a - largest) + exponential(b - largest) +
                   exponential(c - largest) + exponential(d - largest);
      own.largest[i] = largest;
    }
  }
}

CLONED_FOR("avx512f", "fma") float logarithm(const Normalizer& own) {
  const float largest = *std::max_element(own.largest, own.largest + LANES);
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < LANES; ++i) sum += own.sum[i] * exponential(own.largest[i] - largest);
  return largest + std::log(sum);
}

}  // namespace

Tensor packed_weight(const Tensor& right) { return column_blocks(right, panel_width(), DEPTH_STEP); }

Tensor product(const Tensor& left, const Tensor& right, int64_t columns, const float* bias) {
  Tensor result = at::empty({left.size(0), columns}, left.options());
  multiply(result, left, right, bias, 0);
  return result;
}

void add_product(const Tensor& sum, const Tensor& left, const Tensor& right) {
  multiply(sum, left, right, sum.const_data_ptr<float>(), sum.size(1));
}

extern "C" const char* espalier_cpu_packed_weights(const Tensor* const* in, Tensor** out) {
  return guarded([&] {
    const Tensor values = in[0]->detach();
    out[0] = new Tensor(packed_weight(values.t()));
    out[1] = new Tensor(packed_weight(values));
  });
}

extern "C" const char* espalier_cpu_linear(const Tensor* const* in, Tensor** out) {
  return guarded([&] { *out = new Tensor(Linear::apply(*in[0], *in[1], *in[2], *in[3], *in[4])); });
}

extern "C" const char* espalier_cpu_log_normalizers(const Tensor* const* in, Tensor** out) {
  return guarded([&] {
    const Tensor &left = *in[0], bias = in[1]->contiguous(), &onward = *in[2];
    const int64_t rows = left.size(0), columns = bias.numel();
    std::vector<float> biases(padded(columns, WIDTH), ABSENT);
    std::copy_n(bias.const_data_ptr<float>(), columns, biases.begin());
    Normalizer empty{};
    std::fill_n(empty.largest, LANES, ABSENT);
    std::vector<Normalizer> normalizers(rows, empty);
    for_each_tile(left, onward, columns, true, [&](int64_t top, int64_t first, int64_t high, int64_t wide, float* tile) {
      for (int64_t row = 0; row < high && wide < WIDTH; ++row) std::fill_n(tile + row * WIDTH + wide, WIDTH - wide, 0.0f);
      add_exponentials(high, tile, biases.data() + first, normalizers.data() + top);
    });
    Tensor result = at::empty({rows, 1}, left.options());
    std::transform(normalizers.begin(), normalizers.end(), result.data_ptr<float>(), [](auto& own) { return logarithm(own); });
    *out = new Tensor(result);
  });
}

extern "C" const char* espalier_cpu_conv1d(const Tensor* const* in, Tensor** out) {
  return guarded([&] { *out = new Tensor(Conv1d::apply(*in[0], *in[1], *in[2])); });
}

extern "C" bool espalier_is_amd_with_avx512() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

// Intel's own AVX-512 instructions for bf16 are no faster than f32, but its AMX is.
extern "C" bool espalier_has_fast_bf16() {
#ifdef __x86_64__
  unsigned a, b, c, d;
  const bool amx = __get_cpuid_count(7, 0, &a, &b, &c, &d) && d >> 22 & 1;
  return __builtin_cpu_supports("avx512bf16") && (amx || __builtin_cpu_is("amd"));
#else
  return false;
#endif
}
