// A switch's part in the trees that a controller plans.
#include <algorithm>

#include "ctrl/switch/switch_parts.hpp"

namespace weir {

jobs::Installed Switch::install_tree(const jobs::Installation& installation) {
  const auto locked = parts_->lock();
  return parts_->jobs.install(installation, Parts::now());
}

bool Switch::remove_tree(uint64_t key) {
  const auto locked = parts_->lock();
  return parts_->jobs.uninstall(key, Parts::now());
}

std::vector<TreeView> Switch::trees() const {
  const auto locked = parts_->lock();
  return parts_->jobs.trees(Parts::now());
}

void Switch::set_pins(uint64_t key, const std::vector<Pin>& pins) {
  const auto locked = parts_->lock();
  parts_->network.pins().set(key, pins, Parts::now());
}

AggregatorView Switch::aggregator() const {
  const auto locked = parts_->lock();
  const jobs::Registry& registry = parts_->jobs.registry();
  const jobs::Policy& policy = registry.policy();
  const jobs::Totals totals = registry.totals();
  const pipeline::Dataplane& dataplane = parts_->dataplane;
  AggregatorView view{.is_forwarding = dataplane.is_forwarding,
                      .is_draining = registry.is_draining(),
                      .routes = dataplane.routes.has_value(),
                      .udp_port = parts_->config.udp_port,
                      .lanes = dataplane.settings.cores,
                      .max_chunk_bytes = policy.max_chunk_bytes,
                      .max_window = policy.max_window,
                      .free_trees = policy.max_jobs - totals.jobs_running,
                      .free_bytes = policy.memory_bytes - totals.memory_reserved_bytes,
                      .job_memory_bytes = policy.job_memory_bytes,
                      .trees = parts_->jobs.trees(Parts::now()),
                      .pinned = parts_->network.pins().keys()};
  for (TreeView& tree : view.trees) tree.note.clear();
  for (const auto& port : dataplane.ports) {
    const forward::Attachment& attachment = dataplane.topology.port(port->id());
    view.ports.push_back({attachment.name, std::nullopt, port->traits().udp_port, port->is_up()});
    if (attachment.address) view.ports.back().address = attachment.address->address;
  }
  return view;
}

}  // namespace weir
