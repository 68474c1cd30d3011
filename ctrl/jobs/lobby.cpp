#include "ctrl/jobs/lobby.hpp"

#include <algorithm>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

using aggregate::Verdict;
using wire::Cause;

constexpr size_t kMaxGatherings = 256;
constexpr size_t kMaxClaims = size_t{4} * wire::kMaxRanks;
constexpr size_t kMaxListed = size_t{4} * wire::kMaxRanks;  // Absent ranks, of all forming jobs.
constexpr std::string_view kDraining = "the switch is draining, and admits no more jobs";

bool is_well_formed(const wire::Join& join) {
  return join.nonce != 0 && join.world <= wire::kMaxRanks && join.rank < join.world &&
         join.tree_index < join.trees && join.reproducible <= 1 &&
         join.preamble.version <= join.newest_version;
}

}  // namespace

Lobby::Lobby(const std::vector<Tenant>& tenants, Host& host)
    : tenants_(tenants),
      host_(host),
      gathering_room_(kMaxGatherings, tenants.size() > 1),
      claim_room_(kMaxClaims, tenants.size() > 1) {}

const Tenant* Lobby::tenant_of(const wire::Join& join) const {
  if (tenants_.empty()) return &anyone_;
  for (const Tenant& tenant : tenants_) {
    if (wire::is_signed_by(join, tenant.token)) return &tenant;
  }
  return nullptr;
}

void Lobby::turn_away(const wire::Path& path, const wire::Join& join, std::string_view reason) {
  const wire::Abort abort = wire::abort_for(join.nonce, {Cause::kRefused, std::string(reason)});
  host_.send_control(path, wire::encode(abort, join.preamble.version).bytes());
}

Verdict Lobby::on_join(const wire::Path& path, const wire::Join& join, Time now) {
  if (!is_well_formed(join)) return Verdict::kMalformed;
  const Tenant* tenant = tenant_of(join);
  if (tenant == nullptr) {
    turn_away(path, join,
              wire::is_signed_by(join, "") ? "the switch needs a token; set WEIR_TOKEN"
                                           : "the switch knows no such token; check WEIR_TOKEN");
    return Verdict::kWrongToken;
  }
  if (draining_) {
    turn_away(path, join, kDraining);
    return Verdict::kTaken;
  }

  const JobName name{tenant, as_text(join.job.str()), join.tree_index, join.run};
  auto gathering = gatherings_.find(name);
  if (const auto claim = claims_.find(join.nonce); claim != claims_.end()) {
    if (claim->second.gathering != gathering) return Verdict::kMalformed;
    if (gathering->second.refresh(join, now) && settle(gathering, now)) return Verdict::kTaken;
  } else {
    const Source source{tenant, path.remote.address};
    const bool is_new = gathering == gatherings_.end();
    if (!claim_room_.has_room_for(source) || (is_new && !gathering_room_.has_room_for(source))) {
      return Verdict::kTooManyJoins;
    }
    if (is_new) {
      gathering = gatherings_.try_emplace(name, host_.new_job_id(), source.address, now).first;
      gathering_room_.take(source);
    }
    gathering->second.add(join, path, host_.random(), now);
    claims_.emplace(join.nonce, Ticket{gathering, source});
    claim_room_.take(source);
  }

  wire::Pending pending = gathering->second.pending_for(join, now);
  pending.rank_is_taken = host_.has_seat(name, join.rank) ? 1 : 0;
  host_.send_control(path, wire::encode(pending, join.preamble.version).bytes());
  return Verdict::kTaken;
}

void Lobby::on_abort(const wire::Abort& abort, Time now) {
  const auto claim = claims_.find(abort.nonce);
  if (claim == claims_.end()) return;
  const auto gathering = claim->second.gathering;
  // An unconfirmed claim may be an earlier run's, whose last word must not end this one.
  const Claim& own = gathering->second.claims().at(abort.nonce);
  if (own.confirmed) refuse(gathering, passed_on(abort, own.join.rank), now);
}

