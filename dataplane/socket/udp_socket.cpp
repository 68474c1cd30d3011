#include "dataplane/socket/udp_socket.hpp"

#include "dataplane/base/system_call.hpp"

namespace weir {

Descriptor open_udp_socket() {
  return must_open(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                   "cannot make a UDP socket");
}

bool set_option(const Descriptor& socket, int level, int name, int value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

bool bind_socket(const Descriptor& socket, wire::Endpoint& endpoint) {
  sockaddr_in address = socket_address(endpoint);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t bytes = sizeof address;
  if (bind(socket.get(), generic, bytes) != 0 || getsockname(socket.get(), generic, &bytes) != 0) {
    return false;
  }
  endpoint.port = ntohs(address.sin_port);
  return true;
}

// It is closed if there is no route.
static Descriptor connect_probe(const wire::Endpoint& peer, wire::Ipv4 from) {
  Descriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  wire::Endpoint own{from};
  const sockaddr_in address = socket_address(peer);
  if (!probe || !bind_socket(probe, own) ||
      connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  return probe;
}

std::optional<wire::Ipv4> route_source(const wire::Endpoint& peer) {
  const Descriptor probe = connect_probe(peer, {});
  sockaddr_in own{};
  socklen_t bytes = sizeof own;
  if (getsockname(probe.get(), reinterpret_cast<sockaddr*>(&own), &bytes) != 0) return std::nullopt;
  return wire::Ipv4{ntohl(own.sin_addr.s_addr)};
}

std::optional<uint32_t> route_mtu(const wire::Endpoint& peer, wire::Ipv4 from) {
  const Descriptor probe = connect_probe(peer, from);
  if (!probe) return std::nullopt;
  uint32_t mtu = 0;
  socklen_t bytes = sizeof mtu;
  getsockopt(probe.get(), IPPROTO_IP, IP_MTU, &mtu, &bytes);
  return mtu;
}

UdpSocket::UdpSocket(wire::Endpoint endpoint) : endpoint_(endpoint) {
  constexpr int kBufferBytes = 8 << 20;  // Thousands of ranks may join at once.
  set_option(socket_, IPPROTO_IP, IP_PKTINFO, 1);
  set_option(socket_, SOL_SOCKET, SO_RCVBUF, kBufferBytes);
  set_option(socket_, SOL_SOCKET, SO_SNDBUF, kBufferBytes);
  if (!bind_socket(socket_, endpoint_)) throw_errno("cannot listen on UDP " + to_string(endpoint));
}

std::optional<wire::Bytes> UdpSocket::receive(wire::Path& path) {
  std::optional<wire::Bytes> datagram;
  received_.receive(socket_, [&](const ReceiveBatch::Source& source, wire::Bytes bytes) {
    path = {.local_address = source.to, .remote = source.from};
    datagram = bytes;
  });
  return datagram;
}

void UdpSocket::send(const wire::Path& path, wire::Bytes datagram) const {
  SendBatch batch(false);
  batch.add({path.remote, path.local_address}, datagram, {});
  batch.send(socket_);
}

}  // namespace weir
