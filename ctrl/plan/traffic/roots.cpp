#include "ctrl/plan/traffic/roots.hpp"

#include <numeric>
#include <optional>

#include "dataplane/base/random.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

constexpr size_t kTries = 200;

Error no_room(const Model& model, const Placement& placement, size_t index) {
  const Item& item = model.items[index];
  const Job& job = model.problem.jobs[item.job];
  const std::vector<Site>& roots = model.terrain(index).roots;
  if (roots.empty()) {
    return Error(about(job) + "switches lead to no one root from all of its workers");
  }
  const Site roomiest =
      std::ranges::max(roots, {}, [&](Site site) { return placement.room(site); });
  const Network& network = model.problem.network;
  return Error(fmt::format("{}no root has memory for part {}{} ({}); the most left is {}, on '{}'",
                           about(job), item.parts[0],
                           item.parts.size() > 1 ? " and those on its tree" : "",
                           bytes_text(static_cast<double>(item.memory)),
                           bytes_text(static_cast<double>(placement.room(roomiest))),
                           network.name(network.node(roomiest))));
}

// The nearest root with room, or the fullest. Returns an item that has none.
std::optional<size_t> pack(const Model& model, const std::vector<size_t>& order, bool tightly,
                           Placement& placement) {
  for (const size_t item : order) {
    Site best = kNone;
    for (const Site root : model.terrain(item).roots) {
      if (placement.room(root) < model.items[item].memory) continue;
      if (best == kNone || placement.room(root) < placement.room(best)) best = root;
      if (!tightly) break;
    }
    if (best == kNone) return item;
    placement.set_and_measure(item, {.root = best});
  }
  return std::nullopt;
}

}  // namespace

Placement place_roots(const Model& model) {
  std::vector<size_t> order(model.items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t item) {
    return std::pair(model.terrain(item).roots.size(), -model.items[item].memory);
  });
  std::optional<Error> first_failure;
  Random random{model.problem.options.seed};
  for (size_t tries = 0; tries < kTries; ++tries) {
    Placement placement(model);
    const std::optional<size_t> homeless = pack(model, order, tries > 0, placement);
    if (!homeless) return placement;
    if (tries == 0) {
      first_failure = no_room(model, placement, *homeless);
      continue;
    }
    const auto place = std::ranges::find(order, *homeless);  // It goes earlier next time.
    std::rotate(order.begin() + random.below(place - order.begin() + 1), place, place + 1);
  }
  throw Error(*first_failure);
}

}  // namespace weir::plan
