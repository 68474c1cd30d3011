// How fast running jobs go, and what they put on the links.
#pragma once

#include <map>

#include "ctrl/place/state.hpp"

namespace weir::place {

// A job has the rate that it reserved, and a max-min fair share of what nobody has. With b of the
// r that it wants, it runs at b/r of its speed. Times are seconds.
class Traffic {
 public:
  explicit Traffic(const Cluster& cluster);

  void start(const SubmittedJob& job, double runtime, double now);
  void stop(JobId job, double now);
  // The job that ends first, and when; infinity if none runs.
  std::pair<double, JobId> next_end() const { return next_end_; }
  // By link, the bits that it has carried.
  std::vector<double> carried(double now);

 private:
  struct Running {
    plan::Load load;
    double wanted_bps = 0;
    double reserved_bps = 0;
    double rate_bps = 0;
    double work_left = 0;

    double speed() const { return rate_bps >= wanted_bps ? 1 : rate_bps / wanted_bps; }
  };

  void advance(double now);
  void share();

  const Cluster& cluster_;
  std::map<JobId, Running> running_;
  std::vector<double> carried_;  // By resource.
  double now_ = 0;
  std::pair<double, JobId> next_end_;
};

}  // namespace weir::place
