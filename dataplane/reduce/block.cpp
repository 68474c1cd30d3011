#include "dataplane/reduce/block.hpp"

#include <array>
#include <cstring>

namespace weir::reduce {
namespace {

using Block = std::array<std::byte, kMaxBlockBytes>;

Block padded(const std::byte* from, size_t bytes) {
  Block block{};
  std::memcpy(block.data(), from, bytes);
  return block;
}

}  // namespace

void step_tail(Kernel::Step step, const Shape& shape, std::byte* accumulator,
               const std::byte* input, size_t count, uint32_t weight) {
  const size_t left = count % shape.elements;
  const size_t done = count - left;
  std::byte* const tail = accumulator + done * shape.accumulator_bytes;
  Block sums = padded(tail, left * shape.accumulator_bytes);
  const Block values = padded(input + done * shape.element_bytes, left * shape.element_bytes);
  step(sums.data(), values.data(), shape.elements, weight);
  std::memcpy(tail, sums.data(), left * shape.accumulator_bytes);
}

void finish_tail(Kernel::Finish finish, const Shape& shape, std::byte* accumulator, size_t count,
                 uint32_t total_weight) {
  const size_t left = count % shape.elements;
  const size_t done = count - left;
  Block sums = padded(accumulator + done * shape.accumulator_bytes, left * shape.accumulator_bytes);
  finish(sums.data(), shape.elements, total_weight);
  std::memcpy(accumulator + done * shape.element_bytes, sums.data(), left * shape.element_bytes);
}

}  // namespace weir::reduce
