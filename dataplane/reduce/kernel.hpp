// The reductions, in the widest vectors that this processor has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/types.hpp"

namespace weir::reduce {

// The ICRC of a RoCE packet, to be computed in the same loop as the sum of an earlier one. The sum
// waits for memory and the CRC for the multiplier, so together they take little longer than either.
struct IcrcJob {
  static constexpr size_t kLeastBytes = 152;

  wire::Bytes covered;  // All of the IPv4 packet but its ICRC.
  // The loop fetches these into the cache: the packet after that one, and the accumulator of the
  // next sum if it is known. Any address will do.
  const std::byte* upcoming = nullptr;
  const std::byte* next_sums = nullptr;
  uint32_t state = 0;  // The result, as from wire::Crc::of_packet.
};

// Elements that a kernel takes together, and the room that each needs.
struct Shape {
  static constexpr size_t kMostInputBytes = 64;

  size_t elements;
  size_t element_bytes;
  size_t accumulator_bytes;
};

// One type and operation. An accumulator holds wire::accumulator_bytes() for each element in
// turn, in a form of the kernel's own. No pointer need be aligned, and no byte beyond `count`
// elements is touched. An input must not overlap the accumulator. `weight` is how many ranks an
// input stands for; only an average uses it, and its weights total at most 4096.
struct Kernel {
  using Step = void (*)(std::byte* accumulator, const std::byte* input, size_t count,
                        uint32_t weight);
  using StepWithIcrc = void (*)(std::byte* accumulator, const std::byte* input, size_t count,
                                uint32_t weight, IcrcJob& job);
  using Finish = void (*)(std::byte* accumulator, size_t count, uint32_t total_weight);

  Step start;     // Takes the first input.
  Step fold;      // Takes each later one.
  Finish finish;  // Leaves the result, in the input's type, at the accumulator's start.
  Shape group;    // An input may be taken in parts, if each but the last has whole groups.
  // These give the same bits, and also do a job of kLeastBytes or more. They are null except for
  // a slot's sums and averages of gradients, on x86 with VPCLMULQDQ.
  StepWithIcrc start_with_icrc = nullptr;
  StepWithIcrc fold_with_icrc = nullptr;
};

// A reproducible kernel gives one canonical NaN, so the same inputs in the same order give the same
// bits on every processor.
const Kernel& kernel(wire::Dtype dtype, wire::Op op, bool reproducible);

// The same results, from the fastest kernel for a slot. That of `kernel` has groups of one element,
// and the same accumulator on every processor. This one need have neither.
// For int8 (codec.hpp) an element is a block, the accumulator has an f32 for each of its values,
// and `finish` encodes it. That kernel is always reproducible, and has no ICRC.
const Kernel& slot_kernel(wire::Dtype dtype, wire::Op op, bool reproducible,
                          wire::Encoding encoding = wire::Encoding::kNative);

// Such as "AVX-512", "AVX2" or "NEON".
std::string_view instruction_set();

}  // namespace weir::reduce
