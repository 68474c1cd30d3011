#include "dataplane/socket/error_queue.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
// This needs struct timespec.
#include <linux/errqueue.h>

#include <array>
#include <cerrno>

#include "dataplane/socket/udp_socket.hpp"

namespace weir {

void ErrorQueue::enable(const Descriptor& socket) { set_option(socket, IPPROTO_IP, IP_RECVERR, 1); }

std::optional<ErrorQueue::Error> ErrorQueue::read(const Descriptor& socket) {
  sockaddr_in peer{};
  std::array<std::byte, sizeof(wire::Refusal)> quoted;
  alignas(cmsghdr) std::array<std::byte, 256> ancillary;
  iovec piece{quoted.data(), quoted.size()};
  msghdr message{&peer, sizeof peer, &piece, 1, ancillary.data(), ancillary.size()};
  const ssize_t bytes = recvmsg(socket.get(), &message, MSG_ERRQUEUE);
  if (bytes < 0) return std::nullopt;
  Error error{.peer = {{ntohl(peer.sin_addr.s_addr)}, ntohs(peer.sin_port)}};
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
       item = CMSG_NXTHDR(&message, item)) {
    if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_RECVERR &&
        wire::load<sock_extended_err>(CMSG_DATA(item)).ee_errno == ECONNREFUSED) {
      error.refusal = wire::refusal_of({quoted.data(), static_cast<size_t>(bytes)});
    }
  }
  return error;
}

}  // namespace weir
