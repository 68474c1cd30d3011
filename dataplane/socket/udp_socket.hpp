// Kernel UDP sockets.
#pragma once

#include <optional>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/socket/udp_batch.hpp"

namespace weir {

inline constexpr wire::Ipv4 kLoopback{0x7f000001};

// The socket does not block. Throws std::system_error.
Descriptor open_udp_socket();
bool set_option(const Descriptor& socket, int level, int name, int value);
// Fills in the port if it is 0. Returns false, with errno set, if the address cannot be bound.
bool bind_socket(const Descriptor& socket, wire::Endpoint& endpoint);

// The MTU of the kernel's route to a peer, with what ICMP has taught it. It is 0 where an emulator
// or a sandbox does not say. Returns nothing, with errno set, if there is no route.
std::optional<uint32_t> route_mtu(const wire::Endpoint& peer, wire::Ipv4 from = {});
// The address from which the kernel would send to a peer, or nothing if there is no route.
std::optional<wire::Ipv4> route_source(const wire::Endpoint& peer);

// A bound socket for control messages.
class UdpSocket {
 public:
  explicit UdpSocket(wire::Endpoint endpoint);

  int descriptor() const { return socket_.get(); }
  wire::Endpoint endpoint() const { return endpoint_; }

  // Only one thread may receive. The bytes last until the next call. Returns nothing if none wait.
  std::optional<wire::Bytes> receive(wire::Path& path);
  // Any thread may send. The datagram leaves from the address that the peer used, and may be lost.
  void send(const wire::Path& path, wire::Bytes datagram) const;

 private:
  Descriptor socket_ = open_udp_socket();
  wire::Endpoint endpoint_;
  ReceiveBatch received_{1};
};

}  // namespace weir
