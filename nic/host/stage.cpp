#include "nic/host/stage.hpp"

#include <algorithm>

namespace weir::host::shm {
namespace {

// How many pieces must have left a ring of slots before this one enters.
uint64_t must_precede(uint64_t piece, uint32_t slots) {
  return piece < slots ? 0 : piece - slots + 1;
}

}  // namespace

bool Stage::Least::reaches(uint64_t value, const Region& region, uint16_t members) {
  if (least_ >= value) return true;
  uint64_t least = UINT64_MAX;
  for (uint16_t member = 0; member < members; ++member) {
    least = std::min(least, (region.member(member).*counter_).load(std::memory_order_acquire));
    if (least < value) return false;
  }
  least_ = least;
  return true;
}

void Stage::submit(const Operation& operation, Time made_at) {
  calls_.push_back({operation, Pieces(operation.call, hosts_, region_.geometry()),
                    Signature::of(operation.call), made_at});
}

// What other ranks wait for comes first.
bool Stage::step(Time now) { return send() || receive() || combine(now) || post() || take(now); }

// The job's own news may come to a member only after it has made its next call.
void Stage::drain(Time now) {
  region_.header().has_failed = 1;
  for (bool has_worked = true; has_worked;) has_worked = combine(now) || take(now);
}

bool Stage::post() {
  const Geometry& geometry = region_.geometry();
  if (post_.call == submitted() || region_.header().has_failed != 0 ||
      !taken_.reaches(must_precede(post_.number, geometry.slots), region_, hosts_.members()) ||
      !all_combined(must_precede(post_.number, geometry.input_slots))) {
    return false;
  }
  mover_.post(task_at(post_));
  const Entry& entry = entry_at(post_);
  Post& post = region_.post(hosts_.member(), post_.number);
  post.signature.store(entry.signature);
  post.made_at_ns.store(entry.made_at.time_since_epoch().count(), std::memory_order_relaxed);
  post.pieces.store(post_.number + 1, std::memory_order_release);
  advance(post_);
  return true;
}

bool Stage::combine(Time now) {
  if (combine_.number == post_.number) return false;
  for (; checked_ < hosts_.members(); ++checked_) {
    if (!has_posted_alike(checked_)) return false;
  }
  checked_ = 0;
  if (combine_.index == 0) meter_.on_start(region_, combine_.number, now);
  mover_.combine(task_at(combine_));
  advance(combine_);
  own().combined.store(combine_.number, std::memory_order_release);
  return true;
}

bool Stage::has_posted_alike(uint16_t member) const {
  const Post& post = region_.post(member, combine_.number);
  return post.pieces.load(std::memory_order_acquire) == combine_.number + 1 &&
         post.signature.load() == entry_at(combine_).signature;
}

bool Stage::send() {
  if (uplink_ == nullptr || send_.number == combine_.number || !all_combined(send_.number + 1)) {
    return false;
  }
  const Entry& entry = entry_at(send_);
  std::byte* const result = region_.result(send_.number);
  uplink_->start({.call = entry.pieces.call_among_hosts(entry.pieces.at(send_.index)),
                  .send = result,
                  .receive = result,
                  .timeout = entry.operation.timeout},
                 false);
  advance(send_);
  return true;
}

bool Stage::receive() {
  if (received_ == send_.number) return false;
  const uint64_t finished = uplink_->finished();
  if (finished == received_) return false;
  received_ = finished;
  if (received_ == send_.number && send_.index == 0) uplink_->on_drained();
  region_.header().exchanged.store(received_, std::memory_order_release);
  return true;
}

bool Stage::take(Time now) {
  if (take_.number == combine_.number) return false;
  const Entry& entry = calls_.front();
  if (hosts_.is_single()) {
    const bool has_slices = entry.pieces.method() == Pieces::Method::kReduce;
    if (has_slices && !all_combined(take_.number + 1)) return false;
  } else if (uplink_ != nullptr ? received_ <= take_.number : is_between_hosts()) {
    return false;
  }
  mover_.take(task_at(take_));
  advance(take_);
  own().taken.store(take_.number, std::memory_order_release);
  if (take_.index != 0) return true;
  meter_.on_end(total_bytes(entry.operation.call, hosts_.world()), now);
  calls_.pop_front();
  return true;
}

Mover::Task Stage::task_at(const Cursor& cursor) const {
  const Entry& entry = entry_at(cursor);
  return {entry.operation, entry.pieces, cursor.index, cursor.number};
}

void Stage::advance(Cursor& cursor) const {
  ++cursor.number;
  if (++cursor.index != entry_at(cursor).pieces.count()) return;
  ++cursor.call;
  cursor.index = 0;
}

bool Stage::waits_for(uint16_t member) const {
  const Member& other = region_.member(member);
  // Once posts have ended, a member that has left is still to be found by the post that it lacks.
  if (take_.number == post_.number && region_.header().has_failed == 0) {
    return other.taken.load(std::memory_order_acquire) <
           must_precede(take_.number, region_.geometry().slots);
  }
  if (take_.number == combine_.number) return !has_posted_alike(member);
  const bool needs_slice =
      !hosts_.is_single() || calls_.front().pieces.method() == Pieces::Method::kReduce;
  return (needs_slice && other.combined.load(std::memory_order_acquire) <= take_.number) ||
         (member == 0 && is_between_hosts());
}

bool Stage::is_between_hosts() const {
  return !hosts_.is_single() && take_.number != combine_.number &&
         region_.header().exchanged.load(std::memory_order_acquire) <= take_.number;
}

std::optional<Signature> Stage::signature_from(uint16_t member) const {
  const Post& post = region_.post(member, take_.number);
  if (post.pieces.load(std::memory_order_acquire) != take_.number + 1) return std::nullopt;
  return post.signature.load();
}

}  // namespace weir::host::shm
