// What a reduction must give, worked out one element at a time and sharing no code with it.
#pragma once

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

}  // namespace weir::reduce::reference
