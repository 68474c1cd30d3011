// Decides which trees each job has, and when they change.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "ctrl/controller/desk.hpp"
#include "ctrl/controller/planning.hpp"

namespace weir::controller {

// What the director has made of one job.
struct Placement {
  std::shared_ptr<const Job> job;
  std::deque<std::shared_ptr<const Deployment>> plans;  // On the switches, oldest first.
  std::vector<plan::Tree> rated;  // The newest's trees, at their rates among today's jobs.
  std::string problem;            // Why it lacks the new trees that it needs.
};

// One thread, which may wait for switches and planners while the desk goes on answering ranks.
class Director {
 public:
  using Clock = std::function<Time()>;

  // `options` gives the planners' objective, method and seed. Its progress function may throw.
  Director(Desk& desk, Switches& switches, plan::Options options, Clock clock, Log log);

  // Adopts the jobs whose trees the switches hold. Call it before the desk hears from any rank.
  void recover();
  // Call it several times a second, and when the desk asks.
  void step();

  // For any thread. By job id.
  std::map<uint32_t, Placement> placements() const;

 private:
  // Jobs often come and go together.
  static constexpr Duration kJobsSettle = std::chrono::seconds(1);

  struct Charge : Placement {
    JobStatus status;
    uint32_t version = 0;  // The highest that ranks may have heard of.
    std::string need;      // Why it is to get new trees now, if it is.
    Time retry_at;
    uint32_t blind_repairs = 0;  // Of trees that ranks lost while the switches saw no fault.
    Time deployed_at;
  };

  struct Retiree {
    std::shared_ptr<const Deployment> deployment;
    Time remove_at;
  };

  // Keeping up with jobs and switches: director.cpp.
  void take_survey(bool afresh);
  void adopt_strays();
  void adopt(std::vector<Deployment> found);
  void follow_jobs();
  void follow(Charge& charge);
  void retire(Charge& charge, size_t place);
  void remove_retirees(bool at_once);
  std::string need_of(const Charge& charge) const;
  bool find_needs();
  void review_after(Duration delay);

  // Giving jobs their trees: director_plans.cpp.
  std::vector<Charge*> sound_charges(const Survey& survey);
  Survey survey_for(const std::vector<Charge*>& charges) const;
  plan::Plan plan_for(const std::vector<Charge*>& kept, const std::vector<Charge*>& needy,
                      const Survey& survey, const Rooms& rooms);
  Rooms rooms_without_dead_trees(const std::vector<Charge*>& needy) const;
  void provide();
  void provide(const std::vector<Charge*>& needy);
  void deploy(Charge& charge, const std::vector<plan::Tree>& shapes, Rooms& rooms);
  uint64_t quota_left(const Charge& charge) const;
  void note_problem(Charge& charge, const std::string& problem);
  void review();
  void move_to_better_trees(const std::vector<Charge*>& charges, const plan::Plan& current,
                            const Survey& survey, const plan::Options& options);

  Desk& desk_;
  Switches& switches_;
  const plan::Options options_;
  const Clock clock_;
  const Log log_;

  Survey survey_;
  bool is_survey_stale_ = true;  // Switches have changed since.
  std::vector<std::string> troubles_;
  std::set<uint64_t> known_roots_;  // By key.
  std::map<uint32_t, Charge> charges_;
  std::vector<Retiree> retirees_;
  Time review_at_ = kNever;
  Time next_move_at_;

  mutable std::mutex mutex_;
  std::map<uint32_t, Placement> published_;
};

}  // namespace weir::controller
