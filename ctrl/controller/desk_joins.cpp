// The desk's work up to a job's start.
#include <algorithm>
#include <stdexcept>

#include "ctrl/controller/desk.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using State = JobStatus::State;
using wire::Cause;

constexpr ptrdiff_t kMaxJobs = 4096;
constexpr ptrdiff_t kMaxEndedJobs = 256;

class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace

Desk::Desk(const Fabric& fabric, Outlets outlets) : fabric_(fabric), outlets_(std::move(outlets)) {
  for (NodeId id = 0; id < fabric.nodes.size(); ++id) {
    const Fabric::Node& node = fabric.nodes[id];
    if (node.role != Fabric::Role::kHost) continue;
    std::vector addresses = {node.address};
    for (const LinkId link : node.links) addresses.push_back(fabric.address_on(id, link));
    for (const auto& address : addresses) {
      const NodeId owner = address ? hosts_.emplace(*address, id).first->second : id;
      if (owner == id) continue;
      throw config::Error(fmt::format("hosts '{}' and '{}' both have the address {}",
                                      fabric.nodes[owner].name, node.name,
                                      wire::to_string(*address)));
    }
  }
}

bool Desk::Entry::is_named(const jobs::JobName& name) const {
  return !status.is_over() && status.job->spec.name == name.name &&
         status.job->tenant == name.tenant->name;
}

bool Desk::has_seat(const jobs::JobName& name, uint16_t rank) const {
  return std::ranges::any_of(entries_, [&](const auto& each) {
    const Entry& entry = each.second;
    return entry.is_named(name) && rank < entry.ranks.size() && !entry.ranks[rank].has_left;
  });
}

Job Desk::job_of(const jobs::JobName& name, const jobs::Gathering& gathering) const {
  Job job{.params = gathering.negotiate(), .tenant = name.tenant->name};
  job.params.key = random_secret();
  if (const Fabric::Job* listed = fabric_.find_job(name.name)) job.spec = *listed;
  job.spec.name = name.name;
  job.spec.workers.clear();
  for (const jobs::Claim* claim : gathering.confirmed()) {
    const wire::Join& join = claim->join;
    const auto host = hosts_.find(claim->path.remote.address);
    if (host == hosts_.end()) {
      throw Refusal(fmt::format(
          "rank {} joined from {}, which is no host's address in the controller's fabric file",
          join.rank, wire::to_string(claim->path.remote.address)));
    }
    if (join.trees != 1) throw Refusal("a controller must be the only address in WEIR_SWITCH");
    if (join.chunk_bytes < wire::kMinChunkBytes) {
      throw Refusal(
          fmt::format("the MTU of rank {} leaves {} bytes for a chunk, and the least is {}",
                      join.rank, join.chunk_bytes, wire::kMinChunkBytes));
    }
    job.spec.workers.push_back(host->second);
    job.nonces.push_back(join.nonce);
  }
  if (job.params.reproducible) {
    job.spec.part_bytes.clear();
    job.spec.shares_memory = false;
  }
  if (!job.spec.part_bytes.empty() && !job.params.has(wire::kAcks)) {
    throw Refusal("a job with parts needs ACKs, and not all of its ranks support them");
  }
  if (job.spec.part_bytes.size() > wire::kMaxParts) {
    throw Refusal(fmt::format("a job has at most {} parts", wire::kMaxParts));
  }
  return job;
}

void Desk::replace_dead_namesakes(const jobs::JobName& name, const Job& job, Time now) {
  for (auto& [id, entry] : entries_) {
    if (entry.is_named(name) && entry.status.job->spec.workers == job.spec.workers &&
        entry.summary(now).is_deserted) {
      fail(entry, {Cause::kPeer, "its ranks went silent, and a new run of the job took its place"},
           now);
    }
  }
}

void Desk::check_quota(const jobs::Tenant& tenant) const {
  ptrdiff_t all = 0;
  uint32_t own = 0;
  for (const auto& [id, entry] : entries_) {
    if (entry.status.is_over()) continue;
    ++all;
    own += entry.status.job->tenant == tenant.name ? 1 : 0;
  }
  if (all >= kMaxJobs) throw Refusal(fmt::format("the controller is full, at {} jobs", kMaxJobs));
  if (tenant.max_jobs != 0 && own >= tenant.max_jobs) {
    throw Refusal(
        fmt::format("tenant '{}' is at its quota of {} jobs", tenant.name, tenant.max_jobs));
  }
}

bool Desk::on_complete(const jobs::JobName& name, const jobs::Gathering& gathering, Time now) {
  try {
    Job job = job_of(name, gathering);
    replace_dead_namesakes(name, job, now);
    check_quota(*name.tenant);
    add(gathering, std::move(job), now);
    outlets_.wake_director();
  } catch (const Refusal& refusal) {
    on_refusal(name, gathering, {Cause::kRefused, refusal.what()}, now);
  }
  return true;
}

void Desk::on_refusal(const jobs::JobName& name, const jobs::Gathering& gathering,
                      const wire::Failure& failure, Time now) {
  fail(add(gathering, {.tenant = name.tenant->name, .spec = {.name = name.name}}, now), failure,
       now);
}

Desk::Entry& Desk::add(const jobs::Gathering& gathering, Job job, Time now) {
  std::vector<Rank> ranks;
  for (const jobs::Claim* claim : gathering.confirmed()) {
    ranks.push_back(
        {claim->join.nonce, claim->join.rank, claim->path, now, claim->join.preamble.version});
  }
  return add(gathering.id(), std::make_shared<Job>(std::move(job)), std::move(ranks), now);
}

Desk::Entry& Desk::add(uint32_t id, std::shared_ptr<const Job> job, std::vector<Rank> ranks,
                       Time now) {
  const auto is_over = [](const auto& each) { return each.second.status.is_over(); };
  if (std::ranges::count_if(entries_, is_over) >= kMaxEndedJobs) {
    forget(std::ranges::find_if(entries_, is_over)->first);
  }
  Entry& entry = entries_[id] = {.status = {id, std::move(job), State::kWaiting, now},
                                 .ranks = std::move(ranks)};
  for (Rank& rank : entry.ranks) seats_[rank.nonce] = {&entry, &rank};
  return entry;
}

uint32_t Desk::adopt(std::shared_ptr<const Job> job, Time now) {
  const std::lock_guard lock(mutex_);
  std::vector<Rank> ranks;
  for (const uint64_t nonce : job->nonces) {
    ranks.push_back({nonce, static_cast<uint16_t>(ranks.size()), {}, now, job->params.version});
  }
  Entry& entry = add(next_id_++, std::move(job), std::move(ranks), now);
  entry.status.state = State::kRunning;
  return entry.status.id;
}

}  // namespace weir::controller
