#include "dataplane/nodes/fault_injector.hpp"

namespace weir::pipeline {

void FaultInjector::transmit_with_faults(uint16_t port, Packet frame) {
  const FaultModel::Decision decision = outbound_.decide();
  if (Packet copy = decision.duplicated ? core_.pools.copy(*frame) : nullptr) {
    core_.counters.count(Event::kInjectedDuplicate);
    core_.transmit(port, std::move(copy));
  }
  if (decision.lost) {
    core_.count(port, Drop::kInjectedLossOut);
  } else if (decision.held) {
    core_.counters.count(Event::kInjectedReorder);
    metadata_of(*frame).path.port = port;
    outbound_.hold(std::move(frame), core_.now);
  } else {
    core_.transmit(port, std::move(frame));
  }
  release_outbound();
}

void FaultInjector::release_outbound() {
  outbound_.release(core_.now, [this](Packet held) {
    const uint16_t port = metadata_of(*held).path.port;
    core_.transmit(port, std::move(held));
  });
}

}  // namespace weir::pipeline
