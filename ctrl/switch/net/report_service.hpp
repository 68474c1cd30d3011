// Numbers the threads' telemetry reports, and sends them to the collector.
#pragma once

#include <cstdint>

#include "ctrl/switch/net/neighbours.hpp"
#include "dataplane/base/descriptor.hpp"

namespace weir::control {

// Reports leave by the switch's own ports if it has a route, and otherwise through the kernel.
class ReportService {
 public:
  ReportService(pipeline::Dataplane& dataplane, Neighbours& neighbours);

  void poll(Time now);

 private:
  void route(pipeline::Packet report, const forward::NextHop& hop, Time now);
  bool send_through_kernel(wire::Bytes report) const;

  pipeline::Dataplane& dataplane_;
  Neighbours& neighbours_;
  const wire::Endpoint collector_;
  Descriptor socket_;
  uint32_t sequence_ = 0;
};

}  // namespace weir::control
