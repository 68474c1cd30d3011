#include "nic/protocol/quorum/residuals.hpp"

#include <functional>

#include "dataplane/reduce/half.hpp"

namespace weir::host {
namespace {

using wire::Dtype;

// Integers are unsigned here, so that they wrap.
template <typename Element, typename Sum = Element, typename Widen = std::identity>
void accumulate(std::vector<std::byte>& sums, const std::byte* input, size_t count,
                Widen widen = {}) {
  sums.resize(count * sizeof(Sum));
  std::byte* const first = sums.data();
  for (size_t index = 0; index < count; ++index) {
    std::byte* const sum = first + index * sizeof(Sum);
    const Sum value = widen(wire::load<Element>(input + index * sizeof(Element)));
    wire::store(sum, static_cast<Sum>(wire::load<Sum>(sum) + value));
  }
}

void narrow(std::vector<std::byte>& sums, size_t count, uint16_t (*round)(float)) {
  for (size_t index = 0; index < count; ++index) {
    wire::store(&sums[2 * index], round(wire::load<float>(&sums[4 * index])));
  }
  sums.resize(2 * count);
}

}  // namespace

void Carry::add(const wire::Call& call, uint32_t tag, const std::byte* input) {
  if (input == nullptr || call.count == 0) return;
  std::vector<std::byte>& sums = sums_[key_of(call, tag)];
  switch (call.dtype) {
    case Dtype::kF32:
      accumulate<float>(sums, input, call.count);
      break;
    case Dtype::kF64:
      accumulate<double>(sums, input, call.count);
      break;
    case Dtype::kF16:
      accumulate<uint16_t, float>(sums, input, call.count, reduce::from_f16);
      break;
    case Dtype::kBf16:
      accumulate<uint16_t, float>(sums, input, call.count, reduce::from_bf16);
      break;
    case Dtype::kI8:
    case Dtype::kU8:
      accumulate<uint8_t>(sums, input, call.count);
      break;
    case Dtype::kI32:
      accumulate<uint32_t>(sums, input, call.count);
      break;
    case Dtype::kI64:
      accumulate<uint64_t>(sums, input, call.count);
      break;
  }
}

std::vector<std::byte> Carry::take(const wire::Call& call, uint32_t tag, const std::byte* input) {
  const auto found = sums_.find(key_of(call, tag));
  if (found == sums_.end()) return {};
  add(call, tag, input);
  std::vector<std::byte> sums = std::move(sums_.extract(found).mapped());
  if (call.dtype == Dtype::kF16) narrow(sums, call.count, reduce::to_f16);
  if (call.dtype == Dtype::kBf16) narrow(sums, call.count, reduce::to_bf16);
  return sums;
}

}  // namespace weir::host
