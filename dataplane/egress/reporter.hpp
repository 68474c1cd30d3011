// One thread's telemetry reports: limited in rate, and handed to the control plane to send.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/buffer/pools.hpp"
#include "dataplane/buffer/ring_set.hpp"
#include "dataplane/dpdk/cycles.hpp"
#include "dataplane/port/counters.hpp"
#include "dataplane/socket/doorbell.hpp"
#include "dataplane/telemetry/settings.hpp"
#include "dataplane/wire/int/report.hpp"

namespace weir::pipeline {

// Stands for an unknown ingress or egress port.
inline constexpr uint16_t kNoPort = UINT16_MAX;

uint64_t nanoseconds_since_1970();

// A reporter does nothing if no collector is configured.
class Reporter {
 public:
  // Posts reports as sender `thread` of `reports`, and then rings `doorbell`.
  Reporter(const telemetry::Settings& settings, const Pools& pools, ThreadCounters& counters,
           RingSet& reports, uint16_t thread, GatedDoorbell& doorbell);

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
  RingSet& reports_;
  const uint16_t thread_;
  GatedDoorbell& doorbell_;
  const Cycles interval_;
  // Each kind has its own token bucket, so that a storm of one kind hides no other.
  std::array<Cycles, kKinds> paid_until_{};
};

}  // namespace weir::pipeline
