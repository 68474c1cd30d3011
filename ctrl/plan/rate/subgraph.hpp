// The part of a fabric that one job's trees are likely to use, in which a tree is quick to grow.
#pragma once

#include <optional>
#include <vector>

#include "ctrl/plan/rate/quotas.hpp"
#include "dataplane/base/random.hpp"

namespace weir::plan {

// A tree in a subgraph. Each vertex is one visit to a node: a switch that several flows pass has
// several, of which only one may aggregate.
struct Sketch {
  struct Vertex {
    uint32_t node;
    uint32_t parent = kNone;  // The first vertex is the root.
    uint32_t link = kNone;    // To the parent.
    uint32_t inputs = 0;
    uint32_t rank_levels = 0;  // The workers from here up to the root.
    // Even with one input, or the paths on both sides might join into a loop.
    bool ends_flows = false;
  };

  std::vector<Vertex> vertices;
  Load load;  // By the subgraph's numbers for resources.
};

// It has the workers, the roots, a few spare servers, and the shortest paths between them. Links
// must be loaded both ways.
class Subgraph {
 public:
  struct Arc {
    uint32_t to, link;
  };
  struct Node {
    NodeId id;
    bool forwards, merges, is_worker;
    std::vector<Arc> arcs;  // Without those to hosts at which no flow can end.
  };

  // Every use of a resource costs this too, which keeps trees short where capacity is no concern.
  static constexpr double kHopCost = 1e-12;

  Subgraph(const Problem& problem, const Job& job);

  // The network's resource for each of the subgraph's: first the links, and then the nodes.
  const std::vector<Resource>& resources() const { return resources_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<LinkId>& links() const { return links_; }
  const std::vector<uint32_t>& workers() const { return workers_; }
  double grow_work() const;  // In estimated nanoseconds.

  // Grows a tree from a random root, by joining each worker to it on the cheapest path. One more
  // flow on a resource costs `costs`, and multiplies that by `growth`. It may find no tree.
  std::optional<Sketch> grow(Prices costs, const std::vector<double>& growth, Random& random) const;
  // The same from what is left of `old` once a few random subtrees are cut off.
  std::optional<Sketch> grow(Prices costs, const std::vector<double>& growth, Random& random,
                             const Sketch& old) const;
  // The same for a tree that sums only in workers, with these numbers of children.
  std::optional<Sketch> grow(Prices costs, const std::vector<double>& growth, Random& random,
                             Quotas quotas) const;
  Tree to_tree(const Sketch& sketch) const;

 private:
  class Grower;

  void add_links(const std::vector<NodeId>& ids);
  void find_hubs();
  std::optional<Sketch> join_the_rest(Grower& grower, Random& random) const;
  uint32_t resource_of(uint32_t node) const { return links_.size() + node; }

  const Problem& problem_;
  const Job& job_;
  std::vector<Node> nodes_;
  std::vector<LinkId> links_;
  std::vector<Resource> resources_;
  std::vector<uint32_t> workers_;
  // The roots outside the ranks, and the other aggregators. Central ones come several times.
  std::vector<uint32_t> roots_, hubs_;
  size_t arcs_ = 0;
};

}  // namespace weir::plan
