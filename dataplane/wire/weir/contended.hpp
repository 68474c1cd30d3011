// A stamp's word that its port also carries senders that heed no stamps.
#pragma once

#include <cstdint>

#include "dataplane/wire/weir/header.hpp"

namespace weir::wire {

// It is the lowest bit of the queue's bytes.
constexpr bool is_contended(const Telemetry& hop) { return (hop.queue_bytes & 1) != 0; }
constexpr void set_queue(Telemetry& hop, uint32_t bytes, bool is_contended) {
  hop.queue_bytes = (bytes & ~1U) | (is_contended ? 1U : 0U);
}

}  // namespace weir::wire
