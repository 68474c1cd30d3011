#include "ctrl/controller/director.hpp"

#include <algorithm>
#include <utility>

#include "ctrl/controller/note.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;
using State = JobStatus::State;

// Ranks take leave of their old trees by themselves.
constexpr Duration kFarewell = 1s;
// A link must hold this long before any job moves back to it.
constexpr Duration kFabricSettles = 2s;
// Ranks try a lost tree again by themselves. This doubles each time that new trees did not help.
constexpr Duration kLossPatience = 3s;
constexpr uint32_t kMaxDoublings = 5;
constexpr Duration kLossForgotten = 5min;
constexpr size_t kMaxInstalledPlans = 3;

}  // namespace

Director::Director(Desk& desk, Switches& switches, plan::Options options, Clock clock, Log log)
    : desk_(desk),
      switches_(switches),
      options_(std::move(options)),
      clock_(std::move(clock)),
      log_(std::move(log)),
      survey_(switches.survey()) {}

void Director::recover() {
  take_survey(true);
  adopt_strays();
}

void Director::step() {
  take_survey(false);
  adopt_strays();
  follow_jobs();
  if (find_needs()) {
    remove_retirees(true);
    take_survey(true);
    if (find_needs()) provide();
  } else if (clock_() >= review_at_) {
    review();
  }
  take_survey(false);
  remove_retirees(false);
  for (const auto& [id, charge] : charges_) {
    if (!charge.plans.empty()) restore_pins(*charge.plans.back(), switches_, survey_);
  }
  const std::lock_guard lock(mutex_);
  published_ = {charges_.begin(), charges_.end()};
}

std::map<uint32_t, Placement> Director::placements() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void Director::take_survey(bool afresh) {
  survey_ = std::exchange(is_survey_stale_, false) || afresh ? switches_.fresh_survey()
                                                             : switches_.survey();
  std::vector<std::string> troubles = survey_.troubles();
  if (troubles == troubles_) return;
  for (const std::string& trouble : troubles) {
    if (std::ranges::count(troubles_, trouble) == 0) log_(trouble);
  }
  for (const std::string& trouble : troubles_) {
    if (std::ranges::count(troubles, trouble) == 0)
      log_("no longer so: " + trouble.substr(0, trouble.find(':')));
  }
  troubles_ = std::move(troubles);
  review_at_ = clock_() + kFabricSettles;
  for (auto& [id, charge] : charges_) charge.retry_at = {};
}

void Director::review_after(Duration delay) {
  if (review_at_ == kNever) review_at_ = clock_() + delay;
}

// At the start, and when a switch that was silent then first answers.
void Director::adopt_strays() {
  std::set<uint64_t> roots;
  std::vector<std::string> notes;
  for (NodeId node = 0; node < survey_.fabric().nodes.size(); ++node) {
    if (survey_.view(node) == nullptr) continue;
    std::set<uint64_t> strays;
    for (const TreeView& tree : survey_.view(node)->trees) {
      if (tree.is_root) (known_roots_.contains(tree.key) ? roots : strays).insert(tree.key);
    }
    if (strays.empty()) continue;
    try {
      for (TreeView& tree : switches_.trees(node)) {
        if (strays.contains(tree.key)) notes.push_back(std::move(tree.note));
      }
      roots.merge(strays);
    } catch (const std::exception& error) {
      log_(fmt::format("cannot read the notes of {}", error.what()));
    }
  }
  known_roots_ = std::move(roots);
  if (!notes.empty()) adopt(read_notes(notes, survey_, log_));
}

void Director::adopt(std::vector<Deployment> found) {
  std::map<uint64_t, Charge*> by_key;  // Null for a job that is known already.
  for (const JobStatus& status : desk_.jobs(clock_())) by_key[status.job->params.key] = nullptr;
  for (Deployment& each : found) {
    const auto deployment = std::make_shared<const Deployment>(std::move(each));
    const auto [place, is_new] = by_key.try_emplace(deployment->job->params.key);
    if (is_new) {
      const uint32_t id = desk_.adopt(deployment->job, clock_());
      place->second = &charges_[id];
      place->second->status.id = id;
      place->second->job = deployment->job;
      log_(fmt::format("job '{}' was recovered from the switches", deployment->job->spec.name));
    }
    Charge* const charge = place->second;
    if (charge == nullptr) continue;
    charge->plans.push_back(deployment);
    charge->rated = deployment->shapes();
    // Ranks may hold the next version too, if all its roots have gone.
    charge->version = deployment->version + 1;
    if (deployment->is_whole) desk_.offer(charge->status.id, deployment, clock_());
  }
  review_after(kFabricSettles);
}

