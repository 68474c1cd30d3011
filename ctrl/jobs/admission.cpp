// The registry's work up to a job's start.
#include <algorithm>
#include <stdexcept>

#include "ctrl/jobs/registry.hpp"
#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

using aggregate::Verdict;
using wire::Cause;

constexpr ptrdiff_t kMaxFailedJobs = 256;
// Enough missed heartbeats to take a rank for dead when its own successor needs the room.
constexpr Duration kSurelyDead = 4 * wire::kHeartbeatInterval;

}  // namespace

Verdict Registry::on_join(const wire::Path& path, const wire::Join& join, Time now) {
  const auto seat = seats_.find(join.nonce);
  if (seat == seats_.end()) return lobby_.on_join(path, join, now);
  const auto [job, member] = seat->second;
  if (member == nullptr || member->presence == Member::Presence::kAwaited)
    return Verdict::kMalformed;
  member->heard_at = now;
  if (job->is_running()) {
    send(member->path, member->version, job->admit_for(*member, policy_.lease));
  } else {
    send(member->path, member->version, wire::abort_for(member->nonce, job->failure));
  }
  return Verdict::kTaken;
}

bool Registry::has_seat(const JobName& name, uint16_t rank) const {
  return std::ranges::any_of(jobs_, [&](const auto& entry) {
    const Job& job = entry.second;
    return job.is_running() && job.name == name && rank < job.members.size() &&
           job.members[rank].is_here();
  });
}

bool Registry::on_complete(const JobName& name, const Gathering& gathering, Time now) {
  aggregate::TreeSpec spec{.params = gathering.negotiate()};
  spec.params.key = environment_.random();
  spec.params.first_sequence = static_cast<uint32_t>(environment_.random());
  spec.params.chunk_bytes = policy_.max_chunk_bytes;
  spec.params.lanes = lanes_;
  for (const Claim* claim : gathering.confirmed()) {
    const uint32_t fits = std::min<uint32_t>(
        claim->join.chunk_bytes, wire::chunk_bytes_for_mtu(environment_.mtu(claim->path.port)));
    if (fits < wire::kMinChunkBytes) {
      on_refusal(name, gathering,
                 {Cause::kRefused, fmt::format("the MTU between rank {} and the switch leaves {} "
                                               "bytes for a chunk, and the least is {}",
                                               claim->join.rank, fits, wire::kMinChunkBytes)},
                 now);
      return true;
    }
    spec.params.chunk_bytes = std::min(spec.params.chunk_bytes, fits - fits % wire::kChunkMultiple);
    spec.add_rank(claim->path);
  }

  std::string refusal = ledger_.reserve(*name.tenant, spec);
  if (!refusal.empty() && clear_dead_namesakes(name, now)) {
    refusal = ledger_.reserve(*name.tenant, spec);
    // The earlier run may have died a moment ago. That will show soon.
    if (!refusal.empty() && now - gathering.changed_at() < 2 * kSurelyDead) return false;
  }
  if (!refusal.empty()) {
    on_refusal(name, gathering, {Cause::kRefused, refusal}, now);
    return true;
  }

  Job& job = add_job(name, gathering, now);
  start(job, std::move(spec), now);
  for (const Member& member : job.members)
    send(member.path, member.version, job.admit_for(member, policy_.lease));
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
           {Cause::kPeer, fmt::format("{} went silent, and a new run of the job took its place",
                                      silent->describe())},
           now);
    }
  }
  return found;
}

void Registry::on_refusal(const JobName& name, const Gathering& gathering,
                          const wire::Failure& failure, Time now) {
  ++history_.jobs_refused;
  fail(add_job(name, gathering, now), failure, now);
}

