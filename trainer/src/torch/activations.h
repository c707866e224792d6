#pragma once

#include <c10/util/bit_cast.h>

#include <cstdint>

#include "shim.h"

// Exact to f32's rounding. The standard library's is a call, which keeps a loop from being vectorized.
INLINED float exponential(float x) {
  constexpr float ROUNDS = 0x1.8p23f, LOG2_E = 1.44269504f, LN_2_HIGH = 0.693359375f, LN_2_LOW = -2.12194440e-4f;
  x = x < -80 ? -80 : x;
  x = x > 80 ? 80 : x;
  const float shifted = x * LOG2_E + ROUNDS, power = shifted - ROUNDS, r = x - power * LN_2_HIGH - power * LN_2_LOW;
  const float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
  return series * c10::bit_cast<float>((c10::bit_cast<uint32_t>(shifted) + 127) << 23);
}

INLINED float fast_sigmoid(float x) { return 1 / (1 + exponential(-x)); }
INLINED float fast_tanh(float x) { return 2 * fast_sigmoid(2 * x) - 1; }
