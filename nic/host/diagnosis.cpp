#include "nic/host/diagnosis.hpp"

#include <algorithm>
#include <vector>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::host::shm {

using wire::Cause;

Duration Diagnosis::beat_interval(Duration job_timeout) {
  return std::clamp<Duration>(job_timeout / 8, std::chrono::milliseconds(10),
                              wire::kHeartbeatInterval);
}

std::optional<wire::Failure> Diagnosis::find_fault(uint64_t number) const {
  for (uint16_t member = 0; member < hosts_.members(); ++member) {
    if (member == hosts_.member()) continue;
    // Read this first, since a member may do what is awaited and then leave.
    const bool has_left = region_.member(member).has_left.load(std::memory_order_acquire) != 0;
    if (auto mismatch = find_mismatch(member, number)) return mismatch;
    if (has_left && stage_.waits_for(member)) {
      return wire::Failure{
          Cause::kPeer, fmt::format("rank {} left the job, but {} needs it", hosts_.rank_of(member),
                                    mention(stage_.oldest().call))};
    }
  }
  return std::nullopt;
}

std::optional<wire::Failure> Diagnosis::find_mismatch(uint16_t member, uint64_t number) const {
  if (!stage_.waits_for_posts()) return std::nullopt;
  const wire::Call& own = stage_.oldest().call;
  // A member lists a bypass only after it has posted all earlier calls, so read the list first.
  const Bypass& bypass = region_.member(member).bypass_of(number);
  const bool has_passed = bypass.calls.load(std::memory_order_acquire) > number;
  const std::optional<Signature> posted = stage_.signature_from(member);
  const bool has_posted = posted && posted->number == own.number;
  if (has_posted ? *posted == Signature::of(own) : !has_passed) return std::nullopt;

  const std::optional<wire::Call> call = (has_posted ? *posted : bypass.signature.load()).call();
  return wire::Failure{
      Cause::kMismatch,
      fmt::format("ranks disagree on call {}: rank {} called {} and rank {} called {}",
                  own.number + 1, hosts_.rank_of(member),
                  call && call->number == own.number ? describe(*call) : "something else",
                  hosts_.rank(), describe(own))};
}

std::optional<wire::Failure> Diagnosis::find_timeout(Duration waited, Time now) const {
  const Duration timeout = stage_.oldest().timeout;
  if (waited < timeout) return std::nullopt;
  const auto timed_out = [&](Cause cause, uint16_t member, const std::string& which) {
    return wire::Failure{cause, fmt::format("{} timed out after {}: it waits for rank {}, which {}",
                                            mention(stage_.oldest().call), in_seconds(timeout),
                                            hosts_.rank_of(member), which)};
  };
  std::vector<uint16_t> awaited;
  std::vector<uint16_t> absent;
  for (uint16_t member = 0; member < hosts_.members(); ++member) {
    if (member == hosts_.member()) continue;
    const Duration silence = silence_of(member, now);
    if (silence >= std::clamp<Duration>(timeout / 2, 3 * beat_, wire::kNotableSilence)) {
      return timed_out(
          Cause::kPeer, member,
          fmt::format("has been silent for {} (it died or is stopped)", in_seconds(silence)));
    }
    if (!stage_.waits_for(member)) continue;
    (has_made_the_call(member) ? awaited : absent).push_back(member);
  }
  if (!absent.empty()) {
    const std::string others =
        absent.size() > 1 ? fmt::format(", and for {} more", absent.size() - 1) : "";
    return timed_out(Cause::kTimeout, absent[0], "is alive but has not made the call" + others);
  }
  // The first ranks' job has its own deadline, and knows more. So may a member that is held up.
  if (stage_.is_between_hosts() && (awaited.empty() || awaited.back() == 0)) return std::nullopt;
  if (waited < timeout + std::min<Duration>(timeout / 4, std::chrono::seconds(2))) {
    return std::nullopt;
  }
  return timed_out(Cause::kTimeout, awaited.empty() ? hosts_.member() : awaited.back(),
                   "made the call, but does not go on in shared memory");
}

Duration Diagnosis::silence_of(uint16_t member, Time now) const {
  const Time alive_at(Duration(region_.member(member).alive_at_ns.load(std::memory_order_relaxed)));
  return now - std::clamp(alive_at, Time(), now);
}

bool Diagnosis::has_made_the_call(uint16_t member) const {
  const uint64_t made = region_.member(member).calls_made.load(std::memory_order_relaxed);
  return wire::precedes(stage_.oldest().call.number, static_cast<uint32_t>(made));
}

}  // namespace weir::host::shm
