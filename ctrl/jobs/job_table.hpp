// The jobs of one switch or controller, by id and by nonce.
#pragma once

#include <algorithm>
#include <concepts>
#include <map>
#include <unordered_map>

#include "ctrl/jobs/job.hpp"
#include "dataplane/base/pause.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {

inline constexpr size_t kMaxEndedJobs = 256;

template <std::derived_from<Job> Own>
class JobTable {
 public:
  struct Entry {
    Own* job = nullptr;           // Null if the nonce is unknown.
    Membership* child = nullptr;  // Null for the nonce that the job has at its parent.
  };

  auto begin() { return jobs_.begin(); }
  auto end() { return jobs_.end(); }
  auto begin() const { return jobs_.begin(); }
  auto end() const { return jobs_.end(); }

  // Forgets the oldest ended job if there are too many.
  template <typename... Arguments>
  Own& add(Job job, Arguments&&... arguments) {
    if (jobs_.size() - count_live() >= kMaxEndedJobs) {
      remove(std::ranges::find_if(jobs_, [](auto& each) { return each.second.is_over(); })->second);
    }
    const uint32_t id = job.id();
    Own& added =
        jobs_.try_emplace(id, std::move(job), std::forward<Arguments>(arguments)...).first->second;
    for (Membership& child : added.children()) by_nonce_[child.nonce] = {&added, &child};
    return added;
  }

  void add_parent_nonce(Own& job, uint64_t nonce) {
    by_nonce_[nonce] = {&job};
    parent_nonces_[job.id()] = nonce;
  }

  void remove(const Own& job) {
    for (const Membership& child : job.children()) remove_nonce(job, child.nonce);
    if (const auto parent = parent_nonces_.extract(job.id())) remove_nonce(job, parent.mapped());
    jobs_.erase(job.id());
  }

  // Forgets the jobs that ended a lease ago. By then, every child has asked or is dead.
  void expire(Duration lease, Time now) {
    for (auto next = jobs_.begin(); next != jobs_.end();) {
      const Own& job = (next++)->second;
      if (job.is_over() && now - job.since() >= std::max(lease, job.lease())) remove(job);
    }
  }

  // Call it before any lease is checked, and at least every kLongestTickGap.
  void skip_pause(Time now) {
    const Duration pause = pauses_.paused_for(now);
    if (pause == Duration()) return;
    for (auto& [id, job] : jobs_) job.skip_pause(pause, now);
  }

  Own* find(uint32_t id) {
    const auto found = jobs_.find(id);
    return found == jobs_.end() ? nullptr : &found->second;
  }

  Entry find_nonce(uint64_t nonce) const {
    const auto found = by_nonce_.find(nonce);
    return found == by_nonce_.end() ? Entry{} : found->second;
  }

  // The jobs of this name that have not ended.
  std::vector<Own*> runs_of(const JobName& name) {
    std::vector<Own*> runs;
    for (auto& [id, job] : jobs_) {
      if (!job.is_over() && job.name() == name) runs.push_back(&job);
    }
    return runs;
  }

  bool is_rank_taken(const JobName& name, uint16_t rank) {
    return std::ranges::any_of(runs_of(name), [&](const Own* job) {
      return rank < job->children().size() && !job->children()[rank].is_gone();
    });
  }

  // Counts the jobs that have not ended: one tenant's, or all.
  uint32_t count_live(const Tenant* tenant = nullptr) const {
    return static_cast<uint32_t>(std::ranges::count_if(jobs_, [&](const auto& each) {
      return !each.second.is_over() && (tenant == nullptr || each.second.name().tenant == tenant);
    }));
  }

  // Says why the tenant may have no further job, or nothing.
  std::string quota_refusal(const Tenant& tenant) const {
    if (tenant.max_jobs == 0 || count_live(&tenant) < tenant.max_jobs) return {};
    return fmt::format("tenant '{}' is at its quota of {} jobs", tenant.name, tenant.max_jobs);
  }

 private:
  // A later job may have taken the nonce over.
  void remove_nonce(const Own& job, uint64_t nonce) {
    if (find_nonce(nonce).job == &job) by_nonce_.erase(nonce);
  }

  std::map<uint32_t, Own> jobs_;  // By id, and so by age.
  std::unordered_map<uint64_t, Entry> by_nonce_;
  std::map<uint32_t, uint64_t> parent_nonces_;  // By job id.
  PauseDetector pauses_{kLongestTickGap};
};

}  // namespace weir::jobs
