// The loop of one core.
#pragma once

#include <poll.h>

#include <cstdint>
#include <vector>

#include "dataplane/aggregate/backlog.hpp"
#include "dataplane/nodes/ingress.hpp"
#include "dataplane/worker/idler.hpp"

namespace weir::pipeline {

// Construct and run a worker on a thread that is registered with DPDK, so that it has pool caches.
class Worker {
 public:
  Worker(Dataplane& dataplane, uint16_t core);

  // Returns when the dataplane is stopping.
  void run();

 private:
  struct Source {
    Port* port = nullptr;
    uint16_t queue = 0;
    bool is_costly = false;  // Even an empty poll is a system call.
    Cycles received_at = 0;
    Cycles skipped_until = 0;
    uint64_t waits_for = 0;  // The cores that must catch up before the next poll.
  };

  static std::vector<Source> sources_of(const Dataplane& dataplane, uint16_t core);
  bool round();
  uint32_t poll(Source& source);
  uint32_t take_steered();
  void handle(Packet message);
  void sleep();

  Core core_;
  CoreInbox& inbox_;
  Aggregator aggregator_;
  Forwarder forwarder_;
  Ingress ingress_;
  // By sender. They mark from half the depth at which a sender may stop polling a port.
  std::vector<aggregate::Backlog> ring_backlogs_;
  std::vector<Source> sources_;
  std::vector<pollfd> wake_ups_;  // One for each source, then the doorbell's.
  Idler idler_;
  // A device cannot wake a core, and a job's first burst would overflow its ring during a nap.
  const bool spins_for_jobs_;
  const Cycles backoff_;
  Cycles received_at_ = 0;
  bool is_backpressured_ = false;
};

}  // namespace weir::pipeline
