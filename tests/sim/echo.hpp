// A host's first packets of an epoch, which the network delivers again as its next epoch or run
// begins. Sequence numbers then start anew, so a late copy can do most harm.
#pragma once

#include <utility>
#include <vector>

#include "tests/sim/packets.hpp"
#include "tests/sim/scenario.hpp"

namespace weir::sim {

class Echo {
 public:
  Echo(Scenario& scenario, Node host)
      : network_(scenario.cluster.network()), random_(scenario.random.fork()) {
    scenario.uplink(host).model.rewrites = [this](Datagram& sent) { hear(sent, sent.from.port); };
    scenario.downlink(host).model.rewrites = [this](Datagram& got) { hear(got, got.to.port); };
  }

 private:
  static constexpr size_t kPackets = 24;

  void hear(const Datagram& datagram, uint16_t rank_port) {
    if (!is_chunk(datagram)) return;
    // Each new process has a higher port.
    const std::pair era(rank_port, header_of(datagram).epoch);
    if (era > era_) {
      era_ = era;
      const Duration span = std::chrono::microseconds(random_.pick({1, 100, 1000}));
      for (const Datagram& old : std::exchange(heard_, {})) {
        network_.scheduler().after(random_.up_to(span), [this, old] { network_.send(old); });
      }
    }
    if (era == era_ && heard_.size() < kPackets) heard_.push_back(datagram);
  }

  Network& network_;
  Random random_;
  std::pair<uint16_t, wire::Epoch> era_;
  std::vector<Datagram> heard_;
};

}  // namespace weir::sim
