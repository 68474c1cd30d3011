// Loses, duplicates and reorders packets on purpose, in one direction on one core.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/base/random.hpp"
#include "dataplane/buffer/packet.hpp"
#include "dataplane/dpdk/cycles.hpp"

namespace weir::pipeline {

struct FaultSettings {
  double loss = 0;
  double duplicate = 0;
  double reorder = 0;
  uint64_t seed = 1;

  bool any() const { return loss > 0 || duplicate > 0 || reorder > 0; }
};

class FaultInjector {
 public:
  struct Fate {
    bool lost = false;
    bool duplicated = false;
    bool held = false;
  };

  // Injectors with different `stream` numbers are independent.
  FaultInjector(const FaultSettings& settings, uint32_t stream)
      : settings_(settings),
        random_(SplitMix64(settings.seed).next() ^ SplitMix64(~uint64_t{stream}).next()),
        hold_cycles_(to_cycles(kLongestHold)) {
    held_.reserve(kMaxHeld);
  }

  // Once for each packet.
  Fate decide() {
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

}  // namespace weir::pipeline
