// The registry's work up to a job's start.
#include <algorithm>

#include "ctrl/jobs/registry.hpp"
#include "dataplane/wire/text.hpp"

namespace weir::jobs {
namespace {

using aggregate::Verdict;
using wire::Cause;

constexpr size_t kMaxGatherings = 256;
constexpr size_t kMaxClaims = size_t{4} * wire::kMaxRanks;
constexpr ptrdiff_t kMaxFailedJobs = 256;
// Enough missed heartbeats to take a rank for dead when its own successor needs the room.
constexpr Duration kSurelyDead = 4 * wire::kHeartbeatInterval;
constexpr std::string_view kDraining = "the switch is draining, and admits no more jobs";

bool is_well_formed(const wire::Join& join) {
  return join.nonce != 0 && join.world <= wire::kMaxRanks && join.rank < join.world &&
         join.tree_index < join.trees && join.reproducible <= 1;
}

}  // namespace

const Tenant* Registry::tenant_of(const wire::Join& join) const {
  if (policy_.tenants.empty()) return &anyone_;
  for (const Tenant& tenant : policy_.tenants) {
    if (wire::is_signed_by(join, tenant.token)) return &tenant;
  }
  return nullptr;
}

Verdict Registry::on_join(const wire::Path& path, const wire::Join& join, Time now) {
  if (!is_well_formed(join)) return Verdict::kMalformed;
  const Tenant* tenant = tenant_of(join);
  if (tenant == nullptr) {
    const bool has_token = !wire::is_signed_by(join, "");
    send_abort(path, join.nonce,
               {Cause::kRefused, has_token ? "the switch knows no such token; check WEIR_TOKEN"
                                           : "the switch needs a token; set WEIR_TOKEN"});
    return Verdict::kWrongToken;
  }

  if (const auto seat = seats_.find(join.nonce); seat != seats_.end()) {
    const auto [job, member] = seat->second;
    member->heard_at = now;
    if (job->is_running()) {
      send(member->path, job->admit_for(*member, policy_.lease));
    } else {
      send_abort(member->path, member->nonce, job->failure);
    }
    return Verdict::kTaken;
  }
  if (draining_) {
    send_abort(path, join.nonce, {Cause::kRefused, std::string(kDraining)});
    return Verdict::kTaken;
  }

  const JobName name{tenant, join.job.str(), join.tree_index};
  auto gathering = gatherings_.find(name);
  if (const auto claim = claims_.find(join.nonce); claim != claims_.end()) {
    if (claim->second != gathering) return Verdict::kMalformed;
    if (gathering->second.refresh(join, now) && settle(gathering, now)) return Verdict::kTaken;
  } else {
    const bool is_new = gathering == gatherings_.end();
    if (claims_.size() >= kMaxClaims || (is_new && gatherings_.size() >= kMaxGatherings)) {
      return Verdict::kTooManyJoins;
    }
    if (is_new) gathering = gatherings_.emplace(name, Gathering(next_id_++, now)).first;
    gathering->second.add(join, path, environment_.random(), now);
    claims_.emplace(join.nonce, gathering);
  }

  wire::Pending pending = gathering->second.pending_for(join, now);
  const auto has_the_seat = [&](const auto& entry) {
    const Job& job = entry.second;
    return job.is_running() && job.name == name && join.rank < job.members.size() &&
           job.members[join.rank].is_here();
  };
  pending.seat_is_taken = std::ranges::any_of(jobs_, has_the_seat) ? 1 : 0;
  send(path, pending);
  return Verdict::kTaken;
}

// True if the gathering has become a job, running or refused.
bool Registry::settle(Gatherings::iterator gathering, Time now) {
  const Gathering::Decision decision = gathering->second.decide(now);
  if (decision.kind == Gathering::Decision::Kind::kWait) return false;
  if (draining_) {
    refuse(gathering, {Cause::kRefused, std::string(kDraining)}, now);
  } else if (decision.kind == Gathering::Decision::Kind::kConflict) {
    refuse(gathering, {Cause::kMismatch, decision.conflict}, now);
  } else {
    return admit(gathering, now);
  }
  return true;
}

bool Registry::admit(Gatherings::iterator gathering, Time now) {
  const JobName& name = gathering->first;
  aggregate::TreeSpec spec{.key = environment_.random(),
                           .first_sequence = static_cast<uint32_t>(environment_.random()),
                           .chunk_bytes = policy_.max_chunk_bytes,
                           .lanes = lanes_};
  for (const Claim* claim : gathering->second.confirmed()) {
    const uint32_t fits = std::min<uint32_t>(
        claim->join.chunk_bytes, wire::chunk_bytes_for_mtu(environment_.mtu(claim->path.port)));
    if (fits < wire::kMinChunkBytes) {
      refuse(gathering,
             {Cause::kRefused,
              concat("the MTU between rank ", claim->join.rank, " and the switch leaves ", fits,
                     " bytes for a chunk, and the least is ", wire::kMinChunkBytes)},
             now);
      return true;
    }
    spec.chunk_bytes = std::min(spec.chunk_bytes, fits - fits % wire::kChunkMultiple);
    spec.reproducible = claim->join.reproducible != 0;
    spec.children.push_back(claim->path);
  }

  std::string refusal = ledger_.reserve(*name.tenant, spec);
  if (!refusal.empty() && clear_dead_namesakes(name, now)) {
    refusal = ledger_.reserve(*name.tenant, spec);
    // The earlier run may have died a moment ago. That will show soon.
    if (!refusal.empty() && now - gathering->second.changed_at() < 2 * kSurelyDead) return false;
  }
  if (!refusal.empty()) {
    refuse(gathering, {Cause::kRefused, refusal}, now);
    return true;
  }

  Job& job = make_job(gathering, now);
  spec.id = static_cast<uint16_t>(std::ranges::find(job_of_tree_, nullptr) - job_of_tree_.begin());
  job_of_tree_[spec.id] = &job;
  environment_.log(concat("job '", job.name.name, "' started: ", job.members.size(), " ranks, ",
                          spec.chunk_bytes, "-byte chunks, a window of ", spec.window));
  job.tree = std::make_unique<aggregate::Tree>(std::move(spec));
  trees_.publish(*job.tree);
  ++history_.jobs_admitted;
  for (const Member& member : job.members) send(member.path, job.admit_for(member, policy_.lease));
  return true;
}

// Says whether any job of this name was running.
bool Registry::clear_dead_namesakes(const JobName& name, Time now) {
  bool found = false;
  for (auto& [id, job] : jobs_) {
    if (!job.is_running() || job.name != name) continue;
    found = true;
    if (const Member* silent = job.silent_for(kSurelyDead, now)) {
      fail(job,
           {Cause::kPeer,
            concat("rank ", silent->rank, " went silent, and a new run of the job took its place")},
           now);
    }
  }
  return found;
}

void Registry::refuse(Gatherings::iterator gathering, const wire::Failure& failure, Time now) {
  ++history_.jobs_refused;
  fail(make_job(gathering, now), failure, now);
}

// Only confirmed claims become members: the others may not be where their packets say.
Job& Registry::make_job(Gatherings::iterator gathering, Time now) {
  const auto has_failed = [](const auto& entry) { return !entry.second.is_running(); };
  if (std::ranges::count_if(jobs_, has_failed) >= kMaxFailedJobs) {
    remove(std::ranges::find_if(jobs_, has_failed)->second);
  }
  const uint32_t id = gathering->second.id();
  Job& job = jobs_.emplace(id, Job{.id = id, .name = gathering->first}).first->second;
  for (const Claim* claim : gathering->second.confirmed()) {
    job.members.push_back({claim->join.nonce, claim->join.rank, claim->path, now});
  }
  for (Member& member : job.members) seats_.emplace(member.nonce, Seat{&job, &member});
  for (const auto& [nonce, claim] : gathering->second.claims()) claims_.erase(nonce);
  gatherings_.erase(gathering);
  return job;
}

void Registry::expire_gatherings(Time now) {
  for (auto next = gatherings_.begin(); next != gatherings_.end();) {
    const auto gathering = next++;
    for (const uint64_t nonce : gathering->second.expire(now)) claims_.erase(nonce);
    if (gathering->second.claims().empty()) {
      gatherings_.erase(gathering);
    } else {
      settle(gathering, now);
    }
  }
}

}  // namespace weir::jobs
