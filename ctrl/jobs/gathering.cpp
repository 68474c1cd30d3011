#include "ctrl/jobs/gathering.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

// A claim that has missed the roll call for this long is taken for a dead run's.
constexpr Duration kRollCall = 6 * wire::kJoinInterval;
// One that keeps asking for this long, and never answers, cannot hear the switch or is a replay.
constexpr Duration kLongestRollCall = std::chrono::seconds(1);
constexpr Duration kClaimLifetime = std::chrono::seconds(3);
// A conflict waits this long for the ranks that are still starting, so that they hear of it too.
constexpr Duration kConflictDelay = std::chrono::seconds(2);

std::string conflict_between(const Claim& first, const Claim& second) {
  const wire::Join& a = first.join;
  const wire::Join& b = second.join;
  const auto disagree = [&](std::string_view what, unsigned value_a, unsigned value_b) {
    return fmt::format("ranks disagree on {}: rank {} has {} and rank {} has {}", what, a.rank,
                       value_a, b.rank, value_b);
  };
  if (a.rank == b.rank) {
    return fmt::format(
        "two processes claim rank {}, at {} and {}; ranks must differ, and so must the names of "
        "jobs that start together",
        a.rank, to_string(first.path.remote), to_string(second.path.remote));
  }
  if (a.world != b.world) return disagree("the world size", a.world, b.world);
  if (a.reproducible != b.reproducible) {
    return disagree("reproducible mode", a.reproducible, b.reproducible);
  }
  if (a.trees != b.trees) return disagree("the number of switches", a.trees, b.trees);
  if (a.quorum != b.quorum) {
    return fmt::format("ranks disagree on the quorum: rank {} has {} and rank {} has {}", a.rank,
                       describe(a.quorum), b.rank, describe(b.quorum));
  }
  return {};
}

std::string version_conflict(const std::vector<const Claim*>& claims) {
  const wire::Join& older = std::ranges::min(claims, {}, [](const Claim* each) {
                              return each->join.newest_version;
                            })->join;
  const wire::Join& newer = std::ranges::max(claims, {}, [](const Claim* each) {
                              return each->join.preamble.version;
                            })->join;
  if (older.newest_version >= newer.preamble.version) return {};
  return fmt::format(
      "ranks disagree on the wire version: rank {} speaks at most version {} and rank {} at least "
      "version {}; give all ranks the same release of Weir",
      older.rank, older.newest_version, newer.rank, newer.preamble.version);
}

}  // namespace

void Gathering::add(const wire::Join& join, const wire::Path& path, uint64_t new_roll, Time now) {
  claims_.emplace(join.nonce, Claim{join, path, now});
  ++by_rank_[join.rank].claims;
  roll_ = new_roll;
  changed_at_ = now;
  if (confirmed_count_ == 0) return;
  for (auto& [nonce, claim] : claims_) {
    claim.confirmed = false;
    by_rank_[claim.join.rank].confirmed = 0;
  }
  confirmed_count_ = 0;
}

bool Gathering::refresh(const wire::Join& join, Time now) {
  Claim& claim = claims_.at(join.nonce);
  claim.heard_at = now;
  if (claim.confirmed || join.challenge != roll_) return false;
  claim.confirmed = true;
  ++by_rank_[claim.join.rank].confirmed;
  return ++confirmed_count_ >= claim.join.world;
}

void Gathering::remove(uint64_t nonce) {
  const Claim& claim = claims_.at(nonce);
  Tally& tally = by_rank_[claim.join.rank];
  --tally.claims;
  if (claim.confirmed) {
    --tally.confirmed;
    --confirmed_count_;
  }
  claims_.erase(nonce);
}

std::vector<uint64_t> Gathering::expire(Time now) {
  std::vector<uint64_t> expired;
  for (const auto& [nonce, claim] : claims_) {
    if (now - claim.heard_at >= kClaimLifetime) expired.push_back(nonce);
  }
  for (const uint64_t nonce : expired) remove(nonce);
  return expired;
}

Gathering::Decision Gathering::decide(Time now) const {
  const auto may_yet_answer = [&](const auto& entry) {
    return !entry.second.confirmed && now - entry.second.heard_at < kRollCall;
  };
  const bool roll_call_is_open =
      now - changed_at_ < kLongestRollCall && std::ranges::any_of(claims_, may_yet_answer);
  if (roll_call_is_open || confirmed_count_ == 0) return {};

  const std::vector<const Claim*> present = confirmed();
  uint16_t world = present.front()->join.world;
  std::string conflict = version_conflict(present);
  for (size_t i = 1; i < present.size(); ++i) {
    world = std::max(world, present[i]->join.world);
    if (conflict.empty()) conflict = conflict_between(*present[i - 1], *present[i]);
  }
  const bool all_came = present.size() >= world;
  if (conflict.empty()) return {all_came ? Decision::Kind::kComplete : Decision::Kind::kWait};
  if (!all_came && now - changed_at_ < kConflictDelay) return {};
  return {Decision::Kind::kConflict, conflict};
}

std::vector<const Claim*> Gathering::confirmed() const {
  std::vector<const Claim*> present;
  for (const auto& [nonce, claim] : claims_) {
    if (claim.confirmed) present.push_back(&claim);
  }
  std::ranges::stable_sort(present, {}, [](const Claim* claim) { return claim->join.rank; });
  return present;
}

wire::TreeParams Gathering::negotiate() const {
  wire::TreeParams params{.chunk_bytes = wire::kMaxChunkBytes};
  for (const Claim* claim : confirmed()) {
    params.chunk_bytes = std::min<uint32_t>(params.chunk_bytes, claim->join.chunk_bytes);
    params.reproducible = claim->join.reproducible != 0;
    params.version = std::min(params.version, claim->join.newest_version);
    params.features &= claim->join.features;
  }
  return params;
}

std::vector<uint16_t> Gathering::absent(uint16_t world, Time now) const {
  const auto counts = now - changed_at_ < kLongestRollCall ? &Tally::claims : &Tally::confirmed;
  std::vector<uint16_t> ranks;
  for (uint16_t rank = 0; rank < world; ++rank) {
    if (by_rank_[rank].*counts == 0) ranks.push_back(rank);
  }
  return ranks;
}

wire::Pending Gathering::pending_for(const wire::Join& join, Time now) const {
  const std::vector<uint16_t> ranks = absent(join.world, now);
  wire::Pending pending{
      .absent_count = static_cast<uint16_t>(ranks.size()), .nonce = join.nonce, .challenge = roll_};
  std::copy_n(ranks.begin(), std::min(ranks.size(), pending.absent.size()), pending.absent.begin());
  return pending;
}

}  // namespace weir::jobs
