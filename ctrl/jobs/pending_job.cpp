#include "ctrl/jobs/pending_job.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/challenge.hpp"

namespace weir::jobs {
namespace {

// A request that is silent for this long after a challenge is taken for a dead run's.
constexpr Duration kAnswerTime = 6 * wire::kJoinInterval;
// A request that repeats for this long with no echo is a replay, or its rank cannot hear us.
constexpr Duration kChallengeTime = std::chrono::seconds(1);
constexpr Duration kRequestLifetime = std::chrono::seconds(3);
// A conflict waits this long for the ranks that are still starting, so that they hear of it too.
constexpr Duration kConflictDelay = std::chrono::seconds(2);

std::string conflict_between(const JoinRequest& first, const JoinRequest& second) {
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

std::string version_conflict(const std::vector<const JoinRequest*>& requests) {
  const wire::Join& older = std::ranges::min(requests, {}, [](const JoinRequest* each) {
                              return each->join.newest_version;
                            })->join;
  const wire::Join& newer = std::ranges::max(requests, {}, [](const JoinRequest* each) {
                              return each->join.preamble.version;
                            })->join;
  if (older.newest_version >= newer.preamble.version) return {};
  return fmt::format(
      "ranks disagree on the wire version: rank {} speaks at most version {} and rank {} at least "
      "version {}; give all ranks the same release of Weir",
      older.rank, older.newest_version, newer.rank, newer.preamble.version);
}

}  // namespace

void PendingJob::add(const wire::Join& join, const wire::Path& path, uint64_t new_secret,
                     Time now) {
  requests_.emplace(join.nonce, JoinRequest{join, path, now});
  ++by_rank_[join.rank].requests;
  secret_ = new_secret;
  changed_at_ = now;
  if (confirmed_count_ == 0) return;
  for (auto& [nonce, request] : requests_) {
    request.confirmed = false;
    by_rank_[request.join.rank].confirmed = 0;
  }
  confirmed_count_ = 0;
}

bool PendingJob::refresh(const wire::Join& join, const wire::Path& path, Time now) {
  JoinRequest& request = requests_.at(join.nonce);
  request.heard_at = now;
  if (request.confirmed || join.challenge != wire::challenge_for(path.remote, secret_, 0)) {
    return false;
  }
  request.path = path;
  request.join.chunk_bytes = join.chunk_bytes;  // By now the rank has probed its path.
  request.confirmed = true;
  ++by_rank_[request.join.rank].confirmed;
  return ++confirmed_count_ >= request.join.world;
}

void PendingJob::remove(uint64_t nonce) {
  const JoinRequest& request = requests_.at(nonce);
  Tally& tally = by_rank_[request.join.rank];
  --tally.requests;
  if (request.confirmed) {
    --tally.confirmed;
    --confirmed_count_;
  }
  requests_.erase(nonce);
}

std::vector<uint64_t> PendingJob::expire(Time now) {
  std::vector<uint64_t> expired;
  for (const auto& [nonce, request] : requests_) {
    if (now - request.heard_at >= kRequestLifetime) expired.push_back(nonce);
  }
  for (const uint64_t nonce : expired) remove(nonce);
  return expired;
}

std::optional<std::string> PendingJob::decide(Time now) const {
  const auto may_yet_answer = [&](const auto& entry) {
    return !entry.second.confirmed && now - entry.second.heard_at < kAnswerTime;
  };
  const bool awaits_answers =
      now - changed_at_ < kChallengeTime && std::ranges::any_of(requests_, may_yet_answer);
  if (awaits_answers || confirmed_count_ == 0) return std::nullopt;

  const std::vector<const JoinRequest*> present = confirmed();
  uint16_t world = present.front()->join.world;
  std::string conflict = version_conflict(present);
  for (size_t i = 1; i < present.size(); ++i) {
    world = std::max(world, present[i]->join.world);
    if (conflict.empty()) conflict = conflict_between(*present[i - 1], *present[i]);
  }
  const bool all_came = present.size() >= world;
  if (!all_came && (conflict.empty() || now - changed_at_ < kConflictDelay)) return std::nullopt;
  return conflict;
}

std::vector<const JoinRequest*> PendingJob::confirmed() const {
  std::vector<const JoinRequest*> present;
  for (const auto& [nonce, request] : requests_) {
    if (request.confirmed) present.push_back(&request);
  }
  std::ranges::stable_sort(present, {},
                           [](const JoinRequest* request) { return request->join.rank; });
  return present;
}

wire::TreeParams PendingJob::negotiate() const {
  wire::TreeParams params{.chunk_bytes = wire::kMaxChunkBytes};
  for (const JoinRequest* request : confirmed()) {
    params.chunk_bytes = std::min<uint32_t>(params.chunk_bytes, request->join.chunk_bytes);
    params.reproducible = request->join.reproducible != 0;
    params.version = std::min(params.version, request->join.newest_version);
    params.features &= request->join.features;
    params.asked_lease_ms = std::max(params.asked_lease_ms, request->join.lease_ms);
  }
  return params;
}

Job PendingJob::to_job(ControlIo& io, Time now) const {
  std::vector<Membership> ranks;
  for (const JoinRequest* request : confirmed()) {
    const wire::Join& join = request->join;
    ranks.push_back({join.nonce, join.rank, request->path, now, join.preamble.version});
  }
  return {io, id_, name_, std::move(ranks), now};
}

std::vector<uint16_t> PendingJob::absent(uint16_t world, Time now) const {
  const auto counts = now - changed_at_ < kChallengeTime ? &Tally::requests : &Tally::confirmed;
  std::vector<uint16_t> ranks;
  for (uint16_t rank = 0; rank < world; ++rank) {
    if (by_rank_[rank].*counts == 0) ranks.push_back(rank);
  }
  return ranks;
}

wire::Pending PendingJob::pending_for(const wire::Join& join, const wire::Path& path,
                                      Time now) const {
  const std::vector<uint16_t> ranks = absent(join.world, now);
  wire::Pending pending{.absent_count = static_cast<uint16_t>(ranks.size()),
                        .nonce = join.nonce,
                        .challenge = wire::challenge_for(path.remote, secret_, 0)};
  std::copy_n(ranks.begin(), std::min(ranks.size(), pending.absent.size()), pending.absent.begin());
  return pending;
}

}  // namespace weir::jobs