void Director::follow_jobs() {
  std::map<uint32_t, Charge> running;
  for (JobStatus& status : desk_.jobs(clock_())) {
    if (status.is_over()) continue;
    auto known = charges_.extract(status.id);
    Charge& charge = running[status.id] = known ? std::move(known.mapped()) : Charge{};
    if (status.state == State::kWaiting) {
      auto job = std::make_shared<Job>(*status.job);
      job->params.chunk_bytes = fit_chunk(*job, survey_);
      charge.job = std::move(job);
    }
    charge.status = std::move(status);
    follow(charge);
  }
  for (auto& [id, ended] : charges_) {
    if (!ended.plans.empty()) review_after(kJobsSettle + kFarewell);
    while (!ended.plans.empty()) retire(ended, 0);
  }
  charges_ = std::move(running);
}

void Director::follow(Charge& charge) {
  const JobStatus& status = charge.status;
  charge.version = std::max(charge.version, status.newest_plan);
  while (charge.plans.size() > 1 && charge.plans.front()->version < status.oldest_plan) {
    retire(charge, 0);
    // Its new parts had to fit beside the old.
    if (charge.job->reserves_parts()) review_after(kJobsSettle + kFarewell);
  }
  // As ranks do, keep the one in use and the newest.
  if (charge.plans.size() > kMaxInstalledPlans) {
    retire(charge, charge.plans.front()->version == status.oldest_plan ? 1 : 0);
  }
  if (charge.plans.empty()) return;
  if (charge.plans.back()->damage(survey_).empty()) charge.problem.clear();
  if (status.lost_trees == 0 && clock_() - charge.deployed_at >= kLossForgotten)
    charge.blind_repairs = 0;

  // While a tree lives, a silent rank has only lost its way to the controller.
  const auto is_gone = [&](const LaidTree& tree) {
    return is_dead(tree, survey_) ||
           (status.is_deserted && survey_.is_silent(tree.recipe.shape.root));
  };
  const auto are_gone = [&](const auto& plan) { return std::ranges::all_of(plan->trees, is_gone); };
  if (status.longest_silence >= Desk::kLease && std::ranges::all_of(charge.plans, are_gone)) {
    desk_.end(status.id,
              {wire::Cause::kPeer,
               fmt::format("rank {} has been silent for {}: it died, is stopped or is cut off",
                           status.quietest_rank, in_seconds(Desk::kLease))},
              clock_());
  }
}

void Director::retire(Charge& charge, size_t place) {
  retirees_.push_back({charge.plans[place], clock_() + kFarewell});
  charge.plans.erase(charge.plans.begin() + static_cast<ptrdiff_t>(place));
}

void Director::remove_retirees(bool at_once) {
  const Time now = clock_();
  std::erase_if(retirees_, [&](const Retiree& retiree) {
    if (!at_once && now < retiree.remove_at) return false;
    for (const LaidTree& tree : retiree.deployment->trees) remove(tree, switches_, survey_);
    return true;
  });
}

std::string Director::need_of(const Charge& charge) const {
  const JobStatus& status = charge.status;
  if (clock_() < charge.retry_at) return {};
  if (status.state == State::kWaiting) return "its ranks have joined";
  if (!status.has_all_ranks) return {};
  if (std::string damage = charge.plans.back()->damage(survey_); !damage.empty()) return damage;
  if (status.newest_plan > charge.plans.back()->version) return "its newest trees were not found";
  if (status.lost_for < kLossPatience * (1 << std::min(charge.blind_repairs, kMaxDoublings)))
    return {};
  return fmt::format("its ranks cannot use {} of its trees", status.lost_trees);
}

bool Director::find_needs() {
  bool has_found = false;
  for (auto& [id, charge] : charges_) {
    charge.need = need_of(charge);
    has_found |= !charge.need.empty();
  }
  return has_found;
}

}  // namespace weir::controller
