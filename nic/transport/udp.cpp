#include "nic/transport/udp.hpp"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <map>

#include "dataplane/base/text.hpp"
#include "dataplane/socket/doorbell.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

constexpr size_t kMaxDatagramBytes = 65507;  // Also the most that GSO and GRO put in one.
constexpr size_t kSendBatch = 64;            // Also the most segments that GSO takes.
constexpr size_t kReceiveBatch = 16;
constexpr int kReceiveBufferBytes = 8 << 20;

struct Ancillary {
  alignas(cmsghdr) std::array<std::byte, 2 * CMSG_SPACE(sizeof(int))> bytes;
};

sockaddr_in socket_address(const wire::Endpoint& endpoint) {
  return {.sin_family = AF_INET,
          .sin_port = htons(endpoint.port),
          .sin_addr = {htonl(endpoint.address.value)}};
}

Descriptor new_socket() {
  Descriptor made(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!made) throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot make a UDP socket");
  return made;
}

bool set_option(const Descriptor& socket, int level, int option, int value) {
  return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

uint32_t get_option(const Descriptor& socket, int level, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket.get(), level, option, &value, &size);
  return static_cast<uint32_t>(value);
}

uint32_t route_mtu(const wire::Endpoint& remote) {
  const Descriptor probe = new_socket();
  const sockaddr_in address = socket_address(remote);
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw Error::from_errno(WEIR_ERR_SWITCH, "cannot reach the switch at " + to_string(remote));
  }
  // An emulator or a sandbox may not say.
  constexpr uint32_t kEthernetMtu = 1500;
  const uint32_t mtu = get_option(probe, IPPROTO_IP, IP_MTU);
  return mtu != 0 ? mtu : kEthernetMtu;
}

size_t size_of(const Packet& packet) { return packet.head.size() + packet.body.size(); }

// A socket for each address, so that a slow path fills only its own buffer. It is not connected,
// because each lane answers from its own port.
class Socket {
 public:
  Socket() {
    // Each of these is a gain where the kernel has it, and none is needed.
    set_option(socket_, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    set_option(socket_, IPPROTO_IP, IP_TOS, wire::kEcnCapable);
    set_option(socket_, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(socket_, IPPROTO_UDP, UDP_GRO, 1);
    set_option(socket_, SOL_SOCKET, SO_RCVBUF, kReceiveBufferBytes);
    segments_ = set_option(socket_, IPPROTO_UDP, UDP_SEGMENT, 0);
  }

  Transport::Limits limits(uint32_t mtu) const {
    // The kernel charges a packet about twice its size.
    const uint32_t packet_bytes = wire::chunk_bytes_for_mtu(mtu) + 512;
    return {mtu, get_option(socket_, SOL_SOCKET, SO_RCVBUF) / (2 * packet_bytes)};
  }

  pollfd interest() const {
    return {socket_.get(), static_cast<short>(POLLIN | (is_full_ ? POLLOUT : 0)), 0};
  }
  // A sender that still wants room will find out again.
  void forget_fullness() { is_full_ = false; }

  bool segments() const { return segments_; }
  size_t send(const wire::Endpoint& to, std::span<const Packet> packets);
  size_t receive(std::span<std::byte> buffers, Receiver& receiver);

 private:
  size_t run_length(std::span<const Packet> packets) const;

  Descriptor socket_ = new_socket();
  bool segments_ = false;
  bool is_full_ = false;
};

// How many of the first packets the kernel can take as one and cut up again.
size_t Socket::run_length(std::span<const Packet> packets) const {
  const size_t size = size_of(packets.front());
  const size_t most = segments_ ? std::min(packets.size(), kMaxDatagramBytes / size) : 1;
  size_t count = 1;
  while (count < most && size_of(packets[count]) == size) ++count;
  return count;
}

size_t Socket::send(const wire::Endpoint& to, std::span<const Packet> packets) {
  packets = packets.first(std::min(packets.size(), kSendBatch));
  sockaddr_in address = socket_address(to);
  std::array<iovec, 2 * kSendBatch> pieces;
  std::array<mmsghdr, kSendBatch> messages;
  std::array<Ancillary, kSendBatch> ancillaries;
  for (size_t i = 0; i < packets.size(); ++i) {
    pieces[2 * i] = {const_cast<std::byte*>(packets[i].head.data()), packets[i].head.size()};
    pieces[2 * i + 1] = {const_cast<std::byte*>(packets[i].body.data()), packets[i].body.size()};
  }
  unsigned count = 0;
  for (size_t first = 0; first < packets.size(); ++count) {
    const size_t run = run_length(packets.subspan(first));
    msghdr& message = messages[count].msg_hdr;
    message = {&address, sizeof address, &pieces[2 * first], 2 * run};
    if (run > 1) {
      ancillaries[count] = {};
      message.msg_control = &ancillaries[count];
      message.msg_controllen = CMSG_SPACE(sizeof(uint16_t));
      cmsghdr* option = CMSG_FIRSTHDR(&message);
      *option = {CMSG_LEN(sizeof(uint16_t)), IPPROTO_UDP, UDP_SEGMENT};
      wire::store(CMSG_DATA(option), static_cast<uint16_t>(size_of(packets[first])));
    }
    first += run;
  }

  const int sent = sendmmsg(socket_.get(), messages.data(), count, 0);
  const int error = sent < 0 ? errno : 0;
  size_t taken = 0;
  for (int i = 0; i < sent; ++i) taken += messages[i].msg_hdr.msg_iovlen / 2;
  if ((error == EIO || error == EINVAL) && messages[0].msg_hdr.msg_control != nullptr) {
    segments_ = false;  // The device cannot segment.
  } else if (error != 0 && error != EAGAIN) {
    taken = packets.size();  // A lost route or a filter is loss like any other.
  }
  is_full_ = taken < packets.size();
  return taken;
}

size_t Socket::receive(std::span<std::byte> buffers, Receiver& receiver) {
  std::array<iovec, kReceiveBatch> pieces;
  std::array<mmsghdr, kReceiveBatch> messages;
  std::array<Ancillary, kReceiveBatch> ancillaries;
  const size_t stride = buffers.size() / kReceiveBatch;
  for (size_t i = 0; i < kReceiveBatch; ++i) {
    pieces[i] = {&buffers[i * stride], stride};
    messages[i].msg_hdr = {nullptr, 0, &pieces[i], 1, &ancillaries[i], sizeof(Ancillary)};
  }
  const int count = recvmmsg(socket_.get(), messages.data(), kReceiveBatch, 0, nullptr);
  for (int i = 0; i < count; ++i) {
    msghdr& message = messages[i].msg_hdr;
    wire::Bytes rest = buffers.subspan(i * stride, messages[i].msg_len);
    size_t segment_bytes = rest.size();
    bool marked = false;
    for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
         item = CMSG_NXTHDR(&message, item)) {
      if (item->cmsg_level == IPPROTO_UDP && item->cmsg_type == UDP_GRO) {
        segment_bytes = std::max(1, wire::load<int>(CMSG_DATA(item)));
      } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_TOS) {
        marked = (*CMSG_DATA(item) & wire::kEcnMask) == wire::kEcnMarked;
      }
    }
    while (!rest.empty()) {
      const size_t size = std::min(rest.size(), segment_bytes);
      receiver.on_datagram(rest.first(size), marked);
      rest = rest.subspan(size);
    }
  }
  return std::max(count, 0);
}

