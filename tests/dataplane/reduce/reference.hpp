// What a reduction must give, worked out one element at a time and sharing no code with it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "dataplane/wire/weir/types.hpp"

namespace weir::reduce::reference {

// An element is its bits, in the low end of 64.
using Bits = uint64_t;

double decode(wire::Dtype dtype, Bits bits);
// The nearest value of a floating type, a tie going to the even one. NaN is the canonical one.
Bits encode(wire::Dtype dtype, double value);

Bits reduce(wire::Dtype dtype, wire::Op op, std::span<const Bits> inputs,
            std::span<const uint32_t> weights);

// An int8 block, laid out as on the wire.
struct Block {
  uint16_t scale = 0;
  std::array<int8_t, wire::kBlockElements> values{};

  bool operator==(const Block&) const = default;
};

// Takes up to a block of values, each of which an f32 can hold.
Block encode_block(std::span<const double> values);
// Exact, so it is still to be rounded to an element's type.
double decode(const Block& block, size_t index);
Block reduce(wire::Op op, std::span<const Block> inputs, std::span<const uint32_t> weights);

}  // namespace weir::reduce::reference
