#include "nic/host/router.hpp"

#include <algorithm>

namespace weir::host::shm {
namespace {

// A smaller call says nothing of where a job's data goes.
constexpr uint64_t kTellingBytes = uint64_t{64} << 10;

}  // namespace

Router::Router(const Hosts& hosts, const Region& region, Trees& job, Uplink* uplink,
               Duration timeout)
    : hosts_(hosts),
      region_(region),
      job_(job),
      timeout_(timeout),
      stage_(hosts, region, uplink),
      diagnosis_(hosts, region, stage_, timeout) {}

void Router::submit(const Operation& operation, Time now) {
  if (calls_.empty()) progress_at_ = now;
  const uint64_t number = finished_ + calls_.size();
  Entry& entry = calls_.emplace_back(Entry{operation, now});
  entry.operation.call.number = static_cast<uint32_t>(number);
  if (operation.timeout == Duration()) entry.operation.timeout = timeout_;
  entry.staged_before = staged_;
  const bool is_staged = takes_stage(operation, hosts_, region_.geometry());
  if (is_staged) entry.in_stage = ++staged_;
  if (!is_staged || !hosts_.is_single()) entry.in_job = ++given_to_job_;
  entry.last_bypass = last_bypass_;
  if (!is_staged) last_bypass_ = entry.in_job;
  region_.member(hosts_.member()).calls_made.store(number + 1, std::memory_order_relaxed);
}

bool Router::step(Time now) {
  // The stage comes before the job, which may take a while to wake.
  bool has_worked = start_in_stage();
  has_worked |= stage_.step(now);
  has_worked |= start_in_job();
  has_worked |= finish();
  if (has_worked) progress_at_ = now;
  return has_worked;
}

bool Router::start_in_stage() {
  const uint64_t before = next_for_stage_;
  for (; next_for_stage_ != finished_ + calls_.size(); ++next_for_stage_) {
    const size_t index = next_for_stage_ - finished_;
    if (calls_[index].in_stage == kNone) continue;
    // With that many before it, the call would find no slot yet.
    const bool is_early = stage_.submitted() - stage_.finished() > region_.geometry().slots;
    // A piece's deadline must not run while the job is busy with an earlier call.
    if (is_early || job_.finished() < calls_[index].last_bypass || must_wait(index)) break;
    stage_.submit(calls_[index].operation, calls_[index].made_at);
  }
  return next_for_stage_ != before;
}

// The job would time a call out while other ranks are still busy with a long staged one, of which
// it sees nothing. So a call waits until the earlier ones are near their end. On one host the
// job does not know of those at all, so every rank must also be known to have made them.
bool Router::start_in_job() {
  const uint64_t near_end = hosts_.is_single() ? stage_.combined() : stage_.posted();
  const uint64_t before = next_for_job_;
  for (; next_for_job_ != finished_ + calls_.size(); ++next_for_job_) {
    const size_t index = next_for_job_ - finished_;
    Entry& entry = calls_[index];
    if (entry.in_job == kNone) continue;
    if (near_end < entry.staged_before) break;
    if (entry.in_stage != kNone) {
      job_.start({.call = entry.operation.call,
                  .receive = entry.answer.data(),
                  .is_announcement = true,
                  .timeout = entry.operation.timeout},
                 false);
      continue;
    }
    if (calls_.front().staged_before != entry.staged_before && must_wait(index)) break;
    wire::Call call = entry.operation.call;
    if (entry.operation.quorum) call.kind = wire::CallKind::kPartial;
    Bypass& bypass = region_.member(hosts_.member()).bypass_of(next_for_job_);
    bypass.signature.store(Signature::of(call));
    bypass.calls.store(next_for_job_ + 1, std::memory_order_release);
    job_.start(entry.operation, calls_.size() == 1);
  }
  return next_for_job_ != before;
}

// A call may not start while an earlier one writes what it uses, or reads what it writes. The job
// sees to that among its own calls.
bool Router::must_wait(size_t index) const {
  if (index == 0) return false;
  const uint16_t rank = hosts_.rank();
  const uint16_t world = hosts_.world();
  const Entry& entry = calls_[index];
  const wire::Bytes reads = entry.operation.input(rank, world);
  const wire::Bytes writes = entry.operation.output(rank, world);
  const auto is_in_the_way = [&](const Entry& earlier) {
    if (earlier.in_stage == kNone && entry.in_stage == kNone) return false;
    const wire::Bytes written = earlier.operation.output(rank, world);
    return overlap(written, reads) || overlap(written, writes) ||
           overlap(earlier.operation.input(rank, world), writes);
  };
  return std::any_of(calls_.begin(), calls_.begin() + static_cast<ptrdiff_t>(index), is_in_the_way);
}

bool Router::finish() {
  const uint64_t before = finished_;
  const uint64_t passed = std::min(next_for_stage_, next_for_job_);
  for (; finished_ != passed; ++finished_) {
    const Entry& entry = calls_.front();
    if (entry.in_stage > stage_.finished() || entry.in_job > job_.finished()) break;
    if (tensor_bytes(entry.operation.call) >= kTellingBytes) was_staged_ = entry.in_stage != kNone;
    calls_.pop_front();
  }
  return finished_ != before;
}

std::optional<wire::Failure> Router::check(Time now) {
  skip_pause(progress_at_, pauses_.paused_for(now), now);
  if (staged_call() == nullptr) return std::nullopt;
  const uint32_t behind = stage_.oldest().call.number - static_cast<uint32_t>(finished_);
  if (auto fault = diagnosis_.find_fault(finished_ + behind)) return fault;
  // While the job has the oldest call, its deadline holds.
  if (calls_.front().in_job > job_.finished()) progress_at_ = now;
  return diagnosis_.find_timeout(now - progress_at_, now);
}

uint64_t Router::users_number(uint64_t number_in_job) const {
  const auto found = std::ranges::find(calls_, number_in_job + 1, &Entry::in_job);
  if (found != calls_.end()) return finished_ + (found - calls_.begin());
  return number_in_job + (finished_ + calls_.size() - given_to_job_);
}

}  // namespace weir::host::shm
