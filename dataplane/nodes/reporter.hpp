// One thread's telemetry reports: limited in rate, and handed to the control plane to send.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/buffer/packet.hpp"
#include "dataplane/port/counters.hpp"
#include "dataplane/runtime/cycles.hpp"

namespace weir::wire {
struct IntHop;
struct TelemetryReport;
}  // namespace weir::wire

namespace weir::pipeline {

class Dataplane;

// Among the ports that a frame came by or was to leave by.
inline constexpr uint16_t kNoPort = UINT16_MAX;

uint64_t nanoseconds_since_1970();

// With no collector, it does nothing.
class Reporter {
 public:
  // The control plane comes after the cores.
  Reporter(Dataplane& dataplane, uint16_t thread);

  void tracked(const rte_mbuf& frame, const wire::IntHop& hop);
  void congested(const rte_mbuf& frame, const wire::IntHop& hop);
  void dropped(const rte_mbuf& frame, Drop reason, uint16_t from, uint16_t to);

 private:
  enum Kind : uint8_t { kTracked, kCongested, kDropped, kKinds };

  bool may_send(Kind kind);
  void send(const rte_mbuf& frame, wire::TelemetryReport report);

  Dataplane& dataplane_;
  const uint16_t thread_;
  const Cycles interval_;
  // A token bucket for each kind, so that a storm of one hides no other.
  std::array<Cycles, kKinds> paid_until_{};
};

}  // namespace weir::pipeline
