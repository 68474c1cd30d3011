// How far an aggregator's children have come, and which of them are late.
#pragma once

#include <vector>

#include "ctrl/jobs/job.hpp"
#include "ctrl/jobs/straggler_detector.hpp"

namespace weir::jobs {

class ProgressTracker {
 public:
  // The children must outlive the tracker.
  explicit ProgressTracker(const std::vector<Membership>& children)
      : children_(children), reports_(children.size()) {}

  void record(uint16_t child, const wire::Heartbeat& heartbeat);
  void sample(const aggregate::StragglerSampler& samples, Time now) {
    stragglers_.sample(samples, now);
  }
  // Takes this aggregator's own lateness from its parent, since a whole rack may be late.
  void set_own_lateness(const wire::Lateness& own) { own_lateness_ = own; }

  const wire::Progress& progress_of(uint16_t child) const { return reports_[child].progress; }
  wire::Lateness lateness_of(uint16_t child) const;
  // These two cover the ranks below this aggregator.
  wire::Progress summary(Time now) const;
  wire::Lateness latest_rank() const;
  // Both of those in a root's status. It is cached briefly, because every child's heartbeat asks
  // for it and it reads every child.
  wire::Status status(bool wants_fresh, Time now);

 private:
  struct Report {
    wire::Progress progress;
    wire::Lateness latest;  // From an aggregator: the worst of the ranks below it.
  };

  const std::vector<Membership>& children_;
  std::vector<Report> reports_;  // By child.
  StragglerDetector stragglers_;
  wire::Lateness own_lateness_;
  wire::Status cached_;
  Time cached_until_;
};

}  // namespace weir::jobs
