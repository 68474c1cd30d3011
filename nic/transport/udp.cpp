#include "nic/transport/udp.hpp"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>

#include "dataplane/socket/doorbell.hpp"
#include "dataplane/socket/error_queue.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/call/streaming.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/fork_guard.hpp"
#include "nic/transport/scratch.hpp"

namespace weir::host {
namespace {

constexpr size_t kReceiveMessages = 16;
constexpr int kBufferBytes = 8 << 20;
constexpr uint32_t kEthernetMtu = 1500;

uint32_t get_option(const Descriptor& socket, int level, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket.get(), level, option, &value, &size);
  return static_cast<uint32_t>(value);
}

// Each switch address has its own socket, so that a slow path fills only its own buffer. The socket
// is not connected, because each lane answers from its own port.
class Socket {
 public:
  Socket() {
    // These options are optimisations, so a kernel may refuse any of them.
    set_option(socket_, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    set_option(socket_, IPPROTO_IP, IP_TOS, wire::kEcnCapable);
    set_option(socket_, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(socket_, IPPROTO_UDP, UDP_GRO, 1);
    set_option(socket_, SOL_SOCKET, SO_RCVBUF, kBufferBytes);
    set_option(socket_, SOL_SOCKET, SO_SNDBUF, kBufferBytes);
    ErrorQueue::enable(socket_);
    uses_gso_ = set_option(socket_, IPPROTO_UDP, UDP_SEGMENT, 0);
  }

  Transport::Limits limits(uint32_t mtu) const {
    // The kernel charges a packet about twice its size.
    const uint32_t packet_bytes = wire::chunk_bytes_for_mtu(mtu) + 512;
    return {mtu, get_option(socket_, SOL_SOCKET, SO_RCVBUF) / (2 * packet_bytes), true,
            uses_gso_ ? uint32_t{Train::kMaxBytes} : 0};
  }

  pollfd interest() const {
    return {socket_.get(), static_cast<short>(POLLIN | (is_full_ ? POLLOUT : 0)), 0};
  }
  // The next send sets the flag again if the socket is still full.
  void forget_fullness() { is_full_ = false; }

  bool uses_gso() const { return uses_gso_; }
  size_t send(const wire::Endpoint& to, std::span<const Packet> packets, bool may_use_gso = true);
  size_t receive(ReceiveBatch& batch, std::vector<Arrival>& burst, Receiver& receiver) {
    burst.clear();
    batch.receive(socket_, [&](const ReceiveBatch::Source& source, wire::Bytes datagram) {
      // A temporary would be stored in words and copied as vectors, which stalls the core.
      Arrival& arrival = burst.emplace_back();
      arrival.bytes = {datagram.data(), datagram.size()};
      arrival.is_marked = source.marked;
    });
    if (!burst.empty()) receiver.on_burst(burst);
    if (batch.has_failed() || errors_.may_have_errors()) [[unlikely]] {
      errors_.drain(socket_, [&](const wire::Endpoint& /*peer*/, const wire::Refusal& refusal) {
        receiver.on_datagram(wire::bytes_of(refusal), false);
      });
    }
    return burst.size();
  }

 private:
  Descriptor socket_ = open_udp_socket();
  ForkGuard fork_guard_{socket_.get()};
  ErrorQueue errors_;
  Scratch<SendBatch::Staging> staging_;
  bool uses_gso_ = false;
  bool is_full_ = false;
};

size_t Socket::send(const wire::Endpoint& to, std::span<const Packet> packets, bool may_use_gso) {
  packets = packets.first(std::min(packets.size(), SendBatch::kMaxDatagrams));
  // Control messages need no staging, and must go out even when there is no memory for it.
  decltype(staging_.borrow()) staging;
  if (packets.size() > 1) staging = staging_.borrow();
  SendBatch batch(uses_gso_ && may_use_gso, staging.get());
  for (const auto& [head, body, is_input] : packets) {
    if (is_input) prefetch_next_page(body);
    batch.add({to}, head, body);
  }
  size_t taken = batch.send(socket_);
  if (batch.has_failed()) errors_.note_failure();
  if (taken == 0 && !packets.empty() && errno != EAGAIN) {
    if (batch.was_gso_refused()) return send(to, packets, false);
    taken = batch.first_run();  // A lost route, a filter or a full qdisc counts as packet loss.
  }
  is_full_ = taken < packets.size();
  return taken;
}

class UdpTransport final : public Transport {
 public:
  UdpTransport(const std::vector<wire::Endpoint>& switches, int other_descriptor)
      : other_descriptor_(other_descriptor) {
    for (const wire::Endpoint& each : switches) sockets_.try_emplace(each.address);
    // A job starts without the switches that it has no route to, and takes them later.
    const auto has_route = [](const wire::Endpoint& each) { return route_mtu(each).has_value(); };
    if (!switches.empty() && std::ranges::none_of(switches, has_route)) {
      throw Error::from_errno(WEIR_ERR_SWITCH,
                              "cannot reach the switch at " + to_string(switches.back()));
    }
  }

  size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
    return sockets_[to.address].send(to, packets);
  }

  Link& to_ranks() override { return to_ranks_; }

  size_t receive(Receiver& receiver) override {
    if (sockets_.size() == 1) return receive(sockets_.begin()->second, receiver);
    watch();
    if (poll(watched_.data(), watched_.size(), 0) <= 0) return 0;
    size_t count = 0;
    auto ready = watched_.begin();
    for (auto& [address, socket] : sockets_) {
      if (((ready++)->revents & (POLLIN | POLLERR)) != 0) count += receive(socket, receiver);
    }
    return count;
  }

  void sleep(Duration span) override {
    watch();
    watched_.push_back({other_descriptor_, POLLIN, 0});
    doorbell_.sleep(watched_, span);
    for (auto& [address, socket] : sockets_) socket.forget_fullness();
  }

  void wake() override { doorbell_.ring(); }
  Duration spin() const override { return std::chrono::microseconds(20); }
  Limits limits(const wire::Endpoint& to) const override {
    const uint32_t mtu = route_mtu(to).value_or(0);
    return sockets_.at(to.address).limits(mtu != 0 ? mtu : kEthernetMtu);
  }
  Limits limits_to_ranks() override { return sockets_[kRanks].limits(kEthernetMtu); }
  std::optional<std::string> breakdown() const override { return std::nullopt; }
  const char* name() const override { return "udp"; }

  std::string describe() const override {
    return sockets_.begin()->second.uses_gso() ? "kernel sockets with GSO" : "kernel sockets";
  }

 private:
  // Ranks' aggregators share one socket, or each communicator would take a descriptor for each.
  static constexpr wire::Ipv4 kRanks{UINT32_MAX};
  struct ToRanks final : Link {
    explicit ToRanks(UdpTransport& transport) : owner(transport) {}
    size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
      return owner.sockets_[kRanks].send(to, packets);
    }
    UdpTransport& owner;
  };

  struct Inbox {
    ReceiveBatch batch{kReceiveMessages};
    std::vector<Arrival> burst;
  };

  size_t receive(Socket& socket, Receiver& receiver) {
    const auto inbox = inbox_.borrow();
    return socket.receive(inbox->batch, inbox->burst, receiver);
  }

  void watch() {
    watched_.clear();
    for (const auto& [address, socket] : sockets_) watched_.push_back(socket.interest());
  }

  const int other_descriptor_;
  std::map<wire::Ipv4, Socket> sockets_;
  ToRanks to_ranks_{*this};
  Scratch<Inbox> inbox_;
  std::vector<pollfd> watched_;
  Doorbell doorbell_;
};

}  // namespace

std::unique_ptr<Transport> open_udp(const std::vector<wire::Endpoint>& switches,
                                    int other_descriptor) {
  return std::make_unique<UdpTransport>(switches, other_descriptor);
}

}  // namespace weir::host
