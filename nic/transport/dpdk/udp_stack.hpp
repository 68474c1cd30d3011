// A minimal ARP, IPv4 and UDP stack on a device, which all of a process's communicators share.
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

namespace weir::host {

// Any thread may call.
class UdpStack {
 public:
  // One communicator's UDP port.
  struct Socket {
    struct Waiting {
      std::vector<std::byte> datagram;
      bool marked;
    };

    uint16_t port = 0;
    Doorbell doorbell;
    std::deque<Waiting> queue;  // Datagrams that other sockets' threads received for this one.
  };

  UdpStack(std::unique_ptr<Device> device, wire::Prefix address, std::optional<wire::Ipv4> gateway);

  void attach(Socket& socket);
  void detach(const Socket& socket);

  // Sends nothing until ARP has resolved the next hop.
  size_t send(const Socket& socket, const wire::Endpoint& to, std::span<const Packet> packets);
  size_t receive(Socket& socket, Receiver& receiver);
  void sleep(Socket& socket, std::vector<pollfd>& watched, Duration span);

  // Throws Error if the destination is off-link and there is no gateway.
  wire::Ipv4 next_hop(wire::Ipv4 destination) const;
  const Device& device() const { return *device_; }
  wire::Ipv4 address() const { return address_.address; }

 private:
  struct Neighbour {
    std::optional<wire::Mac> mac;
    Time asked_at;
  };

  const wire::Mac* resolve(wire::Ipv4 hop);
  void on_arp(const wire::Arp& arp);
  void send_arp(const wire::Arp& arp);
  void on_ipv4(wire::Bytes bytes, bool is_verified, const Socket& socket, Receiver& receiver);

  const std::unique_ptr<Device> device_;
  const wire::Prefix address_;
  const std::optional<wire::Ipv4> gateway_;

  std::mutex mutex_;
  std::map<uint16_t, Socket*> sockets_;
  std::map<wire::Ipv4, Neighbour> neighbours_;  // Only next hops that we have sent to.
};

}  // namespace weir::host