Installed Registry::install(const Installation& installation, Time now) {
  std::string fault = find_fault(installation, policy_.max_chunk_bytes, lanes_);
  const auto is_taken = [&](const auto& seat) { return seats_.contains(seat.nonce); };
  if (std::ranges::any_of(installation.children, is_taken) ||
      (installation.parent && is_taken(*installation.parent))) {
    fault = "one of its nonces is in use";
  }
  if (!fault.empty()) throw std::invalid_argument("the tree is faulty: " + fault);
  if (is_draining()) throw std::runtime_error("the switch is draining, and takes no more trees");

  aggregate::TreeSpec spec{.params = installation.params,
                           .memory = installation.memory,
                           .part_chunks = installation.part_chunks,
                           .ranks = installation.ranks};
  Job made;
  made.id = next_id_;
  made.note = installation.note;
  made.name.tenant = &lobby_.anyone();
  // The controller's name for it is text already, in which a byte may have become four.
  made.name.name = as_text(wire::Text<4 * wire::kMaxJobNameBytes>::from(installation.job).str());
  made.name.run = spec.params.key;  // Keeps it apart from the jobs of that name that join in band.
  for (const Installation::Child& child : installation.children) {
    spec.children.push_back({.members = child.members});
    made.members.push_back({.nonce = child.nonce,
                            .rank = spec.ranks[child.members.first],
                            .heard_at = now,
                            .presence = Member::Presence::kAwaited,
                            .is_aggregator = child.is_aggregator});
  }
  if (installation.parent)
    made.uplink = {.parent = *installation.parent, .version = spec.params.version, .heard_at = now};
  const std::string refusal = ledger_.reserve_planned(lobby_.anyone(), spec);
  if (!refusal.empty()) throw std::runtime_error(refusal);

  ++next_id_;
  Job& job = add_job(std::move(made));
  start(job, std::move(spec), now);
  return {job.id, job.reservation->id, in_ms(policy_.lease)};
}

Job& Registry::add_job(const JobName& name, const Gathering& gathering, Time now) {
  Job job{.id = gathering.id(), .name = name};
  for (const Claim* claim : gathering.confirmed()) {
    job.members.push_back({.nonce = claim->join.nonce,
                           .rank = claim->join.rank,
                           .path = claim->path,
                           .heard_at = now,
                           .version = claim->join.preamble.version});
  }
  return add_job(std::move(job));
}

Job& Registry::add_job(Job job) {
  const auto has_failed = [](const auto& entry) { return !entry.second.is_running(); };
  if (std::ranges::count_if(jobs_, has_failed) >= kMaxFailedJobs) {
    remove(std::ranges::find_if(jobs_, has_failed)->second);
  }
  const uint32_t id = job.id;
  Job& added = jobs_.emplace(id, std::move(job)).first->second;
  for (Member& member : added.members) seats_.emplace(member.nonce, Seat{&added, &member});
  if (added.uplink) seats_.emplace(added.uplink->parent.nonce, Seat{&added, nullptr});
  return added;
}

// The ledger holds the spec's memory.
void Registry::start(Job& job, aggregate::TreeSpec spec, Time now) {
  spec.id = static_cast<uint16_t>(std::ranges::find(job_of_tree_, nullptr) - job_of_tree_.begin());
  job_of_tree_[spec.id] = &job;
  for (Member& member : job.members) member.version = spec.params.version;
  environment_.log(fmt::format("job '{}' started: {} ranks, {}-byte chunks, a window of {}",
                               job.name.name, spec.members().count, spec.params.chunk_bytes,
                               spec.params.window));
  job.reservation = std::move(spec);
  ++history_.jobs_admitted;
  publish_if_whole(job, now);
}

void Registry::publish_if_whole(Job& job, Time now) {
  if (job.uplink && !job.uplink->path) {
    job.uplink->path = environment_.path_to(job.uplink->parent.endpoint, job.uplink->parent.via);
    if (!job.uplink->path) return;
  }
  if (!std::ranges::all_of(job.members, &Member::is_here)) return;
  if (job.uplink) {
    job.reservation->parent = {*job.uplink->path, job.uplink->parent.tree,
                               job.uplink->parent.child};
    job.uplink->heard_at = now;
  }
  job.tree = std::make_unique<aggregate::Tree>(*job.reservation, &ledger_.shared_pool());
  trees_.publish(*job.tree);
  if (!job.uplink && job.name.run == job.reservation->params.key) announce_ready(job, now);
  tend_uplink(job, true, now);
}

}  // namespace weir::jobs
