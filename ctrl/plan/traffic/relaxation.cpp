#include "ctrl/plan/traffic/relaxation.hpp"

#include <map>

#include "ctrl/plan/solve/program.hpp"
#include "dataplane/base/random.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

// About a second: this program is so sparse that its steps cost far less than Program counts.
constexpr double kMostWork = 12e9;
constexpr size_t kSitesPerRound = 6;

// Cost and memory both grow in step with a part's size, so the parts of a job that have one root
// can all take the same fractions, and the program needs only their sum.
struct Group {
  size_t first_item = 0;
  Site root = kNone;
  double weight = 0;  // The group's bytes, relative to the mean group.
  double memory = 0;
  std::vector<int> sent_rows;        // For each terminal, the row that sums its y to 1.
  std::map<Site, int> open_columns;  // The x of each site that is in the program so far.
};

// Adds a site to a group only when the prices show that it would help, since most never do.
class GoatProgram {
 public:
  // With `least_onward`, a helper pays that many hops, by its site, and not those to the root.
  GoatProgram(const Model& model, const Assignment& roots, std::vector<uint32_t> least_onward)
      : model_(model), roots_(roots), least_onward_(std::move(least_onward)) {
    std::map<std::pair<uint32_t, Site>, size_t> numbers;
    for (size_t item = 0; item < model.items.size(); ++item) {
      const Site root = roots.choice(item).root;
      const auto [place, is_new] =
          numbers.try_emplace({model.items[item].job, root}, groups_.size());
      if (is_new) groups_.push_back({.first_item = item, .root = root});
      Group& group = groups_[group_of_.emplace_back(place->second)];
      group.weight += model.items[item].bytes;
      group.memory += static_cast<double>(model.items[item].memory);
      unit_bytes_ += model.items[item].bytes;
    }
    unit_bytes_ /= static_cast<double>(groups_.size());
    for (Site site = 0; site < model.problem.room.size(); ++site) {
      memory_rows_.push_back(program_.add_row(-kInfinity, room(site)));
    }
    for (Group& group : groups_) {
      group.weight /= unit_bytes_;
      group.memory /= unit_bytes_;
      for (size_t terminal = 0; terminal < view(group).workers.size(); ++terminal) {
        const int row = group.sent_rows.emplace_back(program_.add_row(1, 1));
        program_.add_column(0, kInfinity, send_cost(group, terminal, group.root), {{row, 1}});
      }
    }
  }

  Relaxation solve() {
    Relaxation result;
    Random random{model_.problem.options.seed};
    for (size_t round = 1; program_.solve(Program::Simplex::kPrimal, kMostWork); ++round) {
      model_.problem.say(
          fmt::format("relaxation round {}: {}", round, bytes_text(program_.cost() * unit_bytes_)));
      result.helpers = fractions();
      std::vector<std::vector<Site>> wanted;
      double bound = 0;  // The Lagrangian bound, which holds at any prices.
      for (Site site = 0; site < memory_rows_.size(); ++site)
        bound -= memory_price(site) * room(site);
      for (const Group& group : groups_) bound += price(group, wanted.emplace_back(), random);
      result.bound = std::max(result.bound, bound * unit_bytes_);
      const bool is_done = std::ranges::all_of(wanted, &std::vector<Site>::empty);
      if (is_done || program_.work() > kMostWork) break;
      for (size_t group = 0; group < groups_.size(); ++group) {
        for (const Site site : wanted[group]) add(groups_[group], site);
      }
    }
    result.helpers.resize(model_.items.size());
    return result;
  }

 private:
  const JobView& view(const Group& group) const { return model_.view(group.first_item); }
  double room(Site site) const { return static_cast<double>(roots_.room(site)) / unit_bytes_; }
  double memory_price(Site site) const { return std::max(0.0, -program_.dual(memory_rows_[site])); }

  double send_cost(const Group& group, size_t terminal, Site site) const {
    return group.weight * view(group).workers[terminal] * view(group).distance(terminal, site);
  }
  double open_cost(const Group& group, Site site) const {
    return group.weight *
           (least_onward_.empty() ? model_.distance(site, group.root) : least_onward_[site]);
  }

  // Returns the group's term of the bound, and the new sites that would gain the most.
  double price(const Group& group, std::vector<Site>& wanted, Random& random) const {
    std::vector<double> paid;
    double bound = 0;
    for (const int row : group.sent_rows) bound += paid.emplace_back(program_.dual(row));
    std::vector<std::pair<double, Site>> gains;
    for (const Site site : view(group).candidates) {
      double gain = -open_cost(group, site) - memory_price(site) * group.memory;
      for (size_t terminal = 0; terminal < paid.size(); ++terminal) {
        gain += std::max(0.0, paid[terminal] - send_cost(group, terminal, site));
      }
      if (site == group.root || gain <= 0) continue;
      bound -= gain;
      if (gain < 1e-7 || group.open_columns.contains(site)) continue;
      gains.emplace_back(gain * (0.5 + random.unit()), site);  // Break ties at random.
    }
    std::ranges::sort(gains, std::greater{});
    gains.resize(std::min(gains.size(), kSitesPerRound));
    for (const auto& [gain, site] : gains) wanted.push_back(site);
    return bound;
  }

  void add(Group& group, Site site) {
    const int open =
        program_.add_column(0, 1, open_cost(group, site), {{memory_rows_[site], group.memory}});
    group.open_columns.emplace(site, open);
    for (size_t terminal = 0; terminal < group.sent_rows.size(); ++terminal) {
      const double cost = send_cost(group, terminal, site);
      if (cost >= send_cost(group, terminal, group.root)) continue;
      const int sends = program_.add_column(0, kInfinity, cost, {{group.sent_rows[terminal], 1}});
      program_.add_row(-kInfinity, 0, {{sends, 1}, {open, -1}});
    }
  }

  std::vector<std::vector<Relaxation::Fraction>> fractions() const {
    std::vector<std::vector<Relaxation::Fraction>> by_item;
    for (const size_t group : group_of_) {
      auto& found = by_item.emplace_back();
      for (const auto& [site, column] : groups_[group].open_columns) {
        if (program_.value(column) > 1e-6) found.push_back({site, program_.value(column)});
      }
    }
    return by_item;
  }

  const Model& model_;
  const Assignment& roots_;
  std::vector<uint32_t> least_onward_;
  Program program_;
  std::vector<Group> groups_;
  std::vector<size_t> group_of_;  // By item.
  std::vector<int> memory_rows_;  // By site.
  double unit_bytes_ = 0;
};

}  // namespace

Relaxation relax(const Model& model, const Assignment& roots) {
  return GoatProgram(model, roots, {}).solve();
}

double relax_chained(const Model& model, const Assignment& roots) {
  const Network& network = model.problem.network;
  const auto may_aggregate = [&](const Network::Arc& arc) {
    const NodeId node = network.node(arc.to);
    return !network.forwards(node) || network.fabric().nodes[node].memory_bytes != 0;
  };
  std::vector<uint32_t> least_onward;
  for (Site site = 0; site < network.sites(); ++site) {
    least_onward.push_back(
        std::ranges::any_of(network.arcs(network.node(site)), may_aggregate) ? 1 : 2);
  }
  return GoatProgram(model, roots, std::move(least_onward)).solve().bound;
}

}  // namespace weir::plan
