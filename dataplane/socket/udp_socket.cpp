#include "dataplane/socket/udp_socket.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include "dataplane/base/system_call.hpp"

namespace weir {
namespace {

// Thousands of ranks may join in one moment.
constexpr int kBufferBytes = 8 << 20;

struct Ancillary {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(in_pktinfo))> bytes{};
};

sockaddr_in socket_address(const wire::Endpoint& endpoint) {
  return {AF_INET, htons(endpoint.port), {htonl(endpoint.address.value)}};
}

}  // namespace

UdpSocket::UdpSocket(wire::Endpoint endpoint)
    : socket_(checked(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                      "make a UDP socket")),
      endpoint_(endpoint) {
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_IP, IP_PKTINFO, &on, sizeof on);
  for (const int buffer : {SO_RCVBUF, SO_SNDBUF}) {
    setsockopt(socket_.get(), SOL_SOCKET, buffer, &kBufferBytes, sizeof kBufferBytes);
  }
  sockaddr_in address = socket_address(endpoint);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const std::string action = "listen on UDP " + wire::to_string(endpoint);
  checked(bind(socket_.get(), generic, size), action);
  checked(getsockname(socket_.get(), generic, &size), action);
  endpoint_.port = ntohs(address.sin_port);
}

std::optional<wire::Bytes> UdpSocket::receive(wire::Path& path) {
  sockaddr_in from{};
  iovec whole{buffer_.data(), buffer_.size()};
  Ancillary ancillary;
  msghdr message{&from, sizeof from, &whole, 1, &ancillary, sizeof ancillary};
  const ssize_t size = recvmsg(socket_.get(), &message, 0);
  if (size < 0) return std::nullopt;
  path = {.remote = {{ntohl(from.sin_addr.s_addr)}, ntohs(from.sin_port)}};
  if (cmsghdr* const item = CMSG_FIRSTHDR(&message)) {
    path.local_address = {ntohl(wire::load<in_pktinfo>(CMSG_DATA(item)).ipi_spec_dst.s_addr)};
  }
  return wire::Bytes(buffer_).first(static_cast<size_t>(size));
}

void UdpSocket::send(const wire::Path& path, wire::Bytes datagram) const {
  sockaddr_in to = socket_address(path.remote);
  iovec whole{const_cast<std::byte*>(datagram.data()), datagram.size()};
  Ancillary ancillary;
  msghdr message{&to, sizeof to, &whole, 1, &ancillary, sizeof ancillary};
  cmsghdr* const item = CMSG_FIRSTHDR(&message);
  *item = {CMSG_LEN(sizeof(in_pktinfo)), IPPROTO_IP, IP_PKTINFO};
  wire::store(CMSG_DATA(item), in_pktinfo{.ipi_spec_dst = {htonl(path.local_address.value)}});
  sendmsg(socket_.get(), &message, 0);
}

}  // namespace weir
