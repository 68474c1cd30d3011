// One thread's telemetry reports: limited in rate, and handed to the control plane to send.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/buffer/mailbox.hpp"
#include "dataplane/buffer/pools.hpp"
#include "dataplane/dpdk/cycles.hpp"
#include "dataplane/port/counters.hpp"
#include "dataplane/telemetry/settings.hpp"

namespace weir::wire {
struct IntHop;
struct TelemetryReport;
}  // namespace weir::wire

namespace weir::pipeline {

// Among the ports that a frame came by or was to leave by.
inline constexpr uint16_t kNoPort = UINT16_MAX;

uint64_t nanoseconds_since_1970();

// With no collector, it does nothing.
class Reporter {
 public:
  // Posts reports as sender `thread` of `reports`, and then rings `doorbell`.
  Reporter(const telemetry::Settings& settings, const Pools& pools, ThreadCounters& counters,
           Mailbox& reports, uint16_t thread, GatedDoorbell& doorbell);

  void tracked(const rte_mbuf& frame, const wire::IntHop& hop);
  void congested(const rte_mbuf& frame, const wire::IntHop& hop);
  void dropped(const rte_mbuf& frame, Drop reason, uint16_t from, uint16_t to);

 private:
  enum Kind : uint8_t { kTracked, kCongested, kDropped, kKinds };

  bool may_send(Kind kind);
  void send(const rte_mbuf& frame, wire::TelemetryReport report);

  const telemetry::Settings& settings_;
  const Pools& pools_;
  ThreadCounters& counters_;
  Mailbox& reports_;
  const uint16_t thread_;
  GatedDoorbell& doorbell_;
  const Cycles interval_;
  // A token bucket for each kind, so that a storm of one hides no other.
  std::array<Cycles, kKinds> paid_until_{};
};

}  // namespace weir::pipeline
