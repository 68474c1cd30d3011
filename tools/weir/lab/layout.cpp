#include "tools/weir/lab/layout.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::lab {
namespace {

using Role = Fabric::Role;

// 198.18.0.0/15 is set aside for test networks, so no name server or mirror of the machine's is in
// it, and programs that look for one fail at once.
constexpr uint32_t kFirstNetwork = 198U << 24 | 18U << 16;
constexpr uint32_t kMaxSegments = 512;
constexpr uint32_t kMaxAddresses = 254;
constexpr uint32_t kUnreachable = std::numeric_limits<uint32_t>::max();

class UnionFind {
 public:
  explicit UnionFind(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  uint32_t find(uint32_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  // False if they were one group already.
  bool join(uint32_t a, uint32_t b) {
    const uint32_t root = find(b);
    return std::exchange(parents_[find(a)], root) != root;
  }

 private:
  std::vector<uint32_t> parents_;
};

void check_limit(size_t count, size_t limit, const std::string& what) {
  if (count > limit) {
    throw std::runtime_error(
        fmt::format("the fabric has more than the lab's limit of {} {}", limit, what));
  }
}

}  // namespace

Layout::Layout(Fabric fabric) : fabric_(std::move(fabric)), interfaces_(fabric_.nodes.size()) {
  check_limit(node_count(), kMaxNodes, "nodes");
  const std::vector<uint32_t> groups = group_links();
  std::map<uint32_t, uint32_t> numbers;
  for (const uint32_t group : groups) numbers.emplace(group, numbers.size());
  check_limit(numbers.size(), kMaxSegments, "networks; each link between switches is one");
  for (uint32_t i = 0; i < numbers.size(); ++i) {
    segments_.push_back({.network = {{kFirstNetwork + (i << 8)}, 24}});
  }
  for (NodeId id = 0; id < node_count(); ++id) {
    for (const uint32_t link : node(id).links) {
      interfaces_[id].push_back({.name = fmt::format("eth{}", interfaces_[id].size()),
                                 .link = link,
                                 .segment = numbers[groups[link]],
                                 .is_bridged = is_bridged(id, link)});
    }
  }
  std::vector<uint32_t> used(segments_.size());
  for (const Role role : {Role::kSwitch, Role::kHost, Role::kDpu}) {
    for (NodeId id = 0; id < node_count(); ++id) {
      if (node(id).role == role) assign_addresses(id, used);
    }
  }
  for (uint32_t segment = 0; segment < segments_.size(); ++segment) count_hops_from(segment);
}

bool Layout::is_bridged(NodeId id, uint32_t link) const {
  const Role peer = node(fabric_.links[link].other_end(id)).role;
  return is_layer_2(id) ||
         (node(id).role == Role::kSwitch && (peer == Role::kHost || peer == Role::kDpu));
}

// Returns the number of each link's broadcast domain.
std::vector<uint32_t> Layout::group_links() const {
  UnionFind groups(fabric_.links.size());
  for (NodeId id = 0; id < node_count(); ++id) {
    std::optional<uint32_t> first;
    for (const uint32_t link : node(id).links) {
      if (!is_bridged(id, link)) continue;
      if (first && !groups.join(link, *first)) {
        throw std::runtime_error(
            fmt::format("the links of {} {} close a loop; a fabric with loops needs switches",
                        to_string(node(id).role), node(id).name));
      }
      first = first.value_or(link);
    }
  }
  std::vector<uint32_t> result(fabric_.links.size());
  for (uint32_t link = 0; link < result.size(); ++link) result[link] = groups.find(link);
  return result;
}

void Layout::assign_addresses(NodeId id, std::vector<uint32_t>& used) {
  std::optional<wire::Prefix> bridge_address;
  for (Interface& interface : interfaces_[id]) {
    if (interface.is_bridged && bridge_address) {
      interface.address = bridge_address;
      continue;
    }
    Segment& segment = segments_[interface.segment];
    check_limit(++used[interface.segment], kMaxAddresses, "addresses on one network");
    const wire::Ipv4 address{segment.network.address.value + used[interface.segment]};
    interface.address = wire::Prefix{address, segment.network.length};
    if (interface.is_bridged) bridge_address = interface.address;
    if (!is_router(id)) continue;
    if (!segment.gateways.empty() && segment.gateways.back().router == id) {
      throw std::runtime_error(
          fmt::format("switch {} has two links to one network of bridges, and others too; only an "
                      "endpoint, which has no others, may do that",
                      node(id).name));
    }
    segment.gateways.push_back({id, address});
  }
}

void Layout::count_hops_from(uint32_t start) {
  std::vector<uint32_t>& hops = segments_[start].hops;
  hops.assign(segments_.size(), kUnreachable);
  hops[start] = 0;
  std::vector<uint32_t> queue = {start};
  for (size_t next = 0; next < queue.size(); ++next) {
    const uint32_t segment = queue[next];
    for (const Gateway& gateway : segments_[segment].gateways) {
      for (const Interface& beyond : interfaces_[gateway.router]) {
        if (hops[beyond.segment] != kUnreachable) continue;
        hops[beyond.segment] = hops[segment] + 1;
        queue.push_back(beyond.segment);
      }
    }
  }
}

const Layout::Interface& Layout::interface_on(NodeId id, uint32_t link) const {
  return *std::ranges::find(interfaces_[id], link, &Interface::link);
}

std::vector<wire::Ipv4> Layout::addresses(NodeId id) const {
  std::vector<wire::Ipv4> all;
  for (const Interface& interface : interfaces_[id]) {
    if (!interface.address || std::ranges::count(all, interface.address->address) != 0) continue;
    all.insert(interface.is_bridged ? all.begin() : all.end(), interface.address->address);
  }
  return all;
}

bool Layout::runs_switch(NodeId id) const {
  return !interfaces_[id].empty() &&
         (node(id).role == Role::kSwitch || is_dpu(id) || node(id).aggregates());
}

bool Layout::is_endpoint(NodeId id) const {
  return node(id).role == Role::kSwitch &&
         std::ranges::all_of(interfaces_[id], [&](const Interface& interface) {
           return node(fabric_.links[interface.link].other_end(id)).role == Role::kBridge &&
                  interface.segment == interfaces_[id].front().segment;
         });
}

bool Layout::is_router(NodeId id) const {
  return node(id).role == Role::kSwitch && !is_endpoint(id);
}

uint32_t Layout::rail(const Interface& interface) const {
  const std::vector<uint32_t>& hops = segments_[interface.segment].hops;
  return std::ranges::find_if(hops, [](uint32_t n) { return n != kUnreachable; }) - hops.begin();
}

// How many more routers a packet meets after this one.
uint32_t Layout::hops_from(NodeId router, uint32_t segment) const {
  uint32_t least = kUnreachable;
  for (const Interface& interface : interfaces_[router]) {
    least = std::min(least, segments_[interface.segment].hops[segment]);
  }
  return least;
}

void Layout::add_next_hops(uint32_t from, uint32_t to, Route& route) const {
  for (const Gateway& gateway : segments_[from].gateways) {
    if (hops_from(gateway.router, to) + 1 == route.hops) route.via.push_back(gateway.address);
  }
}

std::vector<Layout::Route> Layout::routes_from(const Interface& interface) const {
  std::vector<Route> routes;
  for (uint32_t to = 0; to < segments_.size(); ++to) {
    const uint32_t hops = segments_[interface.segment].hops[to];
    if (hops == 0 || hops == kUnreachable) continue;
    routes.push_back({segments_[to].network, hops});
    add_next_hops(interface.segment, to, routes.back());
  }
  return routes;
}

std::vector<Layout::Route> Layout::routes_of(NodeId router) const {
  std::vector<Route> routes;
  for (uint32_t to = 0; to < segments_.size(); ++to) {
    const uint32_t hops = hops_from(router, to);
    if (hops == 0 || hops == kUnreachable) continue;
    routes.push_back({segments_[to].network, hops});
    for (const Interface& interface : interfaces_[router]) {
      add_next_hops(interface.segment, to, routes.back());
    }
  }
  return routes;
}

}  // namespace weir::lab
