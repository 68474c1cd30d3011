// The director's work of giving jobs their trees.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ctrl/controller/director.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;
using State = JobStatus::State;

// Before a refusal: for an earlier run to be found dead, and for a busy switch to answer again.
constexpr Duration kJoinPatience = 2s;
constexpr Duration kTroublePatience = 5s;
constexpr Duration kJoinRetry = 400ms;
constexpr Duration kRepairRetry = 1s;
constexpr Duration kBetweenMoves = 5s;
// A job stays where it is if the plan loses no more than this by it.
constexpr double kCostOfStaying = 0.98;

// A review gives way to a job that waits.
struct Postponed {};

std::string describe(const std::vector<plan::Tree>& trees) {
  const double megabits = std::round(plan::JobPlan{trees}.rate_bps() / 1e4) / 100;
  return fmt::format("{}{} for {:g} Mbit/s", trees.size(), trees.size() == 1 ? " tree" : " trees",
                     megabits);
}

// A job's only tree stays, whatever its rate.
std::vector<plan::Tree> worth_installing(std::vector<plan::Tree> trees) {
  const double total_bps = plan::JobPlan{trees}.rate_bps();
  std::erase_if(trees, [&](const plan::Tree& tree) {
    return tree.parts.empty() && tree.rate_bps < total_bps / 1000;
  });
  return trees;
}

// Trees that seem sound keep their memory, so new ones may have too little.
bool is_worse_than_what_is_left(const std::vector<plan::Tree>& fresh,
                                const std::vector<plan::Tree>& old, uint32_t lost) {
  const double left = 1 - static_cast<double>(lost) / static_cast<double>(old.size());
  return plan::JobPlan{fresh}.rate_bps() < left * plan::JobPlan{old}.rate_bps();
}

}  // namespace

Survey Director::survey_for(const std::vector<Charge*>& charges) const {
  Survey survey = survey_;
  for (const Charge* charge : charges) survey.exclude_switches_without(charge->job->params.version);
  return survey;
}

// Those whose trees carry traffic, and will go on doing so.
std::vector<Director::Charge*> Director::sound_charges(const Survey& survey) {
  std::vector<Charge*> sound;
  for (auto& [id, charge] : charges_) {
    if (charge.need.empty() && !charge.plans.empty() && !charge.status.is_deserted &&
        charge.plans.back()->damage(survey).empty()) {
      sound.push_back(&charge);
    }
  }
  return sound;
}

plan::Plan Director::plan_for(const std::vector<Charge*>& kept, const std::vector<Charge*>& needy,
                              const Survey& survey, const Rooms& rooms) {
  plan::Options options = options_;
  std::vector<Wish> wishes;
  for (const Charge* charge : kept)
    wishes.push_back({charge->job.get(), charge->plans.back()->shapes()});
  for (const Charge* charge : needy) {
    Wish& wish = wishes.emplace_back(Wish{charge->job.get()});
    if (wish.job->params.reproducible) wish.kept = {repeatable_tree(*wish.job, survey)};
    // Another seed may find a way around a fault that no switch sees.
    if (charge->status.lost_trees != 0) options.seed += charge->blind_repairs + 1;
  }
  return plan_together(wishes, survey, rooms, options);
}

Rooms Director::rooms_without_dead_trees(const std::vector<Charge*>& needy) const {
  Rooms rooms = rooms_in(survey_);
  for (const Charge* charge : needy) {
    if (charge->plans.empty()) continue;
    for (const LaidTree& tree : charge->plans.back()->trees) {
      if (!is_dead(tree, survey_)) continue;
      for (const LaidTree::Aggregator& each : tree.aggregators) {
        const TreeView* const held = survey_.tree(each.node, tree.key());
        if (held == nullptr) continue;
        rooms[each.node].bytes += held->memory_bytes;
        ++rooms[each.node].trees;
      }
    }
  }
  return rooms;
}

