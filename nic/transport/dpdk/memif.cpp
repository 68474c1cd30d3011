// A memif client that works in the shared rings themselves. DPDK's own client would cost a copy
// each way, cannot sleep until a frame comes, and unmaps the rings under a running burst when the
// server dies, which would take the training process with it.
#include <rte_config.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>

#include "dataplane/base/text.hpp"
#include "dataplane/socket/doorbell.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "nic/transport/dpdk/device.hpp"
#include "nic/transport/dpdk/memif_control.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/shared_file.hpp"

namespace weir::host {
namespace {

constexpr size_t kSlots = kMemifSlots;
constexpr uint32_t kMtu = wire::kIpUdpBytes + wire::kHeaderBytes + wire::kMaxChunkBytes;
constexpr uint32_t kFrameBytes = wire::link_bytes(0) + kMtu;
// The switch does not signal when it frees slots, so a blocked sender polls at this interval.
constexpr Duration kFullRingNap = std::chrono::microseconds(50);

// The frame ends on a cache line, so a chunk's payload starts on one.
struct alignas(64) FrameBuffer {
  std::array<std::byte, 64 - kFrameBytes % 64> padding;
  std::array<std::byte, kFrameBytes> frame;
};

struct Ring : memif::RingHeader<RTE_CACHE_LINE_SIZE> {
  alignas(RTE_CACHE_LINE_SIZE) std::array<memif::Buffer, kSlots> slots;
};

// Servers expect the rings first, and in this order.
struct Region {
  Ring to_server;
  Ring to_client;
  std::array<FrameBuffer, kSlots> sent;
  std::array<FrameBuffer, kSlots> received;
};

struct Unmap {
  void operator()(Region* region) const { munmap(region, sizeof *region); }
};

std::unique_ptr<Region, Unmap> map_region(const PrivateDescriptor& memory) {
  void* const start =
      mmap(nullptr, sizeof(Region), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (start == MAP_FAILED) throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot make memif's rings");
  madvise(start, sizeof(Region), MADV_DONTFORK);
  return std::unique_ptr<Region, Unmap>(new (start) Region);
}

class Memif final : public Device {
 public:
  Memif(const MemifAddress& address, uint16_t depth);

  const Facts& facts() const override { return facts_; }
  size_t reserve(std::span<std::byte*> frames) override;
  size_t commit(std::span<const uint32_t> lengths) override;
  size_t receive(std::span<Frame, kBurst> frames) override;
  void release() override;
  Duration prepare_sleep(std::vector<pollfd>& watched) override;
  void finish_sleep() override;
  std::optional<std::string> breakdown() const override;

 private:
  uint32_t offset_of(const void* part) const {
    return static_cast<uint32_t>(static_cast<const std::byte*>(part) -
                                 reinterpret_cast<const std::byte*>(region_.get()));
  }
  size_t buffer_at(size_t position) const { return position & (depth_ - 1U); }

  const uint16_t depth_;
  Facts facts_;
  PrivateDescriptor memory_ = make_shared_file("weir-memif", sizeof(Region));
  std::unique_ptr<Region, Unmap> region_ = map_region(memory_);
  Doorbell server_bell_;
  Doorbell client_bell_;
  MemifControl control_;

  uint16_t sent_ = 0;
  uint16_t freed_ = 0;  // The server's tail, as last read.
  uint16_t received_ = 0;
  uint16_t offered_ = 0;
  bool is_full_ = false;
  bool in_long_frame_ = false;
};

Memif::Memif(const MemifAddress& address, uint16_t depth)
    : depth_(depth),
      facts_{.mac = {{2, 'W', 0, 0, static_cast<uint8_t>(address.id >> 8),
                      static_cast<uint8_t>(address.id)}},
             .mtu = kMtu,
             .receive_packets = depth,
             .can_corrupt = false,
             .description = fmt::format("memif port {} at {}", address.id, address.socket)},
      control_(address) {
  for (size_t i = 0; i < kSlots; ++i) {
    region_->to_server.slots[i].offset = offset_of(&region_->sent[buffer_at(i)].frame);
    region_->to_client.slots[i].offset = offset_of(&region_->received[buffer_at(i)].frame);
  }
  constexpr auto kLog2Slots = static_cast<uint8_t>(std::countr_zero(kSlots));
  control_.request(memif::AddRegion{.bytes = sizeof(Region)}, memory_.get());
  control_.request(memif::AddRing{.flags = memif::AddRing::kToServer,
                                  .offset = offset_of(&region_->to_server),
                                  .size_log2 = kLog2Slots},
                   server_bell_.descriptor());
  control_.request(
      memif::AddRing{.offset = offset_of(&region_->to_client), .size_log2 = kLog2Slots},
      client_bell_.descriptor());
  control_.request(memif::Connect{});
  // Offer the receive buffers last, because the server resets the rings as it connects.
  release();
}

size_t Memif::reserve(std::span<std::byte*> frames) {
  const auto room = [&] { return size_t{depth_} - static_cast<uint16_t>(sent_ - freed_); };
  if (room() < frames.size()) freed_ = region_->to_server.tail.load(std::memory_order_acquire);
  const size_t count = std::min(frames.size(), room());
  for (size_t i = 0; i < count; ++i) frames[i] = region_->sent[buffer_at(sent_ + i)].frame.data();
  is_full_ = count < frames.size();
  return count;
}

size_t Memif::commit(std::span<const uint32_t> lengths) {
  auto& ring = region_->to_server;
  for (const uint32_t length : lengths) ring.slots[sent_++ % kSlots].bytes = length;
  ring.head.store(sent_, std::memory_order_release);
  // A server checks the ring again after it stops polling. With this fence, either it sees the
  // frames or we see its flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if ((ring.flags.load(std::memory_order_relaxed) & Ring::kPolling) == 0) server_bell_.ring();
  return lengths.size();
}

size_t Memif::receive(std::span<Frame, kBurst> frames) {
  auto& ring = region_->to_client;
  const uint16_t tail = ring.tail.load(std::memory_order_acquire);
  size_t count = 0;
  for (; received_ != tail && received_ != offered_ && count < kBurst; ++received_) {
    const memif::Buffer& slot = ring.slots[received_ % kSlots];
    const bool continues = (slot.flags & memif::Buffer::kContinues) != 0;
    // Skip a frame that spans buffers. Weir's own always fit in one.
    if (!std::exchange(in_long_frame_, continues) && !continues) {
      const std::byte* frame = region_->received[buffer_at(received_)].frame.data();
      __builtin_prefetch(frame);
      __builtin_prefetch(frame + 64);
      frames[count++] = {{frame, std::min(slot.bytes, kFrameBytes)}, true};
    }
  }
  return count;
}

void Memif::release() {
  auto& ring = region_->to_client;
  const auto end = static_cast<uint16_t>(received_ + depth_);
  if (offered_ == end) return;
  for (; offered_ != end; ++offered_) {
    ring.slots[offered_ % kSlots].flags = 0;
    ring.slots[offered_ % kSlots].bytes = kFrameBytes;
  }
  ring.head.store(offered_, std::memory_order_release);
}

Duration Memif::prepare_sleep(std::vector<pollfd>& watched) {
  region_->to_client.flags.store(0);
  watched.push_back({client_bell_.descriptor(), POLLIN, 0});
  watched.push_back({control_.descriptor(), POLLIN, 0});
  if (region_->to_client.tail.load() != received_) return {};
  return is_full_ ? kFullRingNap : Duration::max();
}

void Memif::finish_sleep() {
  region_->to_client.flags.store(Ring::kPolling, std::memory_order_relaxed);
  client_bell_.silence();
}

std::optional<std::string> Memif::breakdown() const {
  if (!control_.has_hung_up()) return std::nullopt;
  return "the switch stopped: it closed " + facts_.description;
}

}  // namespace

std::unique_ptr<Device> open_memif(const MemifAddress& address, uint16_t depth) {
  return std::make_unique<Memif>(address, depth);
}

}  // namespace weir::host
