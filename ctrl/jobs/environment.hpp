// What the job registry needs from its switch, or from the simulator.
#pragma once

#include <cstdint>
#include <optional>

#include "ctrl/jobs/control_io.hpp"
#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/wire/roce/connect.hpp"

namespace weir::jobs {

class Environment : public ControlIo {
 public:
  // Finds the path to a parent aggregator, through the next hop `via` if there is one. Returns
  // nothing while the path is unknown, as before ARP has an answer; the registry asks again.
  virtual std::optional<wire::Path> path_to(const wire::Endpoint& /*parent*/,
                                            std::optional<wire::Ipv4> /*via*/) {
    return std::nullopt;
  }
  // Gives a rank a queue pair to one lane of the tree. disconnect() destroys all of a tree's.
  virtual wire::Connected connect(const aggregate::TreeSpec& /*tree*/, uint16_t /*child*/,
                                  const wire::Path& /*path*/, const wire::Connect& /*request*/) {
    return {.answer = wire::Connected::Answer::kPortHasNoRoce};
  }
  virtual void disconnect(uint16_t /*tree*/) {}
  // The largest IPv4 packet that the switch can send along a path, or with no peer on its port.
  virtual uint32_t mtu(const wire::Path& path) const = 0;
  // How many packets for one lane can wait at a port before it drops; 0 if there is no such limit.
  virtual uint32_t receive_packets(uint16_t /*port*/) const { return 0; }
  // Whether a planned tree's children may learn of it before it is installed here, as in a rank.
  virtual bool installs_late() const { return false; }
  // Returns once no core can still be using a tree that was withdrawn before the call.
  virtual void synchronize() = 0;
  // Takes back the buffers of a withdrawn tree, on the registry's thread.
  virtual aggregate::SlotMemory& slot_memory() = 0;

 protected:
  ~Environment() = default;
};

}  // namespace weir::jobs