class UdpTransport final : public Transport {
 public:
  UdpTransport(const std::vector<wire::Endpoint>& switches, int other_descriptor)
      : other_descriptor_(other_descriptor) {
    for (const wire::Endpoint& each : switches) sockets_.try_emplace(each.address);
  }

  size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
    return sockets_[to.address].send(to, packets);
  }

  size_t receive(Receiver& receiver) override {
    if (sockets_.size() == 1) return sockets_.begin()->second.receive(*buffers_, receiver);
    watch();
    if (poll(watched_.data(), watched_.size(), 0) <= 0) return 0;
    size_t count = 0;
    auto ready = watched_.begin();
    for (auto& [address, socket] : sockets_) {
      if (((ready++)->revents & POLLIN) != 0) count += socket.receive(*buffers_, receiver);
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
    return sockets_.at(to.address).limits(route_mtu(to));
  }
  std::optional<std::string> breakdown() const override { return std::nullopt; }
  const char* name() const override { return "udp"; }

  std::string describe() const override {
    return sockets_.begin()->second.segments() ? "kernel sockets with GSO" : "kernel sockets";
  }

 private:
  using Buffers = std::array<std::byte, kReceiveBatch << 16>;

  void watch() {
    watched_.clear();
    for (const auto& [address, socket] : sockets_) watched_.push_back(socket.interest());
  }

  const int other_descriptor_;
  std::map<wire::Ipv4, Socket> sockets_;
  std::unique_ptr<Buffers> buffers_ = std::make_unique_for_overwrite<Buffers>();
  std::vector<pollfd> watched_;
  Doorbell doorbell_;
};

}  // namespace

std::unique_ptr<Transport> open_udp(const std::vector<wire::Endpoint>& switches,
                                    int other_descriptor) {
  return std::make_unique<UdpTransport>(switches, other_descriptor);
}

}  // namespace weir::host
