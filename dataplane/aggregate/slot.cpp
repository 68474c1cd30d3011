#include "dataplane/aggregate/slot.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "dataplane/wire/weir/zeros.hpp"

namespace weir::aggregate {
namespace {

constexpr wire::Flags kOverrides = wire::kReplayed | wire::kHeaderOnly;
constexpr wire::Flags kKeptFlags =
    wire::kCongested | wire::kRetransmitted | wire::kRepaired | kOverrides;

// Other reductions give the same bits in any order.
bool depends_on_order(const wire::Call& call) {
  return wire::is_float(wire::payload_dtype(call)) && call.op != wire::Op::kMin &&
         call.op != wire::Op::kMax;
}

void release_all(std::span<Buffer> buffers, SlotMemory& memory) {
  for (Buffer& buffer : buffers) {
    if (buffer) memory.release(std::exchange(buffer, {}));
  }
}

}  // namespace

void Slot::open(const wire::Header& header, const wire::Chunk& chunk, Buffer buffer,
                bool is_bypassed) {
  const bool reproducible = !early_.empty();
  state_ = State::kOpen;
  ring = {};
  uplink = {};
  absent_in_job = 0;
  sample = {};
  call_ = header.call;
  chunk_ = chunk;
  buffer_ = buffer;
  is_bypassed_ = is_bypassed;
  kernel_ = &reduce::slot_kernel(call_.dtype, call_.op, reproducible, payload_encoding(call_));
  elements_ = chunk_.bytes / static_cast<uint32_t>(kernel_->group.element_bytes);
  has_folded_zeros_ = false;
  in_order_ = reproducible && depends_on_order(call_);
  first_child_ = header.child;
  first_member_ = header.members.first;
  least_received_ = header.received;
  flags_ = 0;
  telemetry_ = {};
  folded_weight_ = folded_children_ = 0;
}

void Slot::mark_absent(Members members) {
  absent_.insert(members);
  arrived_.insert(members);
}

bool Slot::note_request(const wire::Header& header) {
  if (requested_.has(header.members.first)) return false;
  requested_.insert({header.members.first, 1});
  note_received(header.received);
  return true;
}

void Slot::note_received(uint32_t received) {
  if (wire::precedes(received, least_received_)) least_received_ = received;
}

bool Slot::take(const wire::Header& header, const Payload& payload, SlotMemory& memory) {
  const bool is_wanted = !is_bypassed_ && payload.size() != 0 && (flags_ & kOverrides) == 0;
  if (is_wanted && !store(header, payload, memory)) return false;
  // An absent member's request may have opened the slot.
  if (arrived_.size() == absent_.size()) first_child_ = header.child;
  arrived_.insert(header.members);
  last_child_ = header.child;
  flags_ |= header.flags & kKeptFlags;
  if (is_full()) finish(header, memory);
  if (wire::is_worse(header.telemetry, telemetry_)) telemetry_ = header.telemetry;
  note_received(header.received);
  return true;
}

void Slot::finish(const wire::Header& last, SlotMemory& memory) {
  if ((flags_ & kOverrides) != 0) {
    // A replayed result replaces the sum. Free the buffered early inputs, since a full slot is
    // budgeted one buffer.
    release_all(early_, memory);
  } else if (folded_weight_ != 0) {
    // Absent members count as zeros, so an average still divides by all members.
    kernel_->finish(buffer_.data, elements_, below_.count);
  }
  const bool has_payload = buffer_ && (flags_ & wire::kHeaderOnly) == 0;
  if (has_payload && last.version != 1 && wire::is_zeros({buffer_.data, chunk_.bytes})) {
    flags_ |= wire::kZeros;
  }
}

bool Slot::store(const wire::Header& header, const Payload& payload, SlotMemory& memory) {
  if (!chunk_.is_reduced() || header.has(wire::kReplayed)) {
    payload.copy_to(buffer_.data);
    return true;
  }
  if (in_order_ && header.child != folded_children_) {
    // Buffer a contribution that comes before its turn, with its weight after the payload.
    Buffer& early = early_[header.child] = memory.acquire();
    if (!early) return false;
    wire::store(payload.copy_to(early.data), header.members.count);
    return true;
  }
  // The first zeros turn a negative zero positive. Only a product can change with more of them.
  const bool changes_nothing = header.has(wire::kZeros) && call_.op != wire::Op::kProd &&
                               std::exchange(has_folded_zeros_, true);
  fold(changes_nothing ? Payload(wire::Bytes()) : payload, header.members.count);
  while (in_order_ && folded_children_ < early_.size() && early_[folded_children_]) {
    const Buffer next = std::exchange(early_[folded_children_], {});
    fold(wire::Bytes(next.data, chunk_.bytes), wire::load<uint16_t>(next.data + chunk_.bytes));
    memory.release(next);
  }
  return true;
}

inline void Slot::fold_part(std::byte* sums, const std::byte* part, size_t count, uint16_t weight,
                            std::span<reduce::IcrcJob>* jobs) const {
  const bool is_first = folded_weight_ == 0;
  if (jobs == nullptr || jobs->empty() || kernel_->fold_with_icrc == nullptr) {
    return (is_first ? kernel_->start : kernel_->fold)(sums, part, count, weight);
  }
  reduce::IcrcJob& job = jobs->front();
  *jobs = jobs->subspan(1);
  (is_first ? kernel_->start_with_icrc : kernel_->fold_with_icrc)(sums, part, count, weight, job);
}

// A group that lies in several parts is joined in a copy.
void Slot::fold_parts(const Payload& input, uint16_t weight) const {
  const reduce::Shape& group = kernel_->group;
  const size_t group_bytes = group.elements * group.element_bytes;
  std::byte* sums = buffer_.data;
  const auto fold_next = [&](const std::byte* from, size_t count,
                             std::span<reduce::IcrcJob>* jobs) {
    if (count != 0) fold_part(sums, from, count, weight, jobs);
    sums += count * group.accumulator_bytes;
  };
  std::array<std::byte, reduce::Shape::kMostInputBytes> joined;
  size_t held = 0;
  const auto hold = [&](wire::Bytes part) {
    const size_t bytes = std::min(part.size(), group_bytes - held);
    std::copy_n(part.data(), bytes, &joined[held]);
    held += bytes;
    return part.subspan(bytes);
  };
  const auto take_part = [&](wire::Bytes part) {
    if (held != 0) {
      part = hold(part);
      if (held != group_bytes) return;
      fold_next(joined.data(), group.elements, nullptr);
      held = 0;
    }
    const size_t groups = part.size() / group_bytes;
    fold_next(part.data(), groups * group.elements, input.icrc_jobs);
    if (part.size() != groups * group_bytes) hold(part.subspan(groups * group_bytes));
  };
  take_part(input.first);
  std::ranges::for_each(input.rest, take_part);
  if (held != 0) fold_next(joined.data(), held / group.element_bytes, nullptr);
}

inline void Slot::fold(const Payload& input, uint16_t weight) {
  if (!input.rest.empty()) {
    fold_parts(input, weight);
  } else if (!input.first.empty()) {
    fold_part(buffer_.data, input.first.data(), elements_, weight, input.icrc_jobs);
  }
  ++folded_children_;
  folded_weight_ += weight;
}

void Slot::prepend(wire::Bytes bitmap) {
  std::memmove(buffer_.data + bitmap.size(), buffer_.data, chunk_.bytes);
  std::memcpy(buffer_.data, bitmap.data(), bitmap.size());
}

void Slot::close(const wire::Header& header, Buffer result, SlotMemory& memory) {
  release_buffers(memory);
  buffer_ = result;
  state_ = State::kClosed;
  flags_ = (flags_ & wire::kRetransmitted) | (header.flags & (kKeptFlags | wire::kZeros));
  telemetry_ = header.telemetry;
}

void Slot::release_buffers(SlotMemory& memory) {
  if (buffer_) memory.release(std::exchange(buffer_, {}));
  if (in_order_ && folded_weight_ != below_.count) release_all(early_, memory);
}

void Slot::release(SlotMemory& memory) {
  release_buffers(memory);
  arrived_.clear();
  absent_.clear();
  requested_.clear();
  state_ = State::kFree;
}

}  // namespace weir::aggregate
