#include "ctrl/plan/traffic/annealing.hpp"

#include <cmath>
#include <utility>

namespace weir::plan {
namespace {

// In hops of a typical item.
constexpr double kFirstHeat = 0.4;
constexpr double kLastHeat = 0.01;

class Annealer {
 public:
  Annealer(const Model& model, Placement start, Random& random)
      : model_(model),
        placement_(std::move(start)),
        random_(random),
        by_job_(model.terrains.size()) {
    std::vector<double> sizes;
    for (uint32_t item = 0; item < model.items.size(); ++item) {
      by_job_[model.items[item].job].push_back(item);
      sizes.push_back(model.items[item].bytes);
    }
    std::ranges::sort(sizes);
    typical_bytes_ = sizes[sizes.size() / 2];
  }

  void step(double heat) {
    const size_t item = random_.below(model_.items.size());
    const double scale = std::min(model_.items[item].bytes, typical_bytes_);
    const double limit = placement_.traffic() - heat * scale * std::log(1 - random_.unit());
    undo_.clear();
    if (change(item, limit) && make_room(limit)) return;
    for (; !undo_.empty(); undo_.pop_back()) {
      placement_.set(undo_.back().first, std::move(undo_.back().second));
    }
  }

  Placement& placement() { return placement_; }

 private:
  // Mostly one from near the front.
  Site pick_early(const std::vector<Site>& sites) {
    const double where = random_.unit();
    return sites[static_cast<size_t>(where * where * where * static_cast<double>(sites.size()))];
  }
  Site pick_helper(size_t item) { return pick_early(random_.pick(model_.terrain(item).nearest)); }

  void set(size_t item, Choice choice) {
    undo_.emplace_back(item, placement_.choice(item));
    placement_.set(item, std::move(choice));
  }

  bool change(size_t item, double limit) {
    const Choice& old = placement_.choice(item);
    const double kind = random_.unit();
    freed_ = kNone;
    if (kind < 0.1) return trade(item);
    Choice choice = old;
    if (kind < 0.2 && model_.terrain(item).roots.size() > 1) {
      freed_ = std::exchange(choice.root, pick_early(model_.terrain(item).roots));
      choice.drop(choice.root);
      if (choice.root != freed_ && random_.chance(0.5)) choice.add(freed_);
    } else {
      if (kind < 0.6 && !choice.helpers.empty()) choice.drop(freed_ = random_.pick(choice.helpers));
      const Site site = pick_helper(item);
      if (kind > 0.25 && !choice.uses(site)) choice.add(site);
    }
    if (choice == old) return false;
    choice.hops = model_.hops(item, choice);
    const double more = static_cast<double>(choice.hops) - static_cast<double>(old.hops);
    if (placement_.traffic() + more * model_.items[item].bytes > limit) return false;
    if (choice.hops >= old.hops && choice.helpers.size() > old.helpers.size() &&
        is_tight(item, choice)) {
      return false;
    }
    set(item, std::move(choice));
    return true;
  }

  bool is_tight(size_t item, const Choice& choice) const {
    return std::ranges::any_of(choice.helpers, [&](Site site) {
      return !placement_.choice(item).uses(site) &&
             placement_.room(site) < model_.items[item].memory;
    });
  }

  // Takes the aggregators of another item of its job, and may give its own in return.
  bool trade(size_t item) {
    const size_t other = random_.pick(by_job_[model_.items[item].job]);
    Choice own = placement_.choice(item);
    if (own == placement_.choice(other)) return false;
    set(item, placement_.choice(other));
    if (random_.chance(0.7)) set(other, std::move(own));
    return true;
  }

  bool make_room(double limit) {
    const size_t changed = undo_.size();
    for (size_t place = 0; place < changed; ++place) {
      const size_t item = undo_[place].first;
      std::vector<Site> sites = placement_.choice(item).helpers;
      sites.push_back(placement_.choice(item).root);
      for (const Site site : sites) {
        while (placement_.room(site) < 0) {
          if (placement_.traffic() > limit || !evict(site, item)) return false;
        }
      }
    }
    return placement_.traffic() <= limit;
  }

  // The evicted item takes another site with room, if it is the better for it.
  bool evict(Site site, size_t newcomer) {
    const size_t item = random_.pick(placement_.holders(site));
    if (item == newcomer && placement_.holders(site).size() == 1) return false;
    if (item == newcomer) return true;  // Draw again.
    const Terrain& terrain = model_.terrain(item);
    Choice without = placement_.choice(item);
    const bool is_root = without.root == site;
    without.drop(site);
    Choice best = without;
    best.hops = is_root ? UINT64_MAX : model_.hops(item, best);
    for (const Site other : {freed_, is_root ? pick_early(terrain.roots) : pick_helper(item)}) {
      if (other == kNone || without.uses(other) ||
          placement_.room(other) < model_.items[item].memory)
        continue;
      if (is_root ? std::ranges::find(terrain.roots, other) == terrain.roots.end()
                  : !std::ranges::binary_search(terrain.candidates, other)) {
        continue;
      }
      Choice choice = without;
      if (is_root) {
        choice.root = other;
      } else {
        choice.add(other);
      }
      choice.hops = model_.hops(item, choice);
      if (choice.hops < best.hops) best = std::move(choice);
    }
    if (best.hops == UINT64_MAX) return false;
    set(item, std::move(best));
    return true;
  }

  const Model& model_;
  Placement placement_;
  Random& random_;
  std::vector<std::vector<uint32_t>> by_job_;
  double typical_bytes_;
  // Of the step under way.
  std::vector<std::pair<size_t, Choice>> undo_;
  Site freed_ = kNone;
};

}  // namespace

Placement anneal(const Model& model, const Placement& start, size_t moves, Random& random) {
  Annealer annealer(model, start, random);
  const double cooling = std::pow(kLastHeat / kFirstHeat, 1 / static_cast<double>(moves));
  double heat = kFirstHeat;
  for (size_t move = 0; move < moves; ++move, heat *= cooling) annealer.step(heat);
  for (size_t move = 0; move < moves / 10; ++move) annealer.step(0);
  Placement result =
      annealer.placement().traffic() < start.traffic() ? annealer.placement() : start;
  result.drop_idle_helpers();
  return result;
}

}  // namespace weir::plan
