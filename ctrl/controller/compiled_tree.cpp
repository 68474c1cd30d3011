#include "ctrl/controller/compiled_tree.hpp"

#include <algorithm>

#include "ctrl/controller/pooling.hpp"
#include "ctrl/jobs/job.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::controller {
namespace {

// A rank, or an aggregator with all that is below it.
struct Branch {
  NodeId node = 0;
  uint16_t lowest_rank = 0;
  std::vector<Branch> children;
  const plan::Flow* flow = nullptr;  // Null if its parent is on the same node.
};

class Builder {
 public:
  Builder(const JobInfo& job, CompiledTree& tree, const FabricState& state)
      : job_(job),
        tree_(tree),
        shape_(with_aggregators(tree.inputs.shape, tree.inputs.pooling_switches)),
        state_(state) {
    for (size_t rank = 0; rank < job.spec.workers.size(); ++rank) {
      ranks_on_[job.spec.workers[rank]].push_back(static_cast<uint16_t>(rank));
    }
    for (const plan::Flow& flow : shape_.flows) flows_to_[flow.parent()].push_back(&flow);
  }

  void build() {
    tree_.ranks.resize(job_.spec.workers.size());
    add_aggregator(senders_at(shape_.root).front(), {});
    for (CompiledTree::Aggregator& each : tree_.aggregators) {
      each.installation.job = job_.spec.name;
      each.installation.ranks = members_;
    }
  }

 private:
  uint64_t draw() {
    std::vector<uint64_t>& nonces = tree_.inputs.nonces;
    if (drawn_ == nonces.size()) nonces.push_back(random_secret());
    return nonces[drawn_++];
  }

  bool is_summing_host(NodeId node) const {
    return std::ranges::count(tree_.inputs.summing_hosts, node) != 0;
  }

  // The rank that aggregates for the node, if one does. In a tree that needs ranks anyway, a leaf
  // with several of them and no switch sums them there too.
  std::optional<uint16_t> summing_rank(NodeId node) {
    const std::vector<uint16_t>& ranks = ranks_on_[node];
    const bool is_leaf = node != shape_.root && flows_to_[node].empty();
    const bool sums_own =
        tree_.needs_ranks() && is_leaf && ranks.size() > 1 && !is_summing_host(node);
    if (!shape_.is_in_rank(node) && !sums_own) return std::nullopt;
    return ranks.at(0);
  }

  // Returns what leaves the node: one sum, or each of its ranks alone.
  std::vector<Branch> senders_at(NodeId node) {
    std::vector<Branch> inputs;
    for (const uint16_t rank : ranks_on_[node]) inputs.push_back({node, rank});
    for (const plan::Flow* flow : flows_to_[node]) {
      for (Branch& sender : senders_at(flow->child())) {
        sender.flow = flow;
        inputs.push_back(std::move(sender));
      }
    }
    const bool sums = node == shape_.root || !flows_to_[node].empty() || is_summing_host(node) ||
                      summing_rank(node);
    if (!sums) return inputs;
    std::ranges::sort(inputs, {}, &Branch::lowest_rank);
    std::vector<Branch> sum(1, {node, inputs.front().lowest_rank});
    sum.front().children = std::move(inputs);
    return sum;
  }

  void add_aggregator(const Branch& branch, CompiledTree::Aggregator aggregator) {
    const size_t index = tree_.aggregators.size();
    const std::optional<uint16_t> rank = summing_rank(branch.node);
    aggregator.node = branch.node;
    aggregator.rank = rank;
    if (rank) {
      const uint32_t asked_ms = job_.params.asked_lease_ms;
      aggregator.installed = {.tree = tree_.inputs.number_in_ranks,
                              .lease_ms = asked_ms != 0 ? asked_ms : jobs::in_ms(kLease)};
    }
    tree_.aggregators.push_back(std::move(aggregator));
    for (const Branch& child : branch.children) {
      CompiledTree::ChildEntry entry{index, static_cast<uint16_t>(&child - branch.children.data()),
                                     endpoint_for(child)};
      if (rank) entry.endpoint.port = job_.aggregator_ports.at(*rank);
      const uint64_t nonce = draw();
      const auto first = static_cast<uint16_t>(members_.size());
      if (child.flow != nullptr) pin(*child.flow, nonce);
      if (child.children.empty()) {
        tree_.ranks[child.lowest_rank] = entry;
        members_.push_back(child.lowest_rank);
      } else {
        const jobs::Installation::Parent parent{.endpoint = entry.endpoint,
                                                .via = first_hop(*child.flow),
                                                .nonce = nonce,
                                                .child = entry.child};
        add_aggregator(child, {.parent = index, .installation = {.parent = parent}});
      }
      tree_.aggregators[index].installation.children.push_back(
          {nonce,
           {first, static_cast<uint16_t>(members_.size() - first)},
           !child.children.empty()});
    }
  }

