#include "dataplane/port/socket_port.hpp"

#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "dataplane/socket/udp_batch.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {
namespace {

constexpr int kSocketBufferBytes = 32 << 20;
constexpr int kBindAttempts = 64;

bool set_option(const Descriptor& socket, int level, int name, int value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

// Closed, with errno set, if the address cannot be had. Fills in a port of 0.
Descriptor bind_udp(wire::Endpoint& endpoint) {
  Descriptor udp = must_open(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                             "cannot make a UDP socket");
  // Only root may go beyond net.core.rmem_max and wmem_max.
  if (!set_option(udp, SOL_SOCKET, SO_RCVBUFFORCE, kSocketBufferBytes)) {
    set_option(udp, SOL_SOCKET, SO_RCVBUF, kSocketBufferBytes);
  }
  if (!set_option(udp, SOL_SOCKET, SO_SNDBUFFORCE, kSocketBufferBytes)) {
    set_option(udp, SOL_SOCKET, SO_SNDBUF, kSocketBufferBytes);
  }
  set_option(udp, SOL_UDP, UDP_GRO, 1);
  set_option(udp, IPPROTO_IP, IP_RECVTOS, 1);
  set_option(udp, IPPROTO_IP, IP_PKTINFO, static_cast<int>(endpoint.address.value == 0));

  sockaddr_in address{AF_INET, htons(endpoint.port), {htonl(endpoint.address.value)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t bytes = sizeof address;
  if (bind(udp.get(), generic, bytes) != 0 || getsockname(udp.get(), generic, &bytes) != 0) {
    return {};
  }
  endpoint.port = ntohs(address.sin_port);
  return udp;
}

std::vector<Descriptor> bind_lanes(wire::Endpoint& first, uint16_t lanes) {
  for (int attempt = 1;; ++attempt) {
    std::vector<Descriptor> sockets;
    wire::Endpoint next = first;
    while (Descriptor udp = bind_udp(next)) {
      sockets.push_back(std::move(udp));
      if (sockets.size() == lanes) {
        first.port = static_cast<uint16_t>(next.port + 1 - lanes);
        return sockets;
      }
      if (++next.port == 0) break;
    }
    if (first.port != 0 || sockets.empty() || attempt == kBindAttempts) {
      throw_errno("cannot listen on UDP " + wire::to_string(next));
    }
  }
}

// Returns the size of the datagrams that the kernel joined into this message, or 0.
size_t read_ancillary(msghdr& message, Datagram& datagram) {
  size_t segment_bytes = 0;
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
       item = CMSG_NXTHDR(&message, item)) {
    if (item->cmsg_level == SOL_UDP && item->cmsg_type == UDP_GRO) {
      segment_bytes = static_cast<size_t>(wire::load<int>(CMSG_DATA(item)));
    } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_TOS) {
      datagram.marked = (*CMSG_DATA(item) & wire::kEcnMask) == wire::kEcnMarked;
    } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO) {
      datagram.path.local_address = {
          ntohl(wire::load<in_pktinfo>(CMSG_DATA(item)).ipi_spec_dst.s_addr)};
    }
  }
  return segment_bytes;
}

}  // namespace

struct SocketPort::Inbox {
  // Few, since each may be a train of datagrams, and all should stay in cache until summed.
  static constexpr size_t kMessages = 8;

  struct Message {
    alignas(RTE_CACHE_LINE_SIZE) std::array<std::byte, 65536> data;
    alignas(cmsghdr) std::array<std::byte, 128> ancillary;
    sockaddr_in from;
    iovec whole;
  };

  void prepare(size_t index) {
    Message& message = messages[index];
    message.whole = {message.data.data(), message.data.size()};
    headers[index].msg_hdr = {.msg_name = &message.from,
                              .msg_namelen = sizeof message.from,
                              .msg_iov = &message.whole,
                              .msg_iovlen = 1,
                              .msg_control = message.ancillary.data(),
                              .msg_controllen = message.ancillary.size()};
  }

