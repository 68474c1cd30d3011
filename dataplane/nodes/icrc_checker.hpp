// Checks the ICRCs of a burst's RoCE packets, ahead of their sums.
#pragma once

#include <array>
#include <span>

#include "dataplane/port/port.hpp"
#include "dataplane/reduce/kernel.hpp"
#include "dataplane/wire/roce/icrc.hpp"

namespace weir::pipeline {

// A sum cannot be undone, so a packet's ICRC must be known before its payload is added. The loop
// that adds one packet therefore computes the ICRC of the next. That loop is the only one to wait
// for memory, since it leaves the packet in the L1 cache for its own sum.
class IcrcChecker {
 public:
  // Takes at most kRxBurst packets, each of which has a transport header.
  void begin(std::span<const Datagram> packets) {
    size_t count = 0;
    for (const Datagram& packet : packets) {
      if (!has_job(packet.bytes)) continue;
      if (count != 0) jobs_[count - 1].upcoming = packet.bytes.data();
      jobs_[count++] = {covered(packet.bytes), packet.bytes.data()};
    }
    next_ = jobs_.data();
    undone_ = {next_, count};
  }

  // Call it once for each of those packets, in order.
  bool is_intact(wire::Bytes packet) {
    const uint32_t state = has_job(packet) ? finish_next() : crc_.of_packet(covered(packet));
    return ~state == wire::load<uint32_t>(packet.last(wire::kIcrcBytes).data());
  }

  // Whoever does the first of these jobs removes it.
  std::span<reduce::IcrcJob>& undone() { return undone_; }

 private:
  static wire::Bytes covered(wire::Bytes packet) {
    return packet.first(packet.size() - wire::kIcrcBytes);
  }
  static bool has_job(wire::Bytes packet) {
    return covered(packet).size() >= reduce::IcrcJob::kLeastBytes;
  }

  uint32_t finish_next() {
    const reduce::IcrcJob& job = *next_++;
    if (&job != undone_.data()) return job.state;
    undone_ = undone_.subspan(1);
    for (size_t at = 0; at < job.covered.size(); at += RTE_CACHE_LINE_SIZE) {
      rte_prefetch0(&job.covered[at]);
    }
    return crc_.of_packet(job.covered);
  }

  const wire::Crc crc_ = wire::crc();
  std::array<reduce::IcrcJob, kRxBurst> jobs_;
  reduce::IcrcJob* next_ = nullptr;
  std::span<reduce::IcrcJob> undone_;
};

}  // namespace weir::pipeline
