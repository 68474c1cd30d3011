#include "tests/dataplane/reduce/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace weir::reduce::reference {
namespace {

using wire::Dtype;
using wire::Op;

struct Layout {
  int exponent_bits;
  int fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  Bits infinity() const { return ((Bits{1} << exponent_bits) - 1) << fraction_bits; }
  Bits sign() const { return Bits{1} << (exponent_bits + fraction_bits); }
};

Layout layout_of(Dtype dtype) {
  if (dtype == Dtype::kF16) return {5, 10};
  if (dtype == Dtype::kBf16) return {8, 7};
  return dtype == Dtype::kF32 ? Layout{8, 23} : Layout{11, 52};
}

// These are exact for normal doubles, and far quicker than ldexp() and ilogb().
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<Bits>(exponent + 1023) << 52);
}
int exponent_of(double value) {
  return static_cast<int>(std::bit_cast<Bits>(std::abs(value)) >> 52) - 1023;
}

double round_to(Dtype dtype, double value) {
  return dtype == Dtype::kF64 ? value : decode(dtype, encode(dtype, value));
}

double extreme(Op op, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::numeric_limits<double>::quiet_NaN();
  const bool below = a < b || (a == b && std::signbit(a));
  return below == (op == Op::kMin) ? a : b;
}

// The weighted mean, with every value multiplied by `scale` on the way, summed in `precision`.
double mean(Dtype dtype, Dtype precision, double scale, std::span<const Bits> inputs,
            std::span<const uint32_t> weights) {
  double sum = -0.0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    // A volatile cannot be fused with the addition.
    const volatile double term = decode(dtype, inputs[i]) * (weights[i] * scale);
    sum = round_to(precision, sum + term);
  }
  return sum / (std::accumulate(weights.begin(), weights.end(), 0U) * scale);
}

double float_mean(Dtype dtype, std::span<const Bits> inputs, std::span<const uint32_t> weights) {
  const Dtype precision = wire::element_bytes(dtype) == 2 ? Dtype::kF32 : Dtype::kF64;
  const double plain = mean(dtype, precision, 1, inputs, weights);
  return std::isfinite(plain) ? plain : mean(dtype, precision, 1.0 / 4096, inputs, weights);
}

Bits reduce_floats(Dtype dtype, Op op, std::span<const Bits> inputs,
                   std::span<const uint32_t> weights) {
  if (op == Op::kAvg) return encode(dtype, float_mean(dtype, inputs, weights));
  const Dtype precision = dtype == Dtype::kF64 ? Dtype::kF64 : Dtype::kF32;
  double result = decode(dtype, inputs[0]);
  for (const Bits bits : inputs.subspan(1)) {
    const double value = decode(dtype, bits);
    if (op == Op::kMin || op == Op::kMax) {
      result = extreme(op, result, value);
    } else {
      result = round_to(precision, op == Op::kSum ? result + value : result * value);
    }
  }
  return encode(dtype, result);
}

Bits reduce_integers(Dtype dtype, Op op, std::span<const Bits> inputs,
                     std::span<const uint32_t> weights) {
  const __int128_t range = __int128_t{1} << (8 * wire::element_bytes(dtype));
  const auto value_of = [&](Bits bits) -> __int128_t {
    return dtype != Dtype::kU8 && bits >= range / 2 ? bits - range : bits;
  };
  __int128_t result = value_of(inputs[0]) * (op == Op::kAvg ? weights[0] : 1);
  for (size_t i = 1; i < inputs.size(); ++i) {
    const __int128_t value = value_of(inputs[i]);
    if (op == Op::kSum) result += value;
    if (op == Op::kAvg) result += value * weights[i];
    if (op == Op::kMin) result = std::min(result, value);
    if (op == Op::kMax) result = std::max(result, value);
    if (op == Op::kProd) result = result * value % range;
  }
  if (op == Op::kAvg) result /= std::accumulate(weights.begin(), weights.end(), 0U);
  return static_cast<Bits>(result & (range - 1));
}

}  // namespace

double decode(Dtype dtype, Bits bits) {
  const Layout layout = layout_of(dtype);
  const Bits magnitude = bits & (layout.sign() - 1);
  const double sign = 2 * static_cast<int>(bits == magnitude) - 1;  // Random signs defeat a branch.
  if (magnitude > layout.infinity()) return std::numeric_limits<double>::quiet_NaN();
  if (magnitude == layout.infinity()) return sign * std::numeric_limits<double>::infinity();
  if (dtype == Dtype::kF64) return std::bit_cast<double>(bits);
  const int exponent = std::max(static_cast<int>(magnitude >> layout.fraction_bits), 1);
  const Bits units = magnitude - (static_cast<Bits>(exponent - 1) << layout.fraction_bits);
  return sign * static_cast<double>(static_cast<int64_t>(units)) *
         power_of_two(exponent - layout.bias() - layout.fraction_bits);
}

Bits encode(Dtype dtype, double value) {
  const Layout layout = layout_of(dtype);
  if (std::isnan(value)) return layout.infinity() | (Bits{1} << (layout.fraction_bits - 1));
  const Bits sign = layout.sign() * static_cast<Bits>(std::signbit(value));
  if (std::isinf(value)) return sign | layout.infinity();
  if (dtype == Dtype::kF64) return std::bit_cast<Bits>(value);
  const int exponent = std::max(exponent_of(value), 1 - layout.bias());
  const int64_t units =
      std::llrint(std::abs(value) * power_of_two(layout.fraction_bits - exponent));
  const Bits base = static_cast<Bits>(exponent + layout.bias() - 1) << layout.fraction_bits;
  return sign | std::min(base + static_cast<Bits>(units), layout.infinity());
}

Bits reduce(Dtype dtype, Op op, std::span<const Bits> inputs, std::span<const uint32_t> weights) {
  return is_float(dtype) ? reduce_floats(dtype, op, inputs, weights)
                         : reduce_integers(dtype, op, inputs, weights);
}

Block encode_block(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) return {.scale = 0x7fc0};
    largest = std::max(largest, std::abs(value));
  }
  const double scale =
      std::max(round_to(Dtype::kBf16, round_to(Dtype::kF32, largest / 127)), 0x1p-126);
  const double reciprocal = round_to(Dtype::kF32, 1 / scale);
  Block block;
  for (size_t i = 0; i < values.size(); ++i) {
    block.values[i] =
        static_cast<int8_t>(std::nearbyint(round_to(Dtype::kF32, values[i] * reciprocal)));
  }
  if (block != Block()) block.scale = static_cast<uint16_t>(encode(Dtype::kBf16, scale));
  return block;
}

double decode(const Block& block, size_t index) {
  return block.values[index] * decode(Dtype::kBf16, block.scale);
}

Block reduce(Op op, std::span<const Block> inputs, std::span<const uint32_t> weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0U);
  std::array<double, wire::kBlockElements> sums{};
  for (size_t i = 0; i < sums.size(); ++i) {
    for (size_t rank = 0; rank < inputs.size(); ++rank) {
      const double share = op == Op::kAvg ? weights[rank] / 4096.0 : 1;
      const double term = round_to(Dtype::kF32, decode(inputs[rank], i) * share);
      sums[i] = round_to(Dtype::kF32, sums[i] + term);
    }
    if (op == Op::kAvg) {
      sums[i] = round_to(Dtype::kF32, sums[i] * round_to(Dtype::kF32, 4096 / total));
    }
  }
  return encode_block(sums);
}

}  // namespace weir::reduce::reference