void Director::provide() {
  std::vector<Charge*> needy;
  for (auto& [id, charge] : charges_) {
    if (!charge.need.empty()) needy.push_back(&charge);
  }
  provide(needy);
}

void Director::provide(const std::vector<Charge*>& needy) {
  const Survey survey = survey_for(needy);
  const std::vector<Charge*> kept = sound_charges(survey);
  Rooms rooms = rooms_without_dead_trees(needy);
  plan::Plan plan;
  try {
    plan = plan_for(kept, needy, survey, rooms);
  } catch (const std::runtime_error& error) {
    if (needy.size() == 1) return note_problem(*needy.front(), error.what());
    // One job's trouble is not to keep the others waiting.
    for (Charge* charge : needy) {
      take_survey(false);
      provide({charge});
    }
    return;
  }

  for (size_t index = 0; index < kept.size(); ++index) kept[index]->rated = plan.jobs[index].trees;
  // Their memory is part of the plan, so it has to be free before any job's trees go in.
  for (const Charge* charge : needy) {
    if (charge->plans.empty()) continue;
    for (const LaidTree& tree : charge->plans.back()->trees) {
      if (is_dead(tree, survey_)) remove(tree, switches_, survey_);
    }
  }
  for (size_t index = 0; index < needy.size(); ++index) {
    deploy(*needy[index], plan.jobs[kept.size() + index].trees, rooms);
  }
  if (!kept.empty()) review_after(kJobsSettle);
}

void Director::deploy(Charge& charge, const std::vector<plan::Tree>& shapes, Rooms& rooms) {
  const bool is_blind =
      charge.status.lost_trees != 0 && charge.plans.back()->damage(survey_).empty();
  charge.blind_repairs += is_blind ? 1 : 0;
  if (is_blind && is_worse_than_what_is_left(shapes, charge.rated, charge.status.lost_trees)) {
    return note_problem(charge, "they would be slower than those that still work");
  }
  is_survey_stale_ = true;
  std::shared_ptr<Deployment> deployment;
  try {
    deployment = std::make_shared<Deployment>(
        prepare(charge.job, charge.version + 1, worth_installing(shapes), survey_for({&charge}),
                rooms, quota_left(charge)));
    for (const LaidTree& tree : deployment->trees) known_roots_.insert(tree.key());
    install(*deployment, switches_, survey_);
  } catch (const std::exception& error) {
    return note_problem(charge, error.what());
  }
  charge.version = deployment->version;
  charge.plans.push_back(deployment);
  charge.rated = deployment->shapes();
  charge.deployed_at = clock_();
  charge.problem.clear();
  log_(fmt::format("job '{}' has plan {}, with {}: {}", charge.job->spec.name, charge.version,
                   describe(charge.rated), std::exchange(charge.need, {})));
  desk_.offer(charge.status.id, deployment, clock_());
}

// Its own old trees do not count: they go once it has the new ones.
uint64_t Director::quota_left(const Charge& charge) const {
  const std::vector<jobs::Tenant>& tenants = survey_.fabric().controller.tenants;
  const auto tenant = std::ranges::find(tenants, charge.job->tenant, &jobs::Tenant::name);
  if (tenant == tenants.end() || tenant->memory_bytes == 0) return UINT64_MAX;
  uint64_t left = tenant->memory_bytes;
  for (const auto& [id, other] : charges_) {
    if (&other == &charge || other.plans.empty() || other.job->tenant != tenant->name) continue;
    left -= std::min(left, other.plans.back()->memory_bytes());
  }
  return left;
}

