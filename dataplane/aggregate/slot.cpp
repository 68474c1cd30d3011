#include "dataplane/aggregate/slot.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::aggregate {
namespace {

// Other reductions give the same bits in any order.
bool depends_on_order(const wire::Call& call) {
  return wire::is_float(call.dtype) && call.op != wire::Op::kMin && call.op != wire::Op::kMax;
}

}  // namespace

void Slot::prepare(const wire::Header& header) {
  const bool reproducible = !early_.empty();
  call_ = header.call;
  chunk_ = wire::locate(call_, children_);
  elements_ = chunk_.bytes / wire::element_bytes(call_.dtype);
  kernel_ = &reduce::kernel(call_.dtype, call_.op, reproducible);
  in_rank_order_ = reproducible && chunk_.is_reduced() && depends_on_order(call_);
  first_child_ = header.child;
  least_progress_ = header.progress;
  congested_ = false;
  folded_ = 0;
}

bool Slot::take(const wire::Header& header, wire::Bytes payload, bool marked, SlotMemory& memory) {
  if (!payload.empty() && !store(header.child, payload, memory)) return false;
  arrived_[header.child / 64] |= uint64_t{1} << header.child % 64;
  ++arrivals_;
  congested_ |= marked;
  if (wire::precedes(header.progress, least_progress_)) least_progress_ = header.progress;
  return true;
}

bool Slot::store(uint16_t child, wire::Bytes payload, SlotMemory& memory) {
  const bool is_early = in_rank_order_ && child != folded_;
  Buffer& buffer = is_early ? early_[child] : buffer_;
  if (!buffer) buffer = memory.acquire();
  if (!buffer) return false;

  if (is_early || !chunk_.is_reduced()) {
    std::memcpy(buffer.data, payload.data(), payload.size());
    return true;
  }
  fold(payload.data());
  while (in_rank_order_ && folded_ < children_ && early_[folded_]) {
    const Buffer next = std::exchange(early_[folded_], {});
    fold(next.data);
    memory.release(next);
  }
  return true;
}

void Slot::fold(const std::byte* input) {
  (folded_ == 0 ? kernel_->start : kernel_->fold)(buffer_.data, input, elements_, 1);
  if (++folded_ == children_) kernel_->finish(buffer_.data, elements_, children_);
}

void Slot::release(SlotMemory& memory) {
  if (buffer_) memory.release(std::exchange(buffer_, {}));
  if (!is_closed()) {
    for (Buffer& buffer : early_) {
      if (buffer) memory.release(std::exchange(buffer, {}));
    }
  }
  std::ranges::fill(arrived_, 0);
  arrivals_ = 0;
}

}  // namespace weir::aggregate
