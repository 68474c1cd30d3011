#include "ctrl/plan/traffic/roots.hpp"

#include <numeric>
#include <optional>

#include "dataplane/base/random.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

constexpr size_t kTries = 200;

Error no_room(const Model& model, const Assignment& assignment, size_t index) {
  const Item& item = model.items[index];
  const Job& job = model.problem.jobs[item.job];
  const std::vector<Site>& roots = model.view(index).roots;
  if (roots.empty()) {
    return Error(about(job) + "switches lead to no one root from all of its workers");
  }
  const Site roomiest =
      std::ranges::max(roots, {}, [&](Site site) { return assignment.room(site); });
  const Network& network = model.problem.network;
  return Error(fmt::format("{}no root has memory for part {}{} ({}); the most left is {}, on '{}'",
                           about(job), item.parts[0],
                           item.parts.size() > 1 ? " and those on its tree" : "",
                           bytes_text(static_cast<double>(item.memory)),
                           bytes_text(static_cast<double>(assignment.room(roomiest))),
                           network.name(network.node(roomiest))));
}

// Gives each item the nearest root with room, or with `tightly` the fullest such root. Returns the
// first item that fits nowhere.
std::optional<size_t> pack(const Model& model, const std::vector<size_t>& order, bool tightly,
                           Assignment& assignment) {
  for (const size_t item : order) {
    Site best = kNone;
    for (const Site root : model.view(item).roots) {
      if (assignment.room(root) < model.items[item].memory) continue;
      if (best == kNone || assignment.room(root) < assignment.room(best)) best = root;
      if (!tightly) break;
    }
    if (best == kNone) return item;
    assignment.set_and_measure(item, {.root = best});
  }
  return std::nullopt;
}

}  // namespace

Assignment place_roots(const Model& model) {
  std::vector<size_t> order(model.items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t item) {
    return std::pair(model.view(item).roots.size(), -model.items[item].memory);
  });
  std::optional<Error> first_failure;
  Random random{model.problem.options.seed};
  for (size_t tries = 0; tries < kTries; ++tries) {
    Assignment assignment(model);
    const std::optional<size_t> unplaced = pack(model, order, tries > 0, assignment);
    if (!unplaced) return assignment;
    if (tries == 0) {
      first_failure = no_room(model, assignment, *unplaced);
      continue;
    }
    const auto place = std::ranges::find(order, *unplaced);  // Place it earlier next time.
    std::rotate(order.begin() + random.below(place - order.begin() + 1), place, place + 1);
  }
  throw Error(*first_failure);
}

}  // namespace weir::plan
