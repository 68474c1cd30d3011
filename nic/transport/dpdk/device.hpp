// An Ethernet port of this process: a memif ring, or one pair of a DPDK device's queues.
#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataplane/socket/kernel_interface.hpp"
#include "nic/transport/transport.hpp"

namespace weir::host {

// Only one thread may call a device at a time.
class Device {
 public:
  static constexpr size_t kBurst = 32;

  struct Facts {
    wire::Mac mac;
    uint32_t mtu = 0;
    uint32_t receive_packets = 0;
    bool may_fill_path = false;    // As in Transport::Limits.
    bool wakes = true;             // As in Transport.
    bool can_corrupt = true;       // Whether frames need UDP checksums at all.
    bool fills_checksums = false;  // Whether it computes them for the frames that it sends.
    std::string description;
    // If set, the device gets only its own UDP ports from a NIC, and ARP goes to this interface.
    std::optional<KernelInterface> arp_interface;
  };

  struct Frame {
    wire::Bytes bytes;
    bool is_verified = false;  // Its UDP checksum needs no check.
  };

  virtual ~Device() = default;

  virtual const Facts& facts() const = 0;

  // Fills `frames` with buffers of the MTU's size, and returns how many it filled.
  virtual size_t reserve(std::span<std::byte*> frames) = 0;
  // Sends the reserved frames with these lengths, and returns how many the device took.
  virtual size_t commit(std::span<const uint32_t> lengths) = 0;

  // The frames last until release().
  virtual size_t receive(std::span<Frame, kBurst> frames) = 0;
  virtual void release() = 0;

  // Call these before and after a sleep. Only one thread sleeps on it at a time. prepare_sleep()
  // adds the descriptors to watch, and returns the longest safe sleep.
  virtual Duration prepare_sleep(std::vector<pollfd>& watched) = 0;
  virtual void finish_sleep() = 0;

  // Has the datagrams for this UDP port come to this queue, for as long as the result lives. All
  // else comes to the first queue. Returns nothing if the kernel has the port. Any thread may
  // call it. Throws Error.
  virtual std::optional<std::shared_ptr<void>> steer(uint16_t /*udp_port*/) { return nullptr; }

  virtual std::optional<std::string> breakdown() const = 0;
};

inline constexpr uint16_t kMemifSlots = 256;

// Both throw Error. `depth` is the number of buffers in each direction: a power of two up to
// kMemifSlots.
std::unique_ptr<Device> open_memif(const MemifAddress& address, uint16_t depth = kMemifSlots);
std::vector<std::unique_ptr<Device>> open_ethdev(const EthdevAddress& address, uint16_t queues);

}  // namespace weir::host
