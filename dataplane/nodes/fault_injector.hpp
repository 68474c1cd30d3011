// Loses, duplicates and reorders packets on purpose, for testing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/base/random.hpp"
#include "dataplane/runtime/core.hpp"

namespace weir::pipeline {

// Draws the faults for one direction on one core, and holds the packets that it reorders.
class FaultModel {
 public:
  struct Decision {
    bool lost = false;
    bool duplicated = false;
    bool held = false;
  };

  // Models with different `stream` numbers are independent.
  FaultModel(const FaultSettings& settings, uint32_t stream)
      : settings_(settings),
        random_(SplitMix64(settings.seed).next() ^ SplitMix64(~uint64_t{stream}).next()),
        hold_cycles_(to_cycles(kLongestHold)) {
    held_.reserve(kMaxHeld);
  }

  // Call it once for each packet.
  Decision decide() {
    ++passed_;
    if (random_.happens(settings_.loss)) return {.lost = true};
    return {.duplicated = random_.happens(settings_.duplicate),
            .held = random_.happens(settings_.reorder) && held_.size() < kMaxHeld};
  }

  void hold(Packet packet, Cycles now) {
    held_.push_back(
        {std::move(packet), passed_ + 1 + random_.next() % kMostOvertaking, now + hold_cycles_});
  }

  // Gives back the packets that have been overtaken, or have waited long enough.
  template <typename Take>
  void release(Cycles now, Take take) {
    for (Held& held : held_) {
      if (passed_ >= held.until_passed || now >= held.deadline) take(std::move(held.packet));
    }
    std::erase_if(held_, [](const Held& held) { return !held.packet; });
  }

  Cycles deadline() const { return held_.empty() ? kNoDeadline : held_.front().deadline; }

 private:
  static constexpr Duration kLongestHold = std::chrono::microseconds(200);
  static constexpr uint32_t kMostOvertaking = 4;
  static constexpr size_t kMaxHeld = 16;

  struct Held {
    Packet packet;
    uint64_t until_passed = 0;
    Cycles deadline = 0;
  };

  FaultSettings settings_;
  SplitMix64 random_;
  Cycles hold_cycles_;
  uint64_t passed_ = 0;
  std::vector<Held> held_;
};

// Stands between one core's aggregator and its ports, in both directions.
class FaultInjector {
 public:
  explicit FaultInjector(Core& core)
      : core_(core),
        is_on_(core.dataplane.settings.faults.any()),
        inbound_(core.dataplane.settings.faults, 2U * core.id),
        outbound_(core.dataplane.settings.faults, 2U * core.id + 1) {}

  // While faults are on, senders must not write straight into a port.
  bool is_on() const { return is_on_; }

  // Calls deliver(datagram) for each datagram that gets through now.
  template <typename Deliver>
  [[gnu::noinline]] void receive(const Datagram& datagram, Deliver deliver) {
    const FaultModel::Decision decision = inbound_.decide();
    if (decision.duplicated) {
      core_.counters.count(Event::kInjectedDuplicate);
      deliver(datagram);
    }
    if (decision.lost) {
      core_.count(datagram.path.port, Drop::kInjectedLossIn);
    } else if (Packet copy = decision.held ? core_.pools.copy(datagram.bytes) : nullptr) {
      core_.counters.count(Event::kInjectedReorder);
      metadata_of(*copy) = metadata_for(datagram);
      inbound_.hold(std::move(copy), core_.now);
    } else {
      deliver(datagram);
    }
    release_inbound(deliver);
  }

  void transmit(uint16_t port, Packet frame) {
    if (is_on_) [[unlikely]] {
      transmit_with_faults(port, std::move(frame));
    } else {
      core_.transmit(port, std::move(frame));
    }
  }

  // Passes on the reordered packets that have waited long enough.
  template <typename Deliver>
  void release(Deliver deliver) {
    if (!is_on_) return;
    release_inbound(deliver);
    release_outbound();
  }
  Cycles deadline() const { return std::min(inbound_.deadline(), outbound_.deadline()); }

 private:
  template <typename Deliver>
  void release_inbound(Deliver deliver) {
    inbound_.release(core_.now, [&](Packet held) { deliver(datagram_in(*held)); });
  }
  void transmit_with_faults(uint16_t port, Packet frame);
  void release_outbound();

  Core& core_;
  const bool is_on_;
  FaultModel inbound_;
  FaultModel outbound_;
};

}  // namespace weir::pipeline