  wire::Endpoint endpoint_for(const Branch& child) const {
    if (child.flow != nullptr)
      return state_.endpoint(child.flow->parent(), child.flow->links.back());
    const std::vector<LinkId>& links = state_.fabric().nodes[child.node].links;
    if (links.empty())
      throw plan::Error(fmt::format("host '{}' has no link", state_.name(child.node)));
    const auto working =
        std::ranges::find_if(links, [&](LinkId link) { return !state_.is_down(link); });
    return state_.endpoint(child.node, working != links.end() ? *working : links.front());
  }

  bool routes(NodeId node) const {
    return state_.view(node) != nullptr && state_.view(node)->routes;
  }

  // Returns the position of the next node in the flow that forwards by IP address. A managed switch
  // says whether it routes; any other does if it has an address.
  size_t next_ip_hop(const plan::Flow& flow, size_t place) const {
    const auto only_bridges = [&](size_t at) {
      const NodeId node = flow.path[at];
      return state_.fabric().nodes[node].role == Fabric::Role::kBridge ||
             state_.fabric().nodes[node].role == Fabric::Role::kDpu ||
             !state_.fabric().address_on(node, flow.links[at - 1]) ||
             (state_.view(node) != nullptr && !routes(node));
    };
    for (++place; place + 1 < flow.path.size() && only_bridges(place);) ++place;
    return place;
  }

  wire::Ipv4 address_at(const plan::Flow& flow, size_t place) const {
    return state_.address(flow.path[place], flow.links[place == 0 ? 0 : place - 1]);
  }

  wire::Ipv4 first_hop(const plan::Flow& flow) {
    const bool is_router = routes(flow.child()) && !summing_rank(flow.child());
    return address_at(flow, is_router ? next_ip_hop(flow, 0) : 0);
  }

  void pin(const plan::Flow& flow, uint64_t nonce) {
    const plan::Flow back{{flow.path.rbegin(), flow.path.rend()},
                          {flow.links.rbegin(), flow.links.rend()}};
    for (const plan::Flow* way : {&flow, &back}) {
      const size_t last = way->path.size() - 1;
      // The last router needs no pin: the destination is on one of its networks.
      for (size_t place = next_ip_hop(*way, 0); place < last && next_ip_hop(*way, place) < last;
           place = next_ip_hop(*way, place)) {
        if (!routes(way->path[place])) continue;
        std::vector<Pin>& pins = tree_.pins[way->path[place]];
        for (const uint64_t tag : {tree_.key(), nonce}) {
          pins.push_back({address_at(*way, 0), address_at(*way, last), tag,
                          address_at(*way, next_ip_hop(*way, place))});
        }
      }
    }
  }

  const JobInfo& job_;
  CompiledTree& tree_;
  const plan::Tree shape_;
  const FabricState& state_;
  std::map<NodeId, std::vector<uint16_t>> ranks_on_;
  std::map<NodeId, std::vector<const plan::Flow*>> flows_to_;
  std::vector<uint16_t> members_;
  size_t drawn_ = 0;
};

}  // namespace

CompiledTree compile_tree(const JobInfo& job, CompiledTree::Inputs inputs,
                          const FabricState& state) {
  CompiledTree tree{std::move(inputs)};
  Builder(job, tree, state).build();
  return tree;
}

}  // namespace weir::controller
