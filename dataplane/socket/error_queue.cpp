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

void ErrorQueue::drain(const Descriptor& socket, const Take& take) {
  constexpr int kMostAtOnce = 64;
  may_have_errors_ = false;
  for (int count = 0; count < kMostAtOnce; ++count) {
    sockaddr_in peer{};
    std::array<std::byte, sizeof(wire::Refusal)> quoted;
    alignas(cmsghdr) std::array<std::byte, 256> ancillary;
    iovec piece{quoted.data(), quoted.size()};
    msghdr message{&peer, sizeof peer, &piece, 1, ancillary.data(), ancillary.size()};
    const ssize_t bytes = recvmsg(socket.get(), &message, MSG_ERRQUEUE);
    if (bytes < 0) return;
    const auto refusal = wire::refusal_of({quoted.data(), static_cast<size_t>(bytes)});
    for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
         item = CMSG_NXTHDR(&message, item)) {
      if (refusal && item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_RECVERR &&
          wire::load<sock_extended_err>(CMSG_DATA(item)).ee_errno == ECONNREFUSED) {
        take({{ntohl(peer.sin_addr.s_addr)}, ntohs(peer.sin_port)}, *refusal);
      }
    }
  }
  note_failure();
}

}  // namespace weir
