#include "ctrl/controller/served_job.hpp"

#include <algorithm>

namespace weir::controller {

constexpr size_t kPlansServed = 4;

void ServedJob::offer(std::shared_ptr<const Deployment> deployment, Time now) {
  const bool was_waiting = state() == State::kWaiting;
  if (was_waiting) {
    info_ = deployment->job;
    start(info_->params, kLease, now);
  }
  const uint32_t version = deployment->version;
  plans_[version] = std::move(deployment);
  if (plans_.size() > kPlansServed) plans_.erase(plans_.begin());
  for (const jobs::Membership& rank : children()) {
    if (was_waiting) answer_join(rank);
    send(rank, wire::Status{.nonce = rank.nonce, .plan = offered()});
  }
}

// A refusal is of the whole job, and never of just one tree.
void ServedJob::fail(const wire::Failure& failure, Time now) {
  plans_.clear();
  Job::fail({failure.cause, failure.reason, failure.is_of_tree && is_running()}, now);
}

bool ServedJob::receive(jobs::Membership& rank, wire::Bytes datagram, Time now) {
  if (const auto heartbeat = wire::parse<wire::Heartbeat>(datagram))
    return on_heartbeat(rank, *heartbeat, now);
  if (wire::parse<wire::Join>(datagram)) {
    answer_join(rank);
  } else if (auto abort = jobs::parse_abort(datagram)) {
    abort->is_of_tree = 0;  // A rank that gives its controller up ends the job.
    on_abort(rank, *abort, now);
  } else if (datagram.size() >= sizeof(wire::PlanPage)) {
    const auto request = wire::load<wire::PlanPage>(datagram.data());
    if (request.preamble.type == wire::Type::kPlanRequest) send_page(rank, request);
  }
  return false;
}

void ServedJob::answer_join(const jobs::Membership& rank) const {
  if (state() == State::kFailed) return send_failure(rank);
  if (state() == State::kWaiting)
    return send(rank, wire::Pending{.nonce = rank.nonce, .challenge = id()});
  send(rank, wire::Admit{.nonce = rank.nonce,
                         .params = info_->params,
                         .lease_ms = jobs::in_ms(lease()),
                         .is_from_controller = true});
}

bool ServedJob::on_heartbeat(jobs::Membership& rank, const wire::Heartbeat& heartbeat, Time now) {
  if (state() == State::kFailed) {
    send_failure(rank);
    return false;
  }
  Report& report = reports_[index_of(rank)];
  const Report before = report;
  // Ignore the plan in a heartbeat that a later one has overtaken.
  if (heartbeat.plan >= before.plan && heartbeat.plan < kPlanLimit) {
    const bool is_same_loss = before.lost_trees != 0 && heartbeat.plan == before.plan;
    report = {heartbeat.plan, heartbeat.lost_trees, is_same_loss ? before.lost_since : now};
  }
  const bool is_leaving = heartbeat.leaving != 0;
  send(rank, wire::Status{.may_leave = is_leaving, .nonce = rank.nonce, .plan = offered()});
  if (is_leaving) rank.state = jobs::Membership::State::kLeft;
  if (is_leaving && !is_over() && have_all_left()) {
    plans_.clear();
    finish(now);
  }
  return report.lost_trees > before.lost_trees;
}

void ServedJob::send_page(const jobs::Membership& rank, const wire::PlanPage& request) const {
  const auto plan = plans_.find(request.plan);
  if (plan == plans_.end()) return;
  std::vector<wire::PlanPage> pages =
      wire::to_pages(plan->second->plan_for(rank.rank), rank.version);
  if (request.page >= pages.size()) return;
  wire::PlanPage& page = pages[request.page];
  page.nonce = rank.nonce;
  page.plan = request.plan;
  send(rank, page);
}

JobStatus ServedJob::status(Time now) const {
  JobStatus all{id(),           info_,      state(),      since(), failure().reason,
                was_given_up(), UINT32_MAX, earlier_plan_};
  all.has_all_ranks = all.has_no_ranks = true;
  // The switches keep a longer lease. Once they have ended every tree, there is nothing to keep.
  const Duration span = std::min(lease(), kLease);
  if (const jobs::Membership* silent = is_running() ? silent_for(span, now) : nullptr)
    all.expired_lease = jobs::describe_silence(silent->describe(), span);
  for (const jobs::Membership& rank : children()) {
    const bool is_alive = !rank.is_gone() && now - rank.heard_at < longest_silence();
    all.has_all_ranks &= is_alive;
    all.has_no_ranks &= !is_alive;
    if (rank.is_gone()) continue;
    const Report& report = reports_[index_of(rank)];
    all.oldest_plan = std::min(all.oldest_plan, report.plan);
    all.newest_plan = std::max(all.newest_plan, report.plan);
    if (report.plan != offered() || report.lost_trees == 0) continue;
    all.lost_trees = std::max(all.lost_trees, report.lost_trees);
    all.lost_for = std::max(all.lost_for, now - report.lost_since);
  }
  all.oldest_plan = std::min(all.oldest_plan, all.newest_plan);
  return all;
}

}  // namespace weir::controller