// True if the gathering has become a job, running or refused.
bool Lobby::settle(Gatherings::iterator gathering, Time now) {
  const Gathering::Decision decision = gathering->second.decide(now);
  if (decision.kind == Gathering::Decision::Kind::kWait) return false;
  if (draining_) {
    refuse(gathering, {Cause::kRefused, std::string(kDraining)}, now);
  } else if (decision.kind == Gathering::Decision::Kind::kConflict) {
    refuse(gathering, {Cause::kMismatch, decision.conflict}, now);
  } else if (host_.on_complete(gathering->first, gathering->second, now)) {
    forget(gathering);
  } else {
    return false;
  }
  return true;
}

bool Lobby::refuse(uint32_t id, const wire::Failure& failure, Time now) {
  const auto forming =
      std::ranges::find(gatherings_, id, [](const auto& entry) { return entry.second.id(); });
  if (forming == gatherings_.end()) return false;
  refuse(forming, failure, now);
  return true;
}

void Lobby::refuse(Gatherings::iterator gathering, const wire::Failure& failure, Time now) {
  host_.on_refusal(gathering->first, gathering->second, failure, now);
  forget(gathering);
}

void Lobby::forget(Gatherings::iterator gathering) {
  for (const auto& [nonce, claim] : gathering->second.claims()) forget_claim(nonce);
  gathering_room_.give_back({gathering->first.tenant, gathering->second.opener()});
  gatherings_.erase(gathering);
}

void Lobby::forget_claim(uint64_t nonce) {
  claim_room_.give_back(claims_.at(nonce).source);
  claims_.erase(nonce);
}

void Lobby::expire(Time now) {
  for (auto next = gatherings_.begin(); next != gatherings_.end();) {
    const auto gathering = next++;
    for (const uint64_t nonce : gathering->second.expire(now)) forget_claim(nonce);
    if (gathering->second.claims().empty()) {
      forget(gathering);
    } else {
      settle(gathering, now);
    }
  }
}

std::vector<JobView> Lobby::jobs(Time now) const {
  std::vector<JobView> views;
  for (const auto& [name, gathering] : gatherings_) {
    JobView view{.id = gathering.id(), .name = name.name, .tenant = name.tenant->name};
    for (const auto& [nonce, claim] : gathering.claims()) {
      view.world = std::max(view.world, claim.join.world);
      view.ranks.push_back(
          {.rank = claim.join.rank, .path = claim.path, .silent_for = now - claim.heard_at});
    }
    std::ranges::sort(view.ranks, {}, &RankView::rank);
    // Otherwise each join of a flood would add thousands of ranks to every answer of the API.
    const std::vector<uint16_t> absent = gathering.absent(view.world, now);
    std::copy_n(absent.begin(), std::min(absent.size(), kMaxListed / gatherings_.size()),
                std::back_inserter(view.waiting_for));
    views.push_back(std::move(view));
  }
  return views;
}

wire::Failure passed_on(const wire::Abort& abort, uint16_t rank) {
  wire::Failure failure = wire::failure_in(abort);
  failure.reason = as_text(failure.reason);
  if (failure.cause == Cause::kAborted) {
    return {Cause::kPeer, fmt::format("rank {} aborted the job: {}", rank, failure.reason)};
  }
  // A job with several switches hears of one failure at each.
  constexpr std::string_view kCredit = " (reported by rank ";
  if (failure.reason.find(kCredit) == std::string::npos)
    failure.reason += fmt::format("{}{})", kCredit, rank);
  return failure;
}

std::optional<wire::WrongVersion> answer_wrong_version(wire::Bytes datagram) {
  if (wire::parse<wire::WrongVersion>(datagram)) return std::nullopt;
  wire::WrongVersion answer;
  std::memcpy(answer.quoted.data(), datagram.data() + sizeof(wire::Preamble), answer.quoted.size());
  return answer;
}

}  // namespace weir::jobs
