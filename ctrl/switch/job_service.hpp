// The job registry, connected to a dataplane.
#pragma once

#include "ctrl/jobs/registry.hpp"
#include "dataplane/pipeline/dataplane.hpp"

namespace weir::control {

class JobService final : private jobs::Environment, private aggregate::SlotMemory {
 public:
  JobService(const jobs::Policy& policy, pipeline::Dataplane& dataplane);

  jobs::Registry& registry() { return registry_; }
  // Gives the registry all that the cores have left for it.
  void read_mail(Time now);

 private:
  void send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) override;
  uint32_t mtu(uint16_t port) const override { return dataplane_.ports[port]->mtu(); }
  void synchronize() override { dataplane_.rcu.synchronize(); }
  aggregate::SlotMemory& slot_memory() override { return *this; }
  uint64_t random() override;
  void log(std::string_view line) override;

  aggregate::Buffer acquire() override { return dataplane_.pools.acquire_slot(); }
  void release(aggregate::Buffer buffer) override { pipeline::Pools::release_slot(buffer); }

  pipeline::Dataplane& dataplane_;
  jobs::Registry registry_;
};

}  // namespace weir::control