void Director::note_problem(Charge& charge, const std::string& problem) {
  const bool is_waiting = charge.status.state == State::kWaiting;
  const bool is_news = std::exchange(charge.problem, problem) != problem;
  const Duration patience = is_news             ? Desk::kLease
                            : troubles_.empty() ? kJoinPatience
                                                : kTroublePatience;
  charge.need.clear();
  charge.retry_at = clock_() + (is_waiting ? kJoinRetry : kRepairRetry);
  if (!is_waiting) {
    if (is_news)
      log_(fmt::format("job '{}' can have no new trees: {}", charge.job->spec.name, problem));
  } else if (clock_() - charge.status.since >= patience) {
    desk_.end(charge.status.id, {wire::Cause::kRefused, problem}, clock_());
  }
}

void Director::review() {
  review_at_ = kNever;
  take_survey(true);
  const Survey survey = survey_for(sound_charges(survey_));
  const std::vector<Charge*> charges = sound_charges(survey);
  if (charges.empty()) return;
  plan::Options options = options_;
  options.progress = [this](const std::string& line) {
    if (options_.progress) options_.progress(line);
    for (const JobStatus& status : desk_.jobs(clock_())) {
      if (status.state == State::kWaiting) throw Postponed{};
    }
  };
  try {
    const plan::Plan current = plan_for(charges, {}, survey, rooms_in(survey_));
    for (size_t index = 0; index < charges.size(); ++index)
      charges[index]->rated = current.jobs[index].trees;
    if (options_.method != plan::Method::kEcmp)
      move_to_better_trees(charges, current, survey, options);
  } catch (const Postponed&) {
    review_after(kJobsSettle);
  } catch (const plan::Error& error) {
    // With no room for new trees beside the old, say.
    log_(fmt::format("the jobs keep their trees: {}", error.what()));
  }
}

void Director::move_to_better_trees(const std::vector<Charge*>& charges, const plan::Plan& current,
                                    const Survey& survey, const plan::Options& options) {
  const auto is_changing = [](const Charge* charge) {
    return charge->status.has_all_ranks &&
           charge->status.oldest_plan < charge->plans.back()->version;
  };
  if (clock_() < next_move_at_) return review_after(next_move_at_ - clock_());
  std::vector<Wish> wishes;
  for (const Charge* charge : charges) {
    const bool stays =
        charge->job->params.reproducible || !charge->status.has_all_ranks || is_changing(charge);
    wishes.push_back(
        {charge->job.get(), stays ? charge->plans.back()->shapes() : std::vector<plan::Tree>{}});
  }
  if (std::ranges::any_of(charges, is_changing)) review_after(kBetweenMoves);
  Rooms rooms = rooms_in(survey_);
  plan::Plan best = plan_together(wishes, survey, rooms, options);
  if (!is_clearly_better(best, current)) return;

  // The planners move every job that they may. Put back those whose move gains nothing.
  std::vector<bool> moves;
  for (size_t index = 0; index < wishes.size(); ++index) {
    moves.push_back(wishes[index].kept.empty());
    if (moves.back()) wishes[index].kept = best.jobs[index].trees;
  }
  const double least_total = best.total_bps() * kCostOfStaying;
  const double least_floor = best.slowest_bps() * kCostOfStaying;
  for (size_t index = 0; index < wishes.size(); ++index) {
    if (!moves[index] ||
        current.jobs[index].rate_bps() < best.jobs[index].rate_bps() * kCostOfStaying)
      continue;
    std::vector<Wish> tried = wishes;
    tried[index].kept = charges[index]->plans.back()->shapes();
    plan::Plan plan = plan_together(tried, survey, rooms, options);
    if (plan.total_bps() < least_total || plan.slowest_bps() < least_floor) continue;
    wishes = std::move(tried);
    best = std::move(plan);
    moves[index] = false;
  }

  next_move_at_ = clock_() + kBetweenMoves;
  for (size_t index = 0; index < charges.size(); ++index) {
    if (moves[index]) {
      charges[index]->need = "the jobs gain by it";
      deploy(*charges[index], best.jobs[index].trees, rooms);
    } else {
      charges[index]->rated = best.jobs[index].trees;
    }
  }
}

}  // namespace weir::controller
