// A port behind which four ranks send as fast as the switch takes their frames, each lane's on
// that lane's queue. Like a NIC, it costs the core no copy.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "dataplane/port/port.hpp"
#include "tests/ctrl/switch/scripted_rank.hpp"

namespace weir::test {

class GeneratorPort final : public pipeline::Port {
 public:
  static constexpr uint16_t kRanks = 4;

  GeneratorPort(uint16_t cores, uint16_t chunk_bytes)
      : Port(0, pipeline::kMaxMtu), chunk_bytes_(chunk_bytes), lanes_(cores) {
    traits_ = {.driver = "generator", .mac = kSwitchMac, .queues = cores};
    for (uint16_t rank = 0; rank < kRanks; ++rank) {
      ranks_.emplace_back(kRanks, rank, chunk_bytes);
      for (Lane& lane : lanes_) {
        for (size_t index = 0; index < pipeline::kRxBurst; ++index) {
          fill_payload(frame(lane, rank, index) + kPayloadOffset, chunk_bytes, rank);
        }
      }
    }
  }

  bool is_admitted() const { return is_admitted_.load(std::memory_order_acquire); }
  bool saw_wrong_sum() const { return saw_wrong_sum_; }
  // The results that reached a rank. Each stands for a chunk of gradients of the same size.
  uint64_t results() const {
    uint64_t total = 0;
    for (const Lane& lane : lanes_) total += lane.results.get();
    return total;
  }

  uint32_t poll(uint16_t queue, pipeline::Receiver& receiver,
                pipeline::PortCounters& /*counters*/) override {
    Lane& lane = lanes_[queue];
    if (!is_admitted()) return queue == 0 ? offer_joins(receiver) : 0;
    const uint16_t rank = lane.turn++ % kRanks;
    const auto held = static_cast<uint32_t>(lane.results.get() / kRanks);
    std::array<pipeline::Frame, pipeline::kRxBurst> frames;
    for (size_t index = 0; index < frames.size(); ++index) {
      std::byte* const start = frame(lane, rank, index);
      const uint32_t chunk = lane.sent[rank]++;
      frames[index].bytes = {start, chunk < frames.size()
                                        ? ranks_[rank].write_chunk(start, queue, chunk, held)
                                        : ranks_[rank].renumber(start, chunk, held)};
    }
    receiver.receive(id(), frames, false);
    return frames.size();
  }

  uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames,
                    pipeline::PortCounters& /*counters*/) override {
    constexpr uint64_t kCheckEvery = 1021;
    for (const rte_mbuf* const sent : frames) {
      const wire::Bytes head = pipeline::bytes_of(*sent);
      if (sent->next != nullptr) {
        pipeline::Counter& results = lanes_[queue].results;
        results.add();
        if (results.get() % kCheckEvery == 0 &&
            !is_sum_of(kRanks, pipeline::bytes_of(*sent->next))) {
          saw_wrong_sum_ = true;
        }
      } else if (!is_admitted()) {
        ranks_[ScriptedRank::addressee(head)].hear(head.subspan(kDatagramOffset));
        is_admitted_ = std::all_of(ranks_.begin(), ranks_.end(),
                                   [](const ScriptedRank& rank) { return rank.admit(); });
      }
    }
    rte_pktmbuf_free_bulk(frames.data(), frames.size());
    return frames.size();
  }

 private:
  static constexpr size_t kMostFrameBytes = kPayloadOffset + wire::kMaxChunkBytes;

  struct alignas(128) Lane {
    pipeline::Counter results;
    std::array<uint32_t, kRanks> sent{};
    uint32_t turn = 0;
    alignas(64) std::array<std::byte, (kMostFrameBytes + 64) * kRanks * pipeline::kRxBurst> memory;
  };

  // Each starts on a cache line, as in an mbuf.
  std::byte* frame(Lane& lane, size_t rank, size_t index) const {
    const size_t stride = RTE_ALIGN_CEIL(kPayloadOffset + size_t{chunk_bytes_}, 64);
    return &lane.memory[(rank * pipeline::kRxBurst + index) * stride];
  }

  uint32_t offer_joins(pipeline::Receiver& receiver) {
    const Time now = std::chrono::steady_clock::now();
    if (now < next_join_) return 0;
    next_join_ = now + std::chrono::milliseconds(2);
    for (const ScriptedRank& rank : ranks_) {
      std::array<std::byte, kDatagramOffset + sizeof(wire::Join)> bytes{};
      pipeline::Frame join{{bytes.data(), rank.write_join(bytes.data())}};
      receiver.receive(id(), {&join, 1}, false);
    }
    return kRanks;
  }

  uint16_t chunk_bytes_;
  std::vector<ScriptedRank> ranks_;
  std::vector<Lane> lanes_;
  Time next_join_;
  std::atomic<bool> is_admitted_{false};
  std::atomic<bool> saw_wrong_sum_{false};
};

}  // namespace weir::test
