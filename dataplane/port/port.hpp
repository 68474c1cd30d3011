// Where packets enter and leave: a device, shared memory, kernel sockets, or a load generator.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dataplane/buffer/pools.hpp"
#include "dataplane/port/counters.hpp"

namespace weir::pipeline {

inline constexpr uint32_t kMaxMtu = 9216;
inline constexpr uint32_t kRxBurst = 32;
inline constexpr uint32_t kTxBurst = 64;

// A frame in one piece. Most are summed where they lie, so a port may just lend its bytes.
struct Frame {
  wire::Bytes bytes;
  Packet packet;  // Holds the bytes, unless they are lent.

  // For a frame that is to outlive the call. Empty if there is no buffer.
  Packet take(const Pools& pools) { return packet ? std::move(packet) : pools.copy(bytes); }
};

// One of Weir's packets, rid of the headers before its own.
struct Datagram {
  wire::Path path;
  uint16_t lane = 0;
  bool marked = false;
  wire::Bytes bytes;
  bool is_roce = false;  // Then the bytes are a whole IPv4 packet, for a queue pair.
};

// What a port's queue hands its packets to. Lent bytes stay valid for the call.
class Receiver {
 public:
  virtual void receive(uint16_t port, std::span<Frame> frames) = 0;  // At most kRxBurst.
  virtual void receive(const Datagram& datagram) = 0;

 protected:
  ~Receiver() = default;
};

struct PortStatus {
  uint64_t speed_bps = 0;
  uint64_t missed = 0;  // Lost before poll() could see them.
  std::vector<std::pair<std::string, uint64_t>> counters;
};

class Port {
 public:
  enum class TxChecksum : uint8_t { kNone, kSoftware, kOffload };

  struct Traits {
    std::string driver;
    std::string steering = "software";
    wire::Mac mac;
    uint16_t queues = 1;  // One, or one for each core.
    uint16_t udp_port = wire::kDefaultUdpPort;
    uint32_t max_mtu = kMaxMtu;
    TxChecksum tx_checksum = TxChecksum::kNone;
    bool rx_checksum_offload = false;
    bool sends_chains = true;
    bool takes_roce = true;      // It needs whole frames, since the ICRC covers the IP header.
    bool lends_room = false;     // It has reserve().
    bool wakes = false;          // arm() gives a descriptor.
    bool peer_is_local = false;  // It answers within microseconds, so it is worth spinning for.
    // The kernel stands between it and the wire, which may leave checksums unfinished, and joins
    // segments and fragments into frames beyond the MTU.
    bool behind_kernel = false;
  };

  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  uint16_t id() const { return id_; }
  const Traits& traits() const { return traits_; }
  uint32_t mtu() const { return mtu_.load(std::memory_order_relaxed); }
  uint64_t speed_bps() const { return speed_bps_.load(std::memory_order_relaxed); }  // Or 0.
  bool is_up() const { return is_up_.load(std::memory_order_relaxed); }

  // For the one core that serves `queue`. Returns how many packets there were.
  virtual uint32_t poll(uint16_t queue, Receiver& receiver, PortCounters& counters) = 0;
  // Returns how many of at most kTxBurst frames it took, from the front. It may first reorder
  // those for different peers. It counts the ones that it took and could not send.
  virtual uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames,
                            PortCounters& counters) = 0;
  // A port that copies anyway may let a frame be written straight into its ring. Null if it has
  // no room for one piece of that size. publish() sends all that was written since the last.
  virtual std::byte* reserve(uint16_t /*queue*/, uint32_t /*bytes*/) { return nullptr; }
  virtual void publish(uint16_t /*queue*/) {}
  // Before the core sleeps: a descriptor that the next packet makes readable, or -1.
  virtual int arm(uint16_t /*queue*/) { return -1; }
  virtual void disarm(uint16_t /*queue*/, bool /*was_readable*/) {}

  // For the control plane. set_mtu() throws if the device refuses.
  virtual void set_mtu(uint32_t mtu) { mtu_.store(mtu, std::memory_order_relaxed); }
  virtual void check_link() {}
  virtual PortStatus status() const { return {}; }

 protected:
  Port(uint16_t id, uint32_t mtu) : id_(id), mtu_(mtu) {}

  void set_speed(uint64_t bps) { speed_bps_.store(bps, std::memory_order_relaxed); }
  void set_up(bool up) { is_up_.store(up, std::memory_order_relaxed); }

  Traits traits_;

 private:
  uint16_t id_;
  std::atomic<uint32_t> mtu_;
  std::atomic<uint64_t> speed_bps_{0};
  std::atomic<bool> is_up_{true};
};

}  // namespace weir::pipeline
