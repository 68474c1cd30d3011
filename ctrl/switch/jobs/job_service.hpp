// The job registry, connected to a dataplane.
#pragma once

#include <vector>

#include "ctrl/api/tree_views.hpp"
#include "ctrl/jobs/registry.hpp"
#include "ctrl/switch/jobs/roce_service.hpp"
#include "ctrl/switch/net/path_finder.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {

class JobService final : private jobs::Environment, private aggregate::SlotMemory {
 public:
  JobService(const jobs::Policy& policy, pipeline::Dataplane& dataplane, PathFinder& paths);

  jobs::Registry& registry() { return registry_; }
  // Gives the registry the messages and faults that the cores have queued for it.
  void poll(Time now);

  // A controller names its trees by their keys, which unlike ids mean the same after a restart.
  jobs::Installed install(const jobs::Installation& installation, Time now);
  bool uninstall(uint64_t key, Time now);
  std::vector<TreeView> trees(Time /*now*/) { return registry_.installed_trees(); }

 private:
  void send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) override;
  std::optional<wire::Path> path_to(const wire::Endpoint& parent,
                                    std::optional<wire::Ipv4> via) override;
  wire::Connected connect(const aggregate::TreeSpec& tree, uint16_t child, const wire::Path& path,
                          const wire::Connect& request) override {
    return roce_.connect(tree, child, path, request);
  }
  void disconnect(uint16_t tree) override { roce_.disconnect(tree); }
  uint32_t mtu(const wire::Path& path) const override {
    return dataplane_.ports[path.port]->mtu_towards(path.remote);
  }
  uint32_t receive_packets(uint16_t port) const override {
    const pipeline::Port::Traits& traits = dataplane_.ports[port]->traits();
    return traits.rx_descriptors * traits.queues / dataplane_.settings.cores;
  }
  void synchronize() override { dataplane_.rcu.synchronize(); }
  aggregate::SlotMemory& slot_memory() override { return *this; }
  uint64_t random() override;
  void log(std::string_view line) override;

  aggregate::Buffer acquire() override { return {}; }  // Only cores open slots.
  void release(aggregate::Buffer buffer) override {
    pipeline::SlotAllocator::release_from_afar(buffer);
  }

  pipeline::Dataplane& dataplane_;
  PathFinder& paths_;
  RoceService roce_{dataplane_};
  jobs::Registry registry_;
};

}  // namespace weir::control
