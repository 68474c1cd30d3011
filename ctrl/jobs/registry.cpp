#include "ctrl/jobs/registry.hpp"

#include <algorithm>

namespace weir::jobs {

using aggregate::Verdict;
using wire::Cause;

Verdict Registry::receive(const wire::Path& path, uint16_t lane, wire::Bytes datagram, Time now) {
  if (datagram.size() < sizeof(wire::Echo)) return Verdict::kMalformed;
  if (!wire::is_served(wire::load<wire::Preamble>(datagram.data()).version)) {
    environment_.answer_wrong_version(path, datagram);
    return Verdict::kWrongVersion;
  }
  if (wire::parse<wire::Echo>(datagram)) {
    // Looking a route up takes time, which a stranger must not cost. Admission does it for a join.
    const bool is_child = jobs_.find_nonce(wire::nonce_of(datagram)).job != nullptr;
    const uint32_t mtu = environment_.mtu(is_child ? path : wire::Path{.port = path.port});
    environment_.answer_echo(path, lane, datagram, mtu, lanes_);
    return Verdict::kTaken;
  }
  jobs_.skip_pause(now);
  if (const auto refusal = wire::parse<wire::Refusal>(datagram)) {
    on_refusal(*refusal, path.remote, now);
    return Verdict::kTaken;
  }
  const auto [job, child] = jobs_.find_nonce(wire::nonce_of(datagram));
  const Verdict verdict = job == nullptr     ? from_stranger(path, datagram, now)
                          : child != nullptr ? job->from_child(*child, path, datagram, now)
                                             : job->from_parent(datagram, now);
  if (job != nullptr) remove_if_done(*job, now);
  if (const auto abort = parse_abort(datagram)) environment_.acknowledge_leave(path, *abort);
  return verdict;
}

void Registry::on_refusal(const wire::Refusal& refusal, const wire::Endpoint& peer, Time now) {
  if (const auto [job, child] = jobs_.find_nonce(refusal.secret); job != nullptr) {
    return job->on_refusal(child, now);
  }
  const auto [first, end] = context_.by_key.equal_range(refusal.secret);
  for (const auto& [key, job] : std::ranges::subrange(first, end))
    job->on_refusal(refusal, peer, now);
}

Verdict Registry::from_stranger(const wire::Path& path, wire::Bytes datagram, Time now) {
  if (const auto join = wire::parse<wire::Join>(datagram))
    return admission_.rendezvous().on_join(path, *join, now);
  if (const auto abort = parse_abort(datagram)) {
    admission_.rendezvous().on_abort(*abort, now);
    return Verdict::kTaken;
  }
  if (const auto heartbeat = wire::parse<wire::Heartbeat>(datagram)) {
    // A child that was never challenged has never attached, so its tree may be yet to come.
    if (environment_.installs_late() && heartbeat->challenge == 0 && heartbeat->leaving == 0)
      return Verdict::kUnknownJob;
    const wire::Failure unknown{
        Cause::kSwitch,
        fmt::format("{} no longer knows the job: it restarted, or the job's lease ran out, which "
                    "WEIR_LEASE can lengthen",
                    environment_.name()),
        true};
    environment_.send_message(path, heartbeat->preamble.version,
                              wire::abort_for(heartbeat->nonce, unknown));
    return heartbeat->leaving != 0 ? Verdict::kTaken : Verdict::kUnknownJob;
  }
  if (wire::parse<wire::Ping>(datagram)) return Verdict::kTaken;
  // An aggregator may acknowledge our abort after we have forgotten the job.
  if (const auto status = wire::parse<wire::Status>(datagram))
    return status->may_leave != 0 ? Verdict::kTaken : Verdict::kUnknownJob;
  return wire::parse<wire::Connect>(datagram) ? Verdict::kUnknownJob : Verdict::kMalformed;
}

void Registry::handle(const aggregate::Fault& fault, Time now) {
  for (auto& [id, job] : jobs_) job.on_fault(fault, now);
}

void Registry::port_closed(uint16_t port, Time now) {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    LocalJob& job = (next++)->second;
    job.on_port_closed(port);
    remove_if_done(job, now);
  }
}

void Registry::expire(Time now) {
  jobs_.skip_pause(now);
  jobs_.expire(policy_.lease, now);
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    LocalJob& job = (next++)->second;
    job.tick(now);
    remove_if_done(job, now);
  }
  // A lane keeps its results until a stopped rank returns, however long its lease is.
  uint64_t stalled_bytes = 0;
  for (const auto& [id, job] : jobs_) {
    if (job.silent_for(kPresumedDead, now) != nullptr)
      stalled_bytes += job.view(now).borrowed_bytes;
  }
  store_.set_stalled_bytes(stalled_bytes);
  admission_.rendezvous().expire(now);
}

void Registry::remove_if_done(LocalJob& job, Time now) {
  if (!job.can_be_forgotten()) return;
  if (job.is_running()) job.finish(now);
  jobs_.remove(job);
}

bool Registry::abort(uint32_t id, const std::string& reason, Time now) {
  return end(id, {Cause::kSwitch, reason}, now);
}

void Registry::abort_all(const std::string& reason, Time now) {
  end_all({Cause::kSwitch, reason, true}, now);
}

void Registry::end_all(const wire::Failure& failure, Time now) {
  for (const JobView& job : jobs(now)) end(job.id, failure, now);
}

bool Registry::uninstall(uint32_t id, Time now) {
  return end(id, {Cause::kSwitch, "the controller removed the tree", true}, now);
}

bool Registry::end(uint32_t id, const wire::Failure& failure, Time now) {
  LocalJob* const job = jobs_.find(id);
  if (job == nullptr) return admission_.rendezvous().refuse(id, failure, now);
  if (job->is_running()) job->fail(failure, now);
  return true;
}

std::vector<InstalledTree> Registry::installed_trees() const {
  std::vector<InstalledTree> trees;
  for (const auto& [id, job] : jobs_) {
    if (auto tree = job.installed_tree()) trees.push_back(std::move(*tree));
  }
  return trees;
}

std::vector<JobView> Registry::jobs(Time now) const {
  std::vector<JobView> views = admission_.rendezvous().views(now);
  for (const auto& [id, job] : jobs_) views.push_back(job.view(now));
  std::ranges::sort(views, {}, &JobView::id);
  return views;
}

Totals Registry::totals() const {
  Totals totals = context_.history;
  totals.jobs_running = jobs_.count_live();
  totals.memory_reserved_bytes = store_.reserved_bytes();
  for (const auto& [id, job] : jobs_) job.add_traffic_to(totals);
  return totals;
}

}  // namespace weir::jobs
