#include "nic/protocol/quorum/residuals.hpp"

#include "dataplane/base/text.hpp"
#include "dataplane/reduce/default_floats.hpp"
#include "dataplane/reduce/kernel.hpp"

namespace weir::host {
namespace {

constexpr size_t kMaxResiduals = 4096;

// Late inputs add up also in an average, whose root does the dividing.
const reduce::Kernel& sum_kernel(const wire::Call& call) {
  return reduce::kernel(call.dtype, wire::Op::kSum, false);
}

}  // namespace

void Residuals::add(const wire::Call& call, uint32_t tag, const std::byte* input) {
  if (input == nullptr || call.count == 0) return;
  std::vector<std::byte>& sums = sums_[key_of(call, tag)];
  const reduce::Kernel::Step step = sums.empty() ? sum_kernel(call).start : sum_kernel(call).fold;
  sums.resize(call.count * wire::accumulator_bytes(call.dtype, wire::Op::kSum));
  const reduce::DefaultFloats floats;
  step(sums.data(), input, call.count, 1);
}

std::vector<std::byte> Residuals::take(const wire::Call& call, uint32_t tag,
                                       const std::byte* input) {
  const auto found = sums_.find(key_of(call, tag));
  if (found == sums_.end()) return {};
  add(call, tag, input);
  std::vector<std::byte> sums = std::move(sums_.extract(found).mapped());
  const reduce::DefaultFloats floats;
  sum_kernel(call).finish(sums.data(), call.count, 1);
  sums.resize(tensor_bytes(call));
  return sums;
}

std::optional<wire::Failure> Residuals::check() const {
  if (sums_.size() <= kMaxResiduals) return std::nullopt;
  return wire::Failure{
      wire::Cause::kAborted,
      fmt::format("it carries late inputs for over {} different tags and shapes, which is the most",
                  kMaxResiduals)};
}

}  // namespace weir::host
