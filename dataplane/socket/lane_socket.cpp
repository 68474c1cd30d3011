#include "dataplane/socket/lane_socket.hpp"

#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include <array>

#include "dataplane/socket/error_queue.hpp"
#include "dataplane/socket/udp_socket.hpp"

namespace weir {

Descriptor bind_lane(wire::Endpoint& endpoint) {
  constexpr int kBufferBytes = 32 << 20;
  Descriptor udp = open_udp_socket();
  // Only root may go beyond net.core.rmem_max and wmem_max.
  const auto set_buffer = [&](int name) { return set_option(udp, SOL_SOCKET, name, kBufferBytes); };
  if (!set_buffer(SO_RCVBUFFORCE)) set_buffer(SO_RCVBUF);
  if (!set_buffer(SO_SNDBUFFORCE)) set_buffer(SO_SNDBUF);
  ErrorQueue::enable(udp);
  set_option(udp, SOL_UDP, UDP_GRO, 1);
  set_option(udp, IPPROTO_IP, IP_RECVTOS, 1);
  set_option(udp, IPPROTO_IP, IP_PKTINFO, static_cast<int>(endpoint.address.value == 0));
  return bind_socket(udp, endpoint) ? std::move(udp) : Descriptor();
}

ReceiveBuffer receive_buffer_of(const Descriptor& socket) {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t bytes = sizeof memory;
  getsockopt(socket.get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &bytes);
  return {memory[SK_MEMINFO_RCVBUF], memory[SK_MEMINFO_RMEM_ALLOC], memory[SK_MEMINFO_DROPS]};
}

}  // namespace weir
