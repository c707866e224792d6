// Storing rows on a CPU. libtorch's `index_copy_` looks up the row again for each number.

#include <ATen/core/Tensor.h>

#include <algorithm>

#include "shim.h"

extern "C" const char* espalier_cpu_put_rows(const at::Tensor* const* in, at::Tensor**) {
  return guarded([&] {
    const at::Tensor &table = *in[0], &rows = *in[1], &values = *in[2];
    const int64_t count = rows.numel(), width = table.size(1);
    TORCH_CHECK(table.is_cpu() && table.is_contiguous() && rows.is_contiguous());
    TORCH_CHECK(values.size(0) == count && values.size(1) == width && (width == 1 || values.stride(1) == 1));
    const int64_t* row = rows.const_data_ptr<int64_t>();
    const float* from = values.const_data_ptr<float>();
    float* to = table.data_ptr<float>();
    for (int64_t at = 0; at < count; ++at) {
      TORCH_CHECK(0 <= row[at] && row[at] < table.size(0));
      std::copy_n(from + at * values.stride(0), width, to + row[at] * width);
    }
  });
}
