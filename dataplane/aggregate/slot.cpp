#include "dataplane/aggregate/slot.hpp"

#include <cstring>
#include <utility>

namespace weir::aggregate {
namespace {

constexpr uint8_t kOverrides = wire::kFinal | wire::kMoot;
constexpr uint8_t kKeptFlags = wire::kCongested | wire::kResent | kOverrides;

// Other reductions give the same bits in any order.
bool depends_on_order(const wire::Call& call) {
  return wire::is_float(call.dtype) && call.op != wire::Op::kMin && call.op != wire::Op::kMax;
}

void release_all(std::span<Buffer> buffers, SlotMemory& memory) {
  for (Buffer& buffer : buffers) {
    if (buffer) memory.release(std::exchange(buffer, {}));
  }
}

}  // namespace

void Slot::open(const wire::Header& header, const wire::Chunk& chunk, Buffer buffer, bool passes) {
  const bool reproducible = !early_.empty();
  state_ = State::kOpen;
  call_ = header.call;
  chunk_ = chunk;
  buffer_ = buffer;
  passes_ = passes;
  elements_ = chunk_.bytes / wire::element_bytes(call_.dtype);
  kernel_ = &reduce::kernel(call_.dtype, call_.op, reproducible);
  in_order_ = reproducible && depends_on_order(call_);
  first_child_ = header.child;
  first_member_ = header.first_member;
  least_progress_ = header.progress;
  flags_ = 0;
  telemetry_ = {};
  folded_weight_ = folded_children_ = 0;
}

void Slot::excuse(Members members) {
  excused_.insert(members);
  arrived_.insert(members);
}

bool Slot::hear(const wire::Header& header) {
  if (heard_.has(header.first_member)) return false;
  heard_.insert({header.first_member, 1});
  note_progress(header.progress);
  return true;
}

void Slot::note_progress(uint32_t progress) {
  if (wire::precedes(progress, least_progress_)) least_progress_ = progress;
}

bool Slot::take(const wire::Header& header, wire::Bytes payload, bool marked, SlotMemory& memory) {
  const bool is_wanted = !passes_ && !payload.empty() && (flags_ & kOverrides) == 0;
  if (is_wanted && !store(header, payload, memory)) return false;
  // An excused member may have opened it.
  if (arrived_.size() == excused_.size()) first_child_ = header.child;
  arrived_.insert({header.first_member, header.contributors});
  last_child_ = header.child;
  flags_ |= (header.preamble.flags & kKeptFlags) | (marked ? wire::kCongested : 0);
  if (is_full() && (flags_ & kOverrides) != 0) {
    // Their turn will never come, and the reservation has one buffer for a slot that is full.
    release_all(early_, memory);
  } else if (is_full() && folded_weight_ != 0) {
    // The excused count as zeros, so an average still divides by all.
    kernel_->finish(buffer_.data, elements_, below_.count);
  }
  if (wire::is_worse(header.telemetry, telemetry_)) telemetry_ = header.telemetry;
  note_progress(header.progress);
  return true;
}

bool Slot::store(const wire::Header& header, wire::Bytes payload, SlotMemory& memory) {
  if (!chunk_.is_reduced() || (header.preamble.flags & wire::kFinal) != 0) {
    std::memcpy(buffer_.data, payload.data(), payload.size());
    return true;
  }
  if (in_order_ && header.child != folded_children_) {
    // An early one waits in a buffer of its own, with its weight behind it.
    Buffer& early = early_[header.child] = memory.acquire();
    if (!early) return false;
    std::memcpy(early.data, payload.data(), payload.size());
    wire::store(early.data + payload.size(), header.contributors);
    return true;
  }
  fold(payload.data(), header.contributors);
  while (in_order_ && folded_children_ < early_.size() && early_[folded_children_]) {
    const Buffer next = std::exchange(early_[folded_children_], {});
    fold(next.data, wire::load<uint16_t>(next.data + chunk_.bytes));
    memory.release(next);
  }
  return true;
}

void Slot::fold(const std::byte* input, uint16_t weight) {
  (folded_weight_ == 0 ? kernel_->start : kernel_->fold)(buffer_.data, input, elements_, weight);
  ++folded_children_;
  folded_weight_ += weight;
}

void Slot::prepend(wire::Bytes roster) {
  std::memmove(buffer_.data + roster.size(), buffer_.data, chunk_.bytes);
  std::memcpy(buffer_.data, roster.data(), roster.size());
}

void Slot::close(const wire::Header& header, Buffer result, bool marked, SlotMemory& memory) {
  release_buffers(memory);
  buffer_ = result;
  state_ = State::kClosed;
  flags_ = (flags_ & wire::kResent) | (header.preamble.flags & kKeptFlags) |
           (marked ? wire::kCongested : 0);
  telemetry_ = header.telemetry;
}

void Slot::release_buffers(SlotMemory& memory) {
  if (buffer_) memory.release(std::exchange(buffer_, {}));
  if (in_order_ && folded_weight_ != below_.count) release_all(early_, memory);
}

void Slot::release(SlotMemory& memory) {
  release_buffers(memory);
  arrived_.clear();
  excused_.clear();
  heard_.clear();
  state_ = State::kFree;
}

}  // namespace weir::aggregate
