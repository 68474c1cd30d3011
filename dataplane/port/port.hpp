// Where packets enter and leave: a device, shared memory, kernel sockets, or a load generator.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dataplane/buffer/pools.hpp"
#include "dataplane/port/counters.hpp"
#include "dataplane/socket/kernel_interface.hpp"
#include "dataplane/socket/udp_batch.hpp"

namespace weir::pipeline {

inline constexpr uint32_t kMaxMtu = 9216;
inline constexpr uint32_t kRxBurst = 32;
inline constexpr uint32_t kTxBurst = 64;

// A contiguous frame. Most are summed in place, so a port may lend its bytes instead of an mbuf.
struct Frame {
  wire::Bytes bytes;
  Packet packet;  // Holds the bytes, unless they are lent.

  // Takes ownership of the frame, copying it if it is lent. Returns null if there is no buffer.
  Packet take(const Pools& pools) { return packet ? std::move(packet) : pools.copy(bytes); }
};

// One of Weir's packets, without its Ethernet, IP and UDP headers.
struct Datagram {
  wire::Path path;
  uint16_t lane = 0;
  bool marked = false;
  wire::Bytes bytes;
  bool is_roce = false;        // If set, the bytes are a whole IPv4 packet, for a queue pair.
  rte_mbuf* holder = nullptr;  // Of a RoCE packet's bytes, unless they are lent.
};

// These convert a datagram to and from the form in which it passes between threads.
inline Metadata metadata_for(const Datagram& datagram) {
  return {datagram.path, datagram.lane,
          datagram.is_roce ? MessageType::kRoce : MessageType::kDatagram, datagram.marked};
}
inline Datagram datagram_in(rte_mbuf& packet) {
  const Metadata& metadata = metadata_of(packet);
  return {metadata.path,
          metadata.lane,
          metadata.marked,
          bytes_of(packet),
          metadata.type == MessageType::kRoce,
          &packet};
}

// Takes the packets that a port has polled. Lent bytes stay valid only during the call.
class Receiver {
 public:
  // At most kRxBurst frames. With `is_backlogged`, which aggregate::Backlog decides, they count as
  // if they had come with ECN's congestion mark.
  virtual void receive(uint16_t port, std::span<Frame> frames, bool is_backlogged) = 0;
  // The bytes are a train of datagrams, as for_each_datagram() splits it.
  virtual void receive(const Datagram& train, size_t segment_bytes, bool is_backlogged) = 0;

 protected:
  ~Receiver() = default;
};

struct PortStatus {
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
    bool takes_roce = true;     // RoCE needs whole frames, since the ICRC covers the IP header.
    bool lends_room = false;    // The port implements reserve().
    bool sends_trains = false;  // The port implements send_trains().
    bool is_costly_to_poll = false;  // Each poll is a system call.
    bool wakes = false;              // arm() gives a descriptor.
    bool peer_is_local = false;      // The peer answers within microseconds, so spinning pays.
    // A peer waits while the port is not polled, so a core may stop polling and lose nothing.
    bool holds_sender_back = false;
    // The kernel is between the port and the wire. It may leave checksums unfinished, and merges
    // segments and fragments into frames beyond the MTU.
    bool behind_kernel = false;
    bool is_nic = false;  // Or a bond of NICs. A virtual device makes up its speed.
    // If set, the port gets only Weir's flows from a NIC, and ARP goes to this interface.
    std::optional<KernelInterface> arp_interface;
    std::vector<std::string> members;  // Of a bond.
    std::vector<std::string> flows;    // The flow rules that steer to its queues.
    uint32_t rx_descriptors = 0;       // Of each of a NIC's rings, which drop when they are full.
  };

  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  uint16_t id() const { return id_; }
  const Traits& traits() const { return traits_; }
  uint32_t mtu() const { return mtu_.load(std::memory_order_relaxed); }
  uint64_t speed_bps() const { return speed_bps_.load(std::memory_order_relaxed); }  // Or 0.
  bool is_up() const { return is_up_.load(std::memory_order_relaxed) && is_started(); }
  // An operator may stop a port. It is then down: no core reads it, and its queue drops everything.
  bool is_started() const { return is_started_.load(std::memory_order_relaxed); }
  void set_started(bool started) { is_started_.store(started, std::memory_order_relaxed); }
  // A bit for each of the traits' members.
  uint64_t members_down() const { return members_down_.load(std::memory_order_relaxed); }

  // Only the core that serves `queue` calls the methods up to disarm(). poll() returns how many
  // packets it received.
  virtual uint32_t poll(uint16_t queue, Receiver& receiver, PortCounters& counters) = 0;
  // Takes frames from the front of at most kTxBurst, and returns how many. It may first reorder
  // frames for different peers. It counts those that it took and could not send.
  virtual uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames,
                            PortCounters& counters) = 0;
  // A port that copies anyway may let a frame be written straight into its ring. reserve() returns
  // null if no single buffer is free and large enough. publish() sends the reserved frames.
  virtual std::byte* reserve(uint16_t /*queue*/, uint32_t /*bytes*/) { return nullptr; }
  virtual void publish(uint16_t /*queue*/) {}
  // Sends trains from the queue's lane, and returns how many datagrams left. The
  // rest, whatever kept them, must go to transmit() as frames.
  virtual uint32_t send_trains(uint16_t /*queue*/, const wire::Path& /*path*/,
                               std::span<const Train> /*trains*/) {
    return 0;
  }
  // Call it before sleeping. Returns a descriptor that the next packet makes readable, or -1.
  virtual int arm(uint16_t /*queue*/) { return -1; }
  virtual void disarm(uint16_t /*queue*/, bool /*was_readable*/) {}

  // The control plane calls these, one thread at a time. set_mtu() throws if the device refuses.
  virtual void set_mtu(uint32_t mtu) { mtu_.store(mtu, std::memory_order_relaxed); }
  virtual uint32_t mtu_towards(const wire::Endpoint& /*peer*/) const { return mtu(); }
  virtual void check_link() {}
  // Takes a stopped port's link down, so that its peer notices, or brings it back. A link that
  // cannot go down stays up. It throws if one cannot come back.
  virtual void set_link_cut(bool /*cut*/) {}
  virtual bool is_link_cut() const { return false; }
  virtual PortStatus status() const { return {}; }
  virtual std::optional<uint16_t> ethdev() const { return std::nullopt; }  // DPDK's port id.
  // Whether its device has gone for good, so that only opening it again can help.
  virtual bool is_lost() const { return false; }

 protected:
  Port(uint16_t id, uint32_t mtu) : id_(id), mtu_(mtu) {}

  void set_speed(uint64_t bps) { speed_bps_.store(bps, std::memory_order_relaxed); }
  void set_up(bool up) { is_up_.store(up, std::memory_order_relaxed); }
  void set_members_down(uint64_t bits) { members_down_.store(bits, std::memory_order_relaxed); }

  Traits traits_;

 private:
  uint16_t id_;
  std::atomic<uint32_t> mtu_;
  std::atomic<uint64_t> speed_bps_{0};
  std::atomic<bool> is_up_{true};
  std::atomic<bool> is_started_{true};
  std::atomic<uint64_t> members_down_{0};
};

}  // namespace weir::pipeline
