#include "ctrl/plan/traffic/rounding.hpp"

#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {
namespace {

// Deals the fractions into as many bins as their sum has whole units, and draws one from each.
void draw(std::vector<Relaxation::Fraction> fractions, Choice& choice, Random& random) {
  struct Bin {
    double weight = 0;
    Site drawn = kNone;
  };
  double sum = 0;
  for (const auto& fraction : fractions) sum += fraction.value;
  std::vector<Bin> bins(static_cast<size_t>(sum + 1e-6));
  if (bins.empty() && random.chance(sum)) bins.resize(1);
  if (bins.empty()) return;
  random.shuffle(fractions);
  std::ranges::stable_sort(fractions, std::greater{}, &Relaxation::Fraction::value);
  for (const auto& [site, value] : fractions) {
    Bin& lightest = *std::ranges::min_element(bins, {}, &Bin::weight);
    lightest.weight += value;
    if (random.chance(value / lightest.weight)) lightest.drawn = site;
  }
  for (const Bin& bin : bins) choice.add(bin.drawn);
}

// Evicts the item that loses the fewest hops.
void evict_one(const Model& model, Assignment& assignment, Site site) {
  double least_loss = kInfinity;
  size_t evicted = 0;
  Choice without;
  for (const uint32_t item : assignment.items_at(site)) {
    Choice choice = assignment.choice(item);
    if (choice.root == site || model.items[item].memory == 0) continue;
    choice.drop(site);
    choice.hops = model.hops(item, choice);
    const double loss =
        static_cast<double>(choice.hops) - static_cast<double>(assignment.choice(item).hops);
    if (loss >= least_loss) continue;
    least_loss = loss;
    evicted = item;
    without = std::move(choice);
  }
  assignment.set(evicted, std::move(without));
}

}  // namespace

Assignment round(const Model& model, Assignment roots, const Relaxation& relaxation,
                 Random& random) {
  Assignment assignment = std::move(roots);
  for (size_t item = 0; item < model.items.size(); ++item) {
    Choice choice = assignment.choice(item);
    draw(relaxation.helpers[item], choice, random);
    assignment.set_and_measure(item, std::move(choice));
  }
  for (Site site = 0; site < model.problem.room.size(); ++site) {
    while (assignment.room(site) < 0) evict_one(model, assignment, site);
  }
  return assignment;
}

}  // namespace weir::plan
