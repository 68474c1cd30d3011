// A real switch on a fake NIC, and a job of scripted ranks at the other end of the cable.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/ctrl/switch/rig.hpp"
#include "tests/ctrl/switch/scripted_nic.hpp"
#include "tests/ethdev/fake_ethdev.hpp"

namespace weir::test {

class NicBench {
 public:
  struct Shape {
    NicModel model;
    uint32_t cores = 1;
    uint16_t world = 1;
    uint16_t chunk_bytes = 512;
    std::optional<uint16_t> rx_descriptors;
  };

  explicit NicBench(const Shape& shape)
      : nic(shape.model),
        rig({.cores = shape.cores,
             .aggregation = {.lease = std::chrono::hours(1)},
             .ports = {
                 {.device = nic.device(),
                  .mode = config::PortMode::kEndpoint,
                  .address = wire::Prefix{kSwitchAddress, 24},
                  .mac = shape.model.mac == kSwitchMac ? std::nullopt : std::optional(kSwitchMac),
                  .mtu = 9000,
                  .rx_descriptors = shape.rx_descriptors}}}) {
    for (uint16_t rank = 0; rank < shape.world; ++rank) {
      ranks.emplace_back(shape.world, rank, shape.chunk_bytes);
    }
    wait_until("admission", [this] {
      for (const ScriptedRank& rank : ranks) {
        if (!rank.admit()) nic.deliver(written([&](std::byte* to) { return rank.write_join(to); }));
      }
      for (const Frame& frame : settle()) {
        for (ScriptedRank& rank : ranks) rank.hear(wire::Bytes(frame).subspan(kDatagramOffset));
      }
      return std::ranges::all_of(ranks, [](const auto& rank) { return rank.admit().has_value(); });
    });
  }

  ScriptedNic connect(uint16_t rank, wire::Service service, uint16_t lane = 0,
                      uint16_t path_mtu = wire::kMaxPathMtu) {
    ScriptedNic peer(ranks[rank], service, lane, path_mtu);
    nic.deliver(written([&](std::byte* to) { return peer.write_connect(to); }));
    while (!peer.is_connected()) peer.hear(receive());
    return peer;
  }

  void acknowledge(ScriptedNic& peer) {
    if (peer.owes_ack()) nic.deliver(written([&](std::byte* to) { return peer.write_ack(to); }));
  }

  // A lane's chunk number `index`.
  static Frame chunk(const ScriptedRank& rank, uint16_t lane, uint32_t index) {
    return written([&](std::byte* to) {
      fill_payload(to + kPayloadOffset, rank.join().chunk_bytes, rank.join().rank);
      return rank.write_chunk(to, lane, index, held_at(index));
    });
  }
  static Frame chunk(const ScriptedNic& peer, uint32_t index) {
    return written([&](std::byte* to) {
      peer.fill(to);
      return peer.write_chunk(to, index, held_at(index));
    });
  }

  Frame receive() {
    std::optional<Frame> frame;
    wait_until("a frame", [&] { return (frame = nic.take()).has_value(); });
    return *frame;
  }
  // The payload of the next result that comes by UDP, or to `peer`.
  Frame result(ScriptedNic* peer = nullptr) {
    for (;;) {
      const Frame frame = receive();
      wire::Header header;
      const wire::Bytes payload =
          peer != nullptr ? peer->hear(frame)
                          : wire::decode(wire::Bytes(frame).subspan(kDatagramOffset), header)
                                .value_or(wire::Bytes());
      if (!payload.empty()) return {payload.begin(), payload.end()};
    }
  }
  // Returns what the switch has sent after two more rounds of every core.
  std::vector<Frame> settle() {
    rig->ports().set_forwarding(true);
    rig->ports().set_forwarding(true);
    std::vector<Frame> frames;
    while (auto frame = nic.take()) frames.push_back(std::move(*frame));
    return frames;
  }

  FakeEthdev nic;
  Rig rig;
  std::vector<ScriptedRank> ranks;

 private:
  // The rank claims to hold all but the last few results, so that no window ever stops it.
  static uint32_t held_at(uint32_t index) { return index - std::min(index, 128U); }

  template <typename Write>
  static Frame written(Write write) {
    Frame frame(wire::link_bytes(0) + config::kMaxMtu);
    frame.resize(write(frame.data()));
    return frame;
  }
};

}  // namespace weir::test
