// Dijkstra's search over the sites by price, from any number of starts.
#pragma once

#include <queue>
#include <vector>

#include "ctrl/plan/model/problem.hpp"
#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {

class Paths {
 public:
  Paths(const Network& network, const Prices& prices)
      : network_(network),
        prices_(prices),
        cost_(network.sites(), kInfinity),
        steps_(cost_.size()) {}

  // Lets a flow start at the node. That does not count as reaching the node itself.
  void start_at(NodeId node, double cost) { leave(node, cost, true); }
  // Makes a site a source of the search, at which flow_to() stops tracing back.
  void put_at(Site site, double cost) {
    if (cost >= cost_[site]) return;
    cost_[site] = cost;
    steps_[site] = {};
    queue_.emplace(cost, site);
  }
  // The cheapest site not yet returned, or kNone.
  Site next() {
    while (!queue_.empty()) {
      const auto [cost, site] = queue_.top();
      queue_.pop();
      if (cost == cost_[site]) return site;
    }
    return kNone;
  }
  // Lets flows go on through a site that next() returned.
  void pass(Site site) { leave(network_.node(site), cost_[site], false); }
  void finish(const Roles& roles) {
    for (Site site = next(); site != kNone; site = next()) {
      if (roles[site].passes) pass(site);
    }
    queue_ = {};
  }

  double cost(Site site) const { return cost_[site]; }
  // The cheapest flow to the site. It has no links if the site is a source from put_at().
  Flow flow_to(Site site) const {
    Flow flow{.path = {network_.node(site)}};
    for (bool is_first = false; !is_first;) {
      const Step& step = steps_[network_.site(flow.path.back())];
      if (step.link == kNone) break;
      flow.links.push_back(step.link);
      flow.path.push_back(network_.fabric().links[step.link].other_end(flow.path.back()));
      is_first = step.is_first;
    }
    std::ranges::reverse(flow.path);
    std::ranges::reverse(flow.links);
    return flow;
  }

 private:
  struct Step {
    LinkId link = kNone;
    bool is_first = false;
  };
  using Entry = std::pair<double, Site>;

  void leave(NodeId node, double so_far, bool is_first) {
    for (const Network::Arc& arc : network_.arcs(node)) {
      const double total = so_far + prices_[arc.resource];
      if (total >= cost_[arc.to]) continue;
      cost_[arc.to] = total;
      steps_[arc.to] = {arc.link, is_first};
      queue_.emplace(total, arc.to);
    }
  }

  const Network& network_;
  const Prices& prices_;
  std::vector<double> cost_;
  std::vector<Step> steps_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue_;
};

}  // namespace weir::plan
