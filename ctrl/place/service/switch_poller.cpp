#include "ctrl/place/service/switch_poller.hpp"

#include <condition_variable>
#include <nlohmann/json.hpp>

#include "ctrl/api/tree_json.hpp"
#include "ctrl/http/client.hpp"
#include "ctrl/http/json.hpp"
#include "ctrl/log/log.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/base/time.hpp"

namespace weir::place {
namespace {

using namespace std::chrono_literals;

constexpr auto kInterval = 1s;
constexpr auto kTimeout = 2s;

struct Sample {
  struct Port {
    uint64_t rx_bytes = 0;
    uint64_t tx_bytes = 0;
    uint64_t shaped_bps = 0;
  };

  AggregatorView view;
  std::map<std::string, Port> ports;
  Clock::time_point at;
};

api::Client client_of(const Fabric& fabric, NodeId node) {
  return api::Client(fabric.nodes[node].management, fabric.controller.management.token, kTimeout);
}

Sample take_sample(const api::Client& client) {
  Sample sample{.view = api::parse_aggregator(client.call({"GET", "/v1/aggregator"}))};
  const auto queues = api::parse_answer(client.call({"GET", "/v1/ports/all/queue"}));
  for (const auto& port : queues.at("ports")) {
    sample.ports[port.at("name")].shaped_bps = port.at("rate_bps");
  }
  const auto counts = api::parse_answer(client.call({"GET", "/v1/ports/all/stats"}));
  sample.at = Clock::now();
  for (const auto& port : counts.at("ports")) {
    sample.ports[port.at("name")].rx_bytes = port.at("rx_bytes");
    sample.ports[port.at("name")].tx_bytes = port.at("tx_bytes");
  }
  return sample;
}

const AggregatorView::Port* port_on(const Fabric& fabric, NodeId node, plan::LinkId link,
                                    const AggregatorView& view) {
  const std::string& name = fabric.links[link].ports[fabric.links[link].side_of(node)];
  const auto address = fabric.links[link].addresses[fabric.links[link].side_of(node)];
  const auto found = std::ranges::find_if(view.ports, [&](const AggregatorView::Port& port) {
    return name.empty() ? address && port.address == address : port.name == name;
  });
  return found == view.ports.end() ? nullptr : &*found;
}

// Returns the busier direction's rate plus the capacity lost to shaping, or none if the fabric file
// does not identify the link's port.
std::optional<uint64_t> link_use(const Cluster& cluster, NodeId node, plan::LinkId link,
                                 Sample& before, Sample& now) {
  const uint64_t capacity = cluster.capacity()[link];
  if (!now.view.is_forwarding) return capacity;
  const AggregatorView::Port* const port = port_on(cluster.fabric(), node, link, now.view);
  if (port == nullptr) return std::nullopt;
  if (!port->is_up) return capacity;
  const Sample::Port& counts = now.ports[port->name];
  const uint64_t lost_bps =
      counts.shaped_bps == 0 ? 0 : capacity - std::min(capacity, counts.shaped_bps);
  if (!before.ports.contains(port->name)) return lost_bps;
  // A counter that has fallen was cleared meanwhile.
  const auto growth = [](uint64_t from, uint64_t to) { return to >= from ? to - from : to; };
  const Sample::Port& old = before.ports[port->name];
  const uint64_t bytes =
      std::max(growth(old.rx_bytes, counts.rx_bytes), growth(old.tx_bytes, counts.tx_bytes));
  const double seconds = std::chrono::duration<double>(now.at - before.at).count();
  return lost_bps + static_cast<uint64_t>(8 * static_cast<double>(bytes) / seconds);
}

uint64_t memory_use(uint64_t capacity, const AggregatorView& view) {
  const bool takes_trees = view.is_forwarding && !view.is_draining && view.free_trees != 0;
  return capacity - std::min(capacity, takes_trees ? view.free_bytes : 0);
}

std::map<NodeId, std::vector<Resource>> by_switch(const Cluster& cluster, AgentId self) {
  const Fabric& fabric = cluster.fabric();
  std::map<NodeId, std::vector<Resource>> watched;
  for (const Resource resource : cluster.owned_by(self)) {
    if (!cluster.is_link(resource)) {
      const NodeId node = cluster.node_of(resource);
      if (cluster.kind_of(resource) == Cluster::kMemory && !fabric.nodes[node].management.empty()) {
        watched[node].push_back(resource);
      }
      continue;
    }
    const auto& ends = fabric.links[resource].ends;
    const auto* const end = std::ranges::find_if(ends, [&](NodeId node) {
      return cluster.network().forwards(node) && !fabric.nodes[node].management.empty();
    });
    if (end != ends.end()) watched[*end].push_back(resource);
  }
  return watched;
}

}  // namespace

SwitchPoller::SwitchPoller(const Cluster& cluster, AgentId self) : cluster_(cluster) {
  for (auto& entry : by_switch(cluster, self)) {
    client_of(cluster.fabric(), entry.first);  // A malformed address must throw on this thread.
    threads_.emplace_back([this, entry](const std::stop_token& stop) {
      poll_switch(entry.first, entry.second, stop);
    });
  }
}

std::map<Resource, uint64_t> SwitchPoller::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(used_, {});
}

// A switch that stops answering counts as dead. One that never answered may only be unreachable
// from this host, so only leases count against its links.
void SwitchPoller::poll_switch(NodeId node, const std::vector<Resource>& resources,
                               const std::stop_token& stop) {
  const api::Client client = client_of(cluster_.fabric(), node);
  const std::string subject = fmt::format("switch '{}' ", cluster_.network().name(node));
  std::optional<Sample> last;
  std::string logged;
  const auto log_news = [&](const std::string& state) {
    const bool is_news = std::exchange(logged, state) != state;
    if (is_news) log_info(subject + state);
    return is_news;
  };
  std::condition_variable_any sleeper;
  while (!stop.stop_requested()) {
    std::map<Resource, uint64_t> used;
    try {
      Sample sample = take_sample(client);
      if (!last) last.emplace();
      const bool is_back = log_news("answers");
      for (const Resource resource : resources) {
        const auto use = cluster_.is_link(resource)
                             ? link_use(cluster_, node, resource, *last, sample)
                             : memory_use(cluster_.capacity()[resource], sample.view);
        used[resource] = use.value_or(0);
        if (is_back && !use)
          log_info("no telemetry for " + cluster_.describe(resource) + ": see 'ports'");
      }
      last = std::move(sample);
    } catch (const std::exception& error) {
      const bool is_silent = dynamic_cast<const api::NoAnswer*>(&error) != nullptr;
      log_news(fmt::format("{}: {}", is_silent ? "is silent" : "cannot be read", error.what()));
      for (const Resource resource : resources) {
        used[resource] = last ? cluster_.capacity()[resource] : 0;
      }
    }
    std::unique_lock lock(mutex_);
    for (const auto& [resource, amount] : used) used_[resource] = amount;
    sleeper.wait_for(lock, stop, kInterval, [] { return false; });
  }
}

}  // namespace weir::place
