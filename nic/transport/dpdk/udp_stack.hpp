// A minimal ARP, IPv4 and UDP stack on one queue of a device.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "dataplane/socket/doorbell.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "nic/transport/dpdk/device.hpp"
#include "nic/transport/dpdk/neighbours.hpp"

namespace weir::host {

// Any thread may call. A communicator's threads each have a stack, so only other communicators of
// the process ever contend for its mutex.
class UdpStack {
 public:
  // One communicator's UDP port.
  struct Socket {
    struct Waiting {
      std::vector<std::byte> datagram;
      bool marked;
    };

    uint16_t port = 0;
    std::shared_ptr<void> steering;
    Doorbell doorbell;
    std::deque<Waiting> queue;  // Datagrams that other sockets' threads received for this one.
  };

  // What the stacks of one device share.
  struct Interface {
    Interface(wire::Prefix own, std::optional<wire::Ipv4> router, uint16_t count)
        : address(own), gateway(router), queues(count) {}

    wire::Prefix address;
    std::optional<wire::Ipv4> gateway;
    uint16_t queues;
    Neighbours neighbours;
  };

  UdpStack(std::unique_ptr<Device> device, std::shared_ptr<Interface> interface, uint16_t queue);

  void attach(Socket& socket);
  void detach(const Socket& socket);

  // Sends nothing until ARP has resolved the next hop.
  size_t send(const Socket& socket, const wire::Endpoint& to, std::span<const Packet> packets);
  size_t receive(Socket& socket, Receiver& receiver);
  void sleep(Socket& socket, std::vector<pollfd>& watched, Duration span);

  // Throws Error if the destination is off-link and there is no gateway.
  wire::Ipv4 next_hop(wire::Ipv4 destination) const;
  const Device& device() const { return *device_; }
  wire::Ipv4 address() const { return interface_->address.address; }

 private:
  const wire::Mac* resolve(wire::Ipv4 hop);
  void ask_for(wire::Ipv4 hop);
  void doubt_neighbours();
  void on_arp(const wire::Arp& arp);
  void enqueue(uint16_t port, wire::Bytes datagram, bool is_marked);
  void send_arp(const wire::Arp& arp);
  // Returns the datagram if it is for this socket.
  std::optional<Arrival> on_ipv4(wire::Bytes bytes, bool is_verified, const Socket& socket);

  const std::unique_ptr<Device> device_;
  const std::shared_ptr<Interface> interface_;
  const uint16_t queue_;

  std::mutex mutex_;
  std::map<uint16_t, Socket*> sockets_;
  std::vector<Socket*> sleepers_;
  bool is_watched_ = false;               // One of them watches the device.
  std::map<wire::Ipv4, wire::Mac> macs_;  // A copy of some of the neighbours.
  uint64_t macs_version_ = 0;
  Time doubt_at_;
  bool has_heard_ = false;  // Since the last doubt.
};

}  // namespace weir::host
