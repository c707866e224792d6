// Matrix products on a CPU, by oneDNN's kernels. libtorch's default, MKL, has half their speed on AMD processors with
// AVX-512, and libtorch's own way to oneDNN lays a weight out again on every call. Sums and results are always in f32.

#pragma once

#include <ATen/core/Tensor.h>

// Lays out `right`, which is [inner, column] with any strides, for `product`.
at::Tensor packed_weight(const at::Tensor& right);

// `left` is [row, inner] with any strides, and `right` has `columns` columns. `bias` may be null.
at::Tensor product(const at::Tensor& left, const at::Tensor& right, int64_t columns, const float* bias = nullptr);

// Adds the product to `sum`, which is contiguous.
void add_product(const at::Tensor& sum, const at::Tensor& left, const at::Tensor& right);

// Of a weight [out, in], from the gradient [row, out] of its product with `in`.
inline at::Tensor weight_gradient(const at::Tensor& d_out, const at::Tensor& in) {
  // The left side is transposed as it is laid out, which is slow for one as wide as a vocabulary.
  if (d_out.size(1) > 8 * in.size(1)) return product(in.t(), packed_weight(d_out), d_out.size(1)).t();
  return product(d_out.t(), packed_weight(in), in.size(1));
}
