#include "dataplane/port/socket_port.hpp"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "dataplane/base/system_call.hpp"
#include "dataplane/socket/lane_socket.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {
namespace {

constexpr int kBindAttempts = 64;

constexpr size_t kReceiveMessages = 16;
// A poll ends after this much, so that a busy socket does not hold up the core's other work.
constexpr size_t kPollBytes = 1 << 20;
constexpr size_t kPollMessages = 64;

static_assert(kTxBurst <= SendBatch::kMaxDatagrams);

std::vector<Descriptor> bind_lanes(wire::Endpoint& first, uint16_t lanes) {
  for (int attempt = 1;; ++attempt) {
    std::vector<Descriptor> sockets;
    wire::Endpoint next = first;
    while (Descriptor udp = bind_lane(next)) {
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

struct UdpFrameHeaders {
  wire::EthernetHeader link;
  wire::Ipv4Header ip;
  wire::UdpHeader udp;
};
static_assert(sizeof(UdpFrameHeaders) == wire::udp_headers_bytes(0));

UdpFrameHeaders headers_of(const rte_mbuf* frame) {
  return wire::load<UdpFrameHeaders>(bytes_of(*frame).data());
}

// Brings each peer's frames together, in their order, so that GSO can send them as one message.
void group_by_peer(std::span<rte_mbuf*> frames) {
  std::array<std::pair<uint64_t, rte_mbuf*>, kTxBurst> left;
  for (size_t index = 0; index < frames.size(); ++index) {
    const auto [link, ip, udp] = headers_of(frames[index]);
    left[index] = {uint64_t{ip.destination} << 32 | wire::load<uint32_t>(&udp), frames[index]};
  }
  size_t placed = 0;
  for (size_t count = frames.size(); count != 0;) {
    const uint64_t peer = left[0].first;
    size_t kept = 0;
    for (size_t index = 0; index < count; ++index) {
      if (left[index].first == peer) {
        frames[placed++] = left[index].second;
      } else {
        left[kept++] = left[index];
      }
    }
    count = kept;
  }
}

}  // namespace

SocketPort::SocketPort(uint16_t id, uint32_t mtu, wire::Endpoint first, uint16_t lanes)
    : Port(id, mtu), address_(first.address), sockets_(bind_lanes(first, lanes)), errors_(lanes) {
  traits_ = {.driver = "socket",
             .steering = "a socket for each lane",
             .queues = lanes,
             .udp_port = first.port,
             .takes_roce = false,
             .sends_trains = true,
             .is_costly_to_poll = true,
             .wakes = true,
             .peer_is_local = address_.value >> 24 == IN_LOOPBACKNET};
  for (const Descriptor& udp : sockets_) {
    const size_t capacity = receive_buffer_of(udp).capacity;
    rx_queues_.push_back({ReceiveBatch(kReceiveMessages), aggregate::Backlog(capacity),
                          std::min(kPollBytes, capacity / 8)});
  }
}

uint32_t SocketPort::poll(uint16_t queue, Receiver& receiver, PortCounters& /*counters*/) {
  RxQueue& rx = rx_queues_[queue];
  size_t messages = 0;
  size_t bytes = 0;
  const auto take = [&](const auto& source, wire::Bytes train, size_t segment_bytes) {
    const wire::Ipv4 local = address_.value != 0 ? address_ : source.to;
    const wire::Path path{.port = id(), .local_address = local, .remote = source.from};
    receiver.receive({path, queue, source.marked, train}, segment_bytes, rx.is_backlogged);
    bytes += train.size();
  };
  do {
    messages += rx.batch.receive_trains(sockets_[queue], take);
  } while (rx.batch.was_full() && bytes < rx.poll_bytes && messages < kPollMessages);
  const uint32_t waiting = rx.batch.was_full() ? receive_buffer_of(sockets_[queue]).used : 0;
  rx.is_backlogged = rx.backlog.marks(bytes, waiting);
  if (rx.batch.has_failed() || errors_[queue].may_have_errors()) [[unlikely]] {
    errors_[queue].drain(
        sockets_[queue], [&](const wire::Endpoint& peer, const wire::Refusal& refusal) {
          const wire::Path path{.port = id(), .local_address = address_, .remote = peer};
          receiver.receive({path, queue, false, wire::bytes_of(refusal)}, sizeof refusal, false);
          ++messages;
        });
  }
  return messages;
}

size_t SocketPort::send(SendBatch& batch, uint16_t lane) {
  const size_t sent = batch.send(sockets_[lane]);
  if (batch.has_failed()) errors_[lane].note_failure();
  return sent;
}

uint32_t SocketPort::send_trains(uint16_t queue, const wire::Path& path,
                                 std::span<const Train> trains) {
  const SendBatch::Flow flow{path.remote, address_.value == 0 ? path.local_address : wire::Ipv4(),
                             wire::kEcnCapable};
  uint32_t sent = 0;
  for (uint32_t offered = 0; sent == offered && !trains.empty();) {
    const std::span some = trains.first(std::min(trains.size(), SendBatch::kMaxDatagrams));
    trains = trains.subspan(some.size());
    SendBatch batch(true);
    for (const Train& train : some) {
      batch.add(flow, train);
      offered += train.datagrams;
    }
    sent += send(batch, queue);
  }
  return sent;
}

uint32_t SocketPort::transmit(uint16_t /*queue*/, std::span<rte_mbuf*> frames,
                              PortCounters& counters) {
  group_by_peer(frames);
  uint32_t taken = 0;
  while (taken < frames.size()) {
    const uint32_t more = send_from_one_lane(frames.subspan(taken), true, counters);
    if (more == 0) break;
    taken += more;
  }
  rte_pktmbuf_free_bulk(frames.data(), taken);
  return taken;
}

// Returns how many frames were sent or dropped, which is 0 only if the socket is full.
uint32_t SocketPort::send_from_one_lane(std::span<rte_mbuf*> frames, bool uses_gso,
                                        PortCounters& counters) {
  SendBatch batch(uses_gso);
  const uint16_t source_port = headers_of(frames.front()).udp.source_port;
  for (const rte_mbuf* const frame : frames) {
    const auto [link, ip, udp] = headers_of(frame);
    if (udp.source_port != source_port) break;
    const wire::Ipv4 from{address_.value == 0 ? uint32_t{ip.source} : 0};
    batch.add({{{ip.destination}, udp.destination_port}, from, ip.traffic_class},
              bytes_of(*frame).subspan(sizeof(UdpFrameHeaders)), tail_of(*frame));
  }
  if (const size_t sent = send(batch, source_port - traits_.udp_port)) return sent;
  if (errno == EAGAIN) return 0;

  // Any other error is about one peer, whose frames must not hold up the rest.
  const uint32_t failed = batch.first_run();
  if (batch.was_gso_refused()) {
    gso_refused_.fetch_add(1, std::memory_order_relaxed);
    return send_from_one_lane(frames.first(failed), false, counters);
  }
  counters.count(Drop::kSendFailed, failed);
  return failed;
}

// The kernel would fragment what is longer, which is slow, and would hide that from a rank's probe.
uint32_t SocketPort::mtu_towards(const wire::Endpoint& peer) const {
  const uint32_t of_route = peer.port == 0 ? 0 : route_mtu(peer, address_).value_or(0);
  return of_route != 0 ? std::min(mtu(), of_route) : mtu();
}

// The sockets stay bound while their address is gone, and work again when it is back.
void SocketPort::check_link() {
  const Descriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  wire::Endpoint own{address_};
  set_up(!probe || bind_socket(probe, own) || errno != EADDRNOTAVAIL);
}

PortStatus SocketPort::status() const {
  PortStatus status{.counters = {{"tx_gso_refused", gso_refused_.load()}}};
  for (const Descriptor& udp : sockets_) status.missed += receive_buffer_of(udp).drops;
  return status;
}

}  // namespace weir::pipeline
