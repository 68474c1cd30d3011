#include "ctrl/controller/job_resolver.hpp"

#include <algorithm>

#include "ctrl/jobs/window_budget.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/plan.hpp"

namespace weir::controller {

JobResolver::JobResolver(const Fabric& fabric) : fabric_(fabric) {
  for (NodeId id = 0; id < fabric.nodes.size(); ++id) {
    const Fabric::Node& node = fabric.nodes[id];
    if (node.role != Fabric::Role::kHost) continue;
    std::vector addresses = {node.address};
    for (const LinkId link : node.links) addresses.push_back(fabric.address_on(id, link));
    for (const auto& address : addresses) {
      const NodeId owner = address ? hosts_.emplace(*address, id).first->second : id;
      if (owner == id) continue;
      throw config::Error(fmt::format("hosts '{}' and '{}' both have the address {}",
                                      fabric.nodes[owner].name, node.name,
                                      wire::to_string(*address)));
    }
  }
}

std::string JobResolver::resolve(const jobs::PendingJob& pending, JobInfo& job) const {
  job = {.params = pending.negotiate(), .tenant = pending.name().tenant->name};
  job.params.key = random_secret();
  if (const Fabric::Job* listed = fabric_.find_job(pending.name().name)) job.spec = *listed;
  job.spec.name = pending.name().name;
  job.spec.workers.clear();
  for (const jobs::JoinRequest* request : pending.confirmed()) {
    const wire::Join& join = request->join;
    const auto host = hosts_.find(request->path.remote.address);
    if (host == hosts_.end()) {
      return fmt::format(
          "rank {} joined from {}, which is no host's address in the controller's fabric file",
          join.rank, wire::to_string(request->path.remote.address));
    }
    if (join.trees != 1) return "a controller must be the only address in WEIR_SWITCH";
    if (join.chunk_bytes < wire::kMinChunkBytes) {
      return fmt::format("the MTU of rank {} leaves {} bytes for a chunk, and the least is {}",
                         join.rank, join.chunk_bytes, wire::kMinChunkBytes);
    }
    job.spec.workers.push_back(host->second);
    job.nonces.push_back(join.nonce);
    job.aggregator_ports.push_back(join.aggregator_port);
  }
  // A rank's aggregator borrows all its memory, and would change a reproducible job's grouping.
  if (!job.params.has(wire::kRankTrees) || !jobs::can_be_elastic(job.params) ||
      job.params.reproducible || std::ranges::count(job.aggregator_ports, 0) != 0) {
    job.aggregator_ports.clear();
  }
  if (job.params.reproducible) {
    job.spec.part_bytes.clear();
    job.spec.shares_memory = false;
  }
  if (!job.spec.part_bytes.empty() && !job.params.has(wire::kAcks)) {
    return "a job with parts needs ACKs, and not all of its ranks support them";
  }
  if (job.spec.part_bytes.size() <= wire::kMaxParts) return {};
  return fmt::format("a job has at most {} parts", wire::kMaxParts);
}

}  // namespace weir::controller
