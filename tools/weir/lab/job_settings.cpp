#include "tools/weir/lab/job_settings.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <tuple>

#include "dataplane/base/text.hpp"

namespace weir::lab {
namespace {

// torchrun's default. Each job takes the next, so that jobs may share their first host.
constexpr uint32_t kFirstMasterPort = 29500;

const Layout::Interface* interface_on_rail(const Layout& layout, NodeId id, uint32_t rail) {
  for (const Layout::Interface& interface : layout.interfaces(id)) {
    if (layout.rail(interface) == rail) return &interface;
  }
  return nullptr;
}

std::set<uint32_t> shared_rails(const Layout& layout, const Fabric::Job& job) {
  std::set<uint32_t> rails;
  for (const Layout::Interface& interface : layout.interfaces(job.workers.front())) {
    const uint32_t rail = layout.rail(interface);
    const auto is_on_it = [&](NodeId id) { return interface_on_rail(layout, id, rail) != nullptr; };
    if (std::ranges::all_of(job.workers, is_on_it)) rails.insert(rail);
  }
  if (rails.empty()) {
    throw std::runtime_error(fmt::format("no network joins all the workers of job {}", job.name));
  }
  return rails;
}

// Ranks use one address of a router or DPU, and one for each link of any other aggregator.
std::vector<wire::Ipv4> addresses_on_rail(const Layout& layout, NodeId id, uint32_t rail) {
  std::vector<wire::Ipv4> addresses;
  for (const Layout::Interface& interface : layout.interfaces(id)) {
    if (layout.rail(interface) != rail) continue;
    if (layout.is_router(id) || layout.is_dpu(id)) return {layout.addresses(id).front()};
    addresses.push_back(interface.address->address);
  }
  return addresses;
}

// The hops from a node to the farthest worker, and the sum of the hops to all workers.
std::pair<uint32_t, uint32_t> distance(const Layout& layout, NodeId from, const Fabric::Job& job) {
  std::map<NodeId, uint32_t> links = {{from, 0}};
  std::vector<NodeId> queue = {from};
  for (size_t next = 0; next < queue.size(); ++next) {
    const NodeId id = queue[next];
    if (id != from && !layout.is_router(id) && !layout.is_layer_2(id)) continue;
    for (const uint32_t link : layout.node(id).links) {
      const NodeId peer = layout.fabric().links[link].other_end(id);
      if (links.emplace(peer, links[id] + 1).second) queue.push_back(peer);
    }
  }
  std::pair<uint32_t, uint32_t> result;
  for (const NodeId worker : job.workers) {
    result = {std::max(result.first, links.at(worker)), result.second + links.at(worker)};
  }
  return result;
}

std::optional<NodeId> nearest_aggregator(const Layout& layout, const Fabric::Job& job,
                                         uint32_t rail) {
  std::set<std::tuple<bool, std::pair<uint32_t, uint32_t>, NodeId>> ranking;
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    if (layout.node(id).memory_bytes == 0 || interface_on_rail(layout, id, rail) == nullptr)
      continue;
    ranking.emplace(layout.node(id).role == Fabric::Role::kHost, distance(layout, id, job), id);
  }
  if (ranking.empty()) return std::nullopt;
  return std::get<NodeId>(*ranking.begin());
}

}  // namespace

std::vector<wire::Ipv4> aggregators(const Layout& layout, const Fabric::Job& job) {
  const std::set<uint32_t> rails = shared_rails(layout, job);
  std::vector<wire::Ipv4> all;
  const auto add = [&](NodeId id, uint32_t rail) {
    std::ranges::copy(addresses_on_rail(layout, id, rail), std::back_inserter(all));
  };
  for (const NodeId root : job.roots) {
    const size_t before = all.size();
    for (const uint32_t rail : rails) add(root, rail);
    if (all.size() == before) {
      throw std::runtime_error(fmt::format("not every worker of job {} can reach its root {}",
                                           job.name, layout.node(root).name));
    }
  }
  if (!all.empty()) return all;
  for (const uint32_t rail : rails) {
    if (const auto nearest = nearest_aggregator(layout, job, rail)) add(*nearest, rail);
  }
  return all;
}

std::vector<std::map<std::string, std::string>> rank_environments(const Layout& layout,
                                                                  const Fabric::Job& job) {
  std::string switches;
  for (const wire::Ipv4 address : aggregators(layout, job)) {
    switches += (switches.empty() ? "" : ",") + wire::to_string(address);
  }
  const uint32_t rail = *shared_rails(layout, job).begin();
  const wire::Ipv4 master = interface_on_rail(layout, job.workers.front(), rail)->address->address;
  const std::vector<Fabric::Job>& jobs = layout.fabric().jobs;
  const auto job_number = std::ranges::find(jobs, job.name, &Fabric::Job::name) - jobs.begin();

  std::vector<std::map<std::string, std::string>> environments;
  std::map<NodeId, uint32_t> local_ranks;
  for (const NodeId worker : job.workers) {
    const std::string rank = std::to_string(environments.size());
    const std::string world = std::to_string(job.workers.size());
    environments.push_back({
        {"WEIR_SWITCH", switches},
        {"WEIR_JOB", job.name},
        {"WEIR_RANK", rank},
        {"WEIR_WORLD_SIZE", world},
        {"RANK", rank},
        {"WORLD_SIZE", world},
        {"LOCAL_RANK", std::to_string(local_ranks[worker]++)},
        {"LOCAL_WORLD_SIZE", std::to_string(std::ranges::count(job.workers, worker))},
        {"MASTER_ADDR", wire::to_string(master)},
        {"MASTER_PORT", std::to_string(kFirstMasterPort + job_number)},
        {"GLOO_SOCKET_IFNAME", interface_on_rail(layout, worker, rail)->name},
    });
  }
  return environments;
}

}  // namespace weir::lab