  std::array<Message, kMessages> messages;
  std::array<mmsghdr, kMessages> headers;
};

SocketPort::SocketPort(uint16_t id, uint32_t mtu, wire::Endpoint first, uint16_t lanes)
    : Port(id, mtu), address_(first.address), sockets_(bind_lanes(first, lanes)) {
  traits_ = {.driver = "socket",
             .steering = "a socket for each lane",
             .queues = lanes,
             .udp_port = first.port,
             .takes_roce = false,
             .wakes = true,
             .peer_is_local = address_.value >> 24 == IN_LOOPBACKNET};
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    Inbox& inbox = *inboxes_.emplace_back(std::make_unique<Inbox>());
    for (size_t index = 0; index < Inbox::kMessages; ++index) inbox.prepare(index);
  }
}

SocketPort::~SocketPort() = default;

uint32_t SocketPort::poll(uint16_t queue, Receiver& receiver, PortCounters& /*counters*/) {
  Inbox& inbox = *inboxes_[queue];
  const int messages =
      recvmmsg(sockets_[queue].get(), inbox.headers.data(), Inbox::kMessages, 0, nullptr);
  uint32_t count = 0;
  for (size_t index = 0; static_cast<int>(index) < messages; ++index) {
    const Inbox::Message& message = inbox.messages[index];
    Datagram datagram{
        .path = {.port = id(),
                 .local_address = address_,
                 .remote = {{ntohl(message.from.sin_addr.s_addr)}, ntohs(message.from.sin_port)}},
        .lane = queue};
    const size_t segment_bytes = read_ancillary(inbox.headers[index].msg_hdr, datagram);
    wire::Bytes rest(message.data.data(), inbox.headers[index].msg_len);
    do {
      datagram.bytes = segment_bytes == 0 ? rest : rest.first(std::min(segment_bytes, rest.size()));
      rest = rest.subspan(datagram.bytes.size());
      receiver.receive(datagram);
      ++count;
    } while (!rest.empty());
    inbox.prepare(index);
  }
  return count;
}

uint32_t SocketPort::transmit(uint16_t /*queue*/, std::span<rte_mbuf*> frames,
                              PortCounters& counters) {
  SendBatch::group_by_peer(frames);
  uint32_t taken = 0;
  while (taken < frames.size()) {
    const uint32_t more = send_from_one_lane(frames.subspan(taken), counters);
    if (more == 0) break;
    taken += more;
  }
  rte_pktmbuf_free_bulk(frames.data(), taken);
  return taken;
}

// Returns how many frames are done with, which is none only if the socket is full.
uint32_t SocketPort::send_from_one_lane(std::span<rte_mbuf*> frames, PortCounters& counters) {
  const bool segments = segments_.load(std::memory_order_relaxed);
  SendBatch batch(frames, segments, address_.value == 0);
  const Descriptor& udp = sockets_[batch.source_port() - traits_.udp_port];
  const int sent = sendmmsg(udp.get(), batch.messages(), batch.size(), 0);
  if (sent > 0) return batch.frames_in(static_cast<uint32_t>(sent));
  if (errno == EAGAIN || errno == ENOBUFS) return 0;

  const uint32_t failed = batch.frames_in(1);
  if (failed > 1 && (errno == EINVAL || errno == EIO || errno == EMSGSIZE)) {
    segments_.store(false, std::memory_order_relaxed);
    return send_from_one_lane(frames, counters);
  }
  counters.count(Drop::kSendFailed, failed);
  return failed;
}

PortStatus SocketPort::status() const {
  PortStatus status;
  for (const Descriptor& udp : sockets_) {
    std::array<uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t bytes = sizeof memory;
    getsockopt(udp.get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &bytes);
    status.missed += memory[SK_MEMINFO_DROPS];
  }
  return status;
}

}  // namespace weir::pipeline
