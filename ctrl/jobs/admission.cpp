#include "ctrl/jobs/admission.hpp"

#include <algorithm>
#include <stdexcept>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {

bool Admission::on_complete(const PendingJob& pending, Time now) {
  const JobName& name = pending.name();
  aggregate::TreeSpec spec{.params = pending.negotiate()};
  spec.params.key = context_.environment.random();
  spec.params.first_sequence = static_cast<uint32_t>(context_.environment.random());
  spec.params.lanes = lanes_;
  std::string refusal = lease_refusal(spec.params);
  if (refusal.empty()) refusal = add_ranks(pending, spec);
  if (!refusal.empty()) {
    on_refusal(pending, {wire::Cause::kRefused, refusal}, now);
    return true;
  }

  refusal = reserve(*name.tenant, spec);
  if (const auto earlier_runs = jobs_.runs_of(name); !refusal.empty() && !earlier_runs.empty()) {
    Duration wait{};
    for (LocalJob* run : earlier_runs) {
      wait = std::max(wait, run->longest_silence() + kPresumedDead);
      const Membership* silent = run->silent_for(run->presumed_dead_after(), now);
      if (silent == nullptr) continue;
      run->fail({wire::Cause::kPeer,
                 silent->describe() + " went silent, and a new run of the job took its place"},
                now);
    }
    refusal = reserve(*name.tenant, spec);
    // Wait before refusing, because an earlier run may have died only a moment ago.
    if (!refusal.empty() && now - pending.changed_at() < wait) return false;
  }
  const bool may_be_repaid =
      name.tenant->memory_bytes != 0 && context_.trees.has_loans(*name.tenant);
  if (!refusal.empty() && may_be_repaid && now - pending.changed_at() < kPresumedDead) return false;
  if (refusal.empty()) {
    jobs_.add(pending.to_job(context_.environment, now), context_).run(std::move(spec), now);
  } else {
    // A job that has other switches starts on those, and asks again later.
    on_refusal(pending, {wire::Cause::kRefused, refusal, true}, now);
  }
  return true;
}

void Admission::on_refusal(const PendingJob& pending, const wire::Failure& failure, Time now) {
  jobs_.add(pending.to_job(context_.environment, now), context_).fail(failure, now);
}

std::string Admission::add_ranks(const PendingJob& pending, aggregate::TreeSpec& spec) const {
  spec.params.chunk_bytes = context_.policy.max_chunk_bytes;
  for (const JoinRequest* request : pending.confirmed()) {
    const uint32_t fits =
        std::min<uint32_t>(request->join.chunk_bytes,
                           wire::chunk_bytes_for_mtu(context_.environment.mtu(request->path)));
    if (fits < wire::kMinChunkBytes) {
      return fmt::format(
          "the MTU between rank {} and {} leaves {} bytes for a chunk, and the least is {}",
          request->join.rank, context_.environment.name(), fits, wire::kMinChunkBytes);
    }
    spec.params.chunk_bytes = std::min(spec.params.chunk_bytes, fits - fits % wire::kChunkMultiple);
    spec.add_rank(request->path);
  }
  return {};
}

std::string Admission::lease_refusal(const wire::TreeParams& params) const {
  const Duration asked = std::chrono::milliseconds(params.asked_lease_ms);
  const Duration most = context_.policy.longest_lease();
  if (asked <= most) return {};
  return fmt::format("WEIR_LEASE asks for {}, and the switch's max_lease allows {}",
                     in_seconds(asked), in_seconds(most));
}

std::string Admission::count_refusal(const Tenant& tenant) const {
  const uint32_t count = jobs_.count_live();
  if (count < std::min(context_.policy.max_jobs, aggregate::TreeTable::kCapacity))
    return jobs_.quota_refusal(tenant);
  return fmt::format("{} is full: it runs {} jobs, which is its max_jobs",
                     context_.environment.name(), count);
}

std::string Admission::reserve(const Tenant& tenant, aggregate::TreeSpec& spec) {
  const std::string refusal = count_refusal(tenant);
  return refusal.empty() ? context_.trees.reserve(tenant, spec) : refusal;
}

Installed Admission::install(const Installation& installation, Time now) {
  jobs_.skip_pause(now);
  std::string fault = find_fault(installation, context_.policy.max_chunk_bytes, lanes_);
  const auto is_taken = [&](const auto& peer) {
    return jobs_.find_nonce(peer.nonce).job != nullptr;
  };
  if (std::ranges::any_of(installation.children, is_taken) ||
      (installation.parent && is_taken(*installation.parent))) {
    fault = "one of its nonces is in use";
  }
  if (!fault.empty()) throw std::invalid_argument("the tree is faulty: " + fault);
  if (rendezvous_.is_draining())
    throw std::runtime_error("the switch is draining, and takes no more trees");

  aggregate::TreeSpec spec{.params = installation.params,
                           .memory = installation.memory,
                           .is_elastic = installation.is_elastic,
                           .part_chunks = installation.part_chunks,
                           .ranks = installation.ranks};
  std::vector<Membership> children;
  for (const Installation::Child& child : installation.children) {
    spec.children.push_back({.members = child.members});
    children.push_back({.nonce = child.nonce,
                        .rank = spec.ranks[child.members.first],
                        .heard_at = now,
                        .state = Membership::State::kAwaited,
                        .is_aggregator = child.is_aggregator});
  }
  const Tenant& tenant = Rendezvous::default_tenant();
  std::string refusal = lease_refusal(spec.params);
  if (refusal.empty()) refusal = count_refusal(tenant);
  if (refusal.empty()) refusal = context_.trees.reserve_planned(tenant, spec, installation.number);
  if (!refusal.empty()) throw std::runtime_error(refusal);

  // The controller has escaped the name already, which may have made each byte four. The key as
  // `run` keeps the job apart from jobs of the same name whose ranks join this switch.
  const JobName name{
      .tenant = &tenant,
      .name = as_text(wire::Text<4 * wire::kMaxJobNameBytes>::from(installation.job).str()),
      .run = spec.params.key};
  LocalJob& job = jobs_.add(
      {context_.environment, rendezvous_.new_job_id(), name, std::move(children), now}, context_);
  if (installation.parent) jobs_.add_parent_nonce(job, installation.parent->nonce);
  job.run(std::move(spec), installation, now);
  return job.installed_tree()->installed;
}

}  // namespace weir::jobs
