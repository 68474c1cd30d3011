// The trees that a rank has: one for each switch that it was told of, or those of a controller's
// plans. It keeps their seats, and gets lost ones back.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "dataplane/wire/weir/plan.hpp"
#include "nic/protocol/membership/tree.hpp"

namespace weir::host {

struct Plan {
  std::vector<Tree> trees;
  std::vector<wire::RankPlan::Part> parts;
  Time known_since;
};

class Forest {
 public:
  // The version of the plan of a job with no controller.
  static constexpr uint32_t kOwnPlan = 1;

  // The settings must outlive it.
  Forest(const Settings& settings, Time now);

  // These two give a failure that ends the job.
  std::optional<wire::Failure> receive(wire::Bytes datagram, Time now);
  std::optional<wire::Failure> check(Time now);
  Time transmit(Link& link, const wire::Standing& own, Time now);

  // 0 until every switch, or the controller, has admitted the job.
  uint32_t chunk_bytes() const { return chunk_bytes_; }
  bool has_controller() const { return controller_.has_value(); }
  bool can_fail_over() const { return has_controller() || settings_.trees.size() > 1; }

  // Null before the first.
  Plan* current() { return find(version_); }
  const Plan* current() const;
  uint32_t version() const { return version_; }
  // The newest plan that is ready to take over, or 0.
  uint32_t offer(Time now, bool is_failing_over = false) const;
  // Leaves the trees of all earlier plans. False if this rank lacks that one.
  bool adopt(uint32_t version, Time now);

  Tree* tree_with_key(uint64_t key);
  Tree* tree_with_label(uint8_t label);
  // The next tree, in a circle, on which to try to open an epoch.
  Tree* tree_after(uint8_t label, Time now);
  void close_channels();

  // The latest word of a switch on the whole job.
  const wire::Standing& standing() const { return standing_; }
  // Gives a failure if no switch answers.
  std::optional<wire::Failure> silence(Time now) const;

  // Leaves once every rank has finished this many calls, or time is up.
  void leave(uint32_t calls_finished, Time now);
  void abort(const wire::Failure& failure, Time now);
  void close();
  bool is_ending() const { return is_ending_; }
  bool is_closed() const;

 private:
  Plan* find(uint32_t version);
  template <typename Self, typename Visit>
  static void for_each_membership(Self& self, Visit visit);
  std::optional<wire::Failure> on_failure(Tree& tree, const wire::Failure& failure, Time now);
  void note_admissions();
  std::optional<wire::Failure> check_trees_left(Time now);
  void rejoin(Time now);

  // From a controller: forest_plans.cpp.
  std::optional<wire::Failure> on_page(const wire::PlanPage& page, Time now);
  Time fetch(Link& link, Time now);
  void retire(std::map<uint32_t, Plan>::iterator plan, Time now);

  const Settings& settings_;
  std::map<uint32_t, Plan> plans_;  // By version.
  std::vector<Membership> retired_;
  uint32_t version_ = kOwnPlan;
  uint32_t chunk_bytes_ = 0;
  uint64_t run_ = 0;
  wire::Standing standing_;
  Time had_trees_at_;
  Time rejoin_at_;
  Time leaving_since_ = kNever;
  bool is_ending_ = false;

  std::optional<Membership> controller_;
  uint32_t fetching_ = 0;  // The newest version that it has offered.
  bool is_fetched_ = true;
  std::vector<wire::PlanPage> pages_;
  Time fetch_at_;
};

// A tree's label: a rank never holds two plans that are four versions apart for long.
constexpr uint8_t label_of(uint32_t version, size_t tree) {
  return static_cast<uint8_t>(version % 4 * 64 + tree);
}

}  // namespace weir::host
