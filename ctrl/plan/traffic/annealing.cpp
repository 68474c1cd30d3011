#include "ctrl/plan/traffic/annealing.hpp"

#include <cmath>
#include <utility>

namespace weir::plan {
namespace {

// Temperatures, in hops of a typical item.
constexpr double kFirstTemperature = 0.4;
constexpr double kLastTemperature = 0.01;

class Annealer {
 public:
  Annealer(const Model& model, Assignment start, Random& random)
      : model_(model), assignment_(std::move(start)), random_(random), by_job_(model.views.size()) {
    std::vector<double> sizes;
    for (uint32_t item = 0; item < model.items.size(); ++item) {
      by_job_[model.items[item].job].push_back(item);
      sizes.push_back(model.items[item].bytes);
    }
    std::ranges::sort(sizes);
    typical_bytes_ = sizes[sizes.size() / 2];
  }

  void step(double temperature) {
    const size_t item = random_.below(model_.items.size());
    const double scale = std::min(model_.items[item].bytes, typical_bytes_);
    const double limit = assignment_.traffic() - temperature * scale * std::log(1 - random_.unit());
    undo_.clear();
    if (change(item, limit) && make_room(limit)) return;
    for (; !undo_.empty(); undo_.pop_back()) {
      assignment_.set(undo_.back().first, std::move(undo_.back().second));
    }
  }

  Assignment& assignment() { return assignment_; }

 private:
  // Picks at random, favouring the front of the list.
  Site pick_early(const std::vector<Site>& sites) {
    const double where = random_.unit();
    return sites[static_cast<size_t>(where * where * where * static_cast<double>(sites.size()))];
  }
  Site pick_helper(size_t item) { return pick_early(random_.pick(model_.view(item).nearest)); }

  void set(size_t item, Choice choice) {
    undo_.emplace_back(item, assignment_.choice(item));
    assignment_.set(item, std::move(choice));
  }

  bool change(size_t item, double limit) {
    const Choice& old = assignment_.choice(item);
    const double kind = random_.unit();
    freed_ = kNone;
    if (kind < 0.1) return trade(item);
    Choice choice = old;
    if (kind < 0.2 && model_.view(item).roots.size() > 1) {
      freed_ = std::exchange(choice.root, pick_early(model_.view(item).roots));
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
    if (assignment_.traffic() + more * model_.items[item].bytes > limit) return false;
    if (choice.hops >= old.hops && choice.helpers.size() > old.helpers.size() &&
        is_tight(item, choice)) {
      return false;
    }
    set(item, std::move(choice));
    return true;
  }

  bool is_tight(size_t item, const Choice& choice) const {
    return std::ranges::any_of(choice.helpers, [&](Site site) {
      return !assignment_.choice(item).uses(site) &&
             assignment_.room(site) < model_.items[item].memory;
    });
  }

  // Gives the item the aggregators of another item of its job, and sometimes swaps them.
  bool trade(size_t item) {
    const size_t other = random_.pick(by_job_[model_.items[item].job]);
    Choice own = assignment_.choice(item);
    if (own == assignment_.choice(other)) return false;
    set(item, assignment_.choice(other));
    if (random_.chance(0.7)) set(other, std::move(own));
    return true;
  }

  bool make_room(double limit) {
    const size_t changed = undo_.size();
    for (size_t place = 0; place < changed; ++place) {
      const size_t item = undo_[place].first;
      std::vector<Site> sites = assignment_.choice(item).helpers;
      sites.push_back(assignment_.choice(item).root);
      for (const Site site : sites) {
        while (assignment_.room(site) < 0) {
          if (assignment_.traffic() > limit || !evict(site, item)) return false;
        }
      }
    }
    return assignment_.traffic() <= limit;
  }

  // Evicts a random item from the site. That item moves to another site with room if this helps it.
  bool evict(Site site, size_t newcomer) {
    const size_t item = random_.pick(assignment_.items_at(site));
    if (item == newcomer && assignment_.items_at(site).size() == 1) return false;
    if (item == newcomer) return true;  // Draw again.
    const JobView& view = model_.view(item);
    Choice without = assignment_.choice(item);
    const bool is_root = without.root == site;
    without.drop(site);
    Choice best = without;
    best.hops = is_root ? UINT64_MAX : model_.hops(item, best);
    for (const Site other : {freed_, is_root ? pick_early(view.roots) : pick_helper(item)}) {
      if (other == kNone || without.uses(other) ||
          assignment_.room(other) < model_.items[item].memory)
        continue;
      if (is_root ? std::ranges::find(view.roots, other) == view.roots.end()
                  : !std::ranges::binary_search(view.candidates, other)) {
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
  Assignment assignment_;
  Random& random_;
  std::vector<std::vector<uint32_t>> by_job_;
  double typical_bytes_;
  // The changes of the current step.
  std::vector<std::pair<size_t, Choice>> undo_;
  Site freed_ = kNone;
};

}  // namespace

Assignment anneal(const Model& model, const Assignment& start, size_t moves, Random& random) {
  Annealer annealer(model, start, random);
  const double cooling =
      std::pow(kLastTemperature / kFirstTemperature, 1 / static_cast<double>(moves));
  double temperature = kFirstTemperature;
  for (size_t move = 0; move < moves; ++move, temperature *= cooling) annealer.step(temperature);
  for (size_t move = 0; move < moves / 10; ++move) annealer.step(0);
  Assignment result =
      annealer.assignment().traffic() < start.traffic() ? annealer.assignment() : start;
  result.drop_idle_helpers();
  return result;
}

}  // namespace weir::plan
