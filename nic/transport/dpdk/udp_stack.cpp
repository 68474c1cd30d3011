#include "nic/transport/dpdk/udp_stack.hpp"

#include <algorithm>
#include <array>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

constexpr Duration kArpInterval = std::chrono::milliseconds(50);
constexpr size_t kMaxQueued = 1024;
constexpr uint16_t kFirstEphemeralPort = 49152;

}  // namespace

UdpStack::UdpStack(std::unique_ptr<Device> device, wire::Prefix address,
                   std::optional<wire::Ipv4> gateway)
    : device_(std::move(device)), address_(address), gateway_(gateway) {}

void UdpStack::attach(Socket& socket) {
  const std::lock_guard lock(mutex_);
  if (sockets_.size() >= kFirstEphemeralPort / 8) {
    throw Error(WEIR_ERR_SYSTEM, fmt::format("this process has {} communicators", sockets_.size()));
  }
  do {
    socket.port = static_cast<uint16_t>(random_secret() | kFirstEphemeralPort);
  } while (!sockets_.emplace(socket.port, &socket).second);
  // A switch that was replaced since the last job may have another MAC address.
  for (auto& [hop, neighbour] : neighbours_) neighbour.asked_at = {};
}

void UdpStack::detach(const Socket& socket) {
  const std::lock_guard lock(mutex_);
  sockets_.erase(socket.port);
}

wire::Ipv4 UdpStack::next_hop(wire::Ipv4 destination) const {
  if (address_.contains(destination)) return destination;
  if (gateway_) return *gateway_;
  throw Error(WEIR_ERR_ARGUMENT,
              fmt::format("the switch at {} is outside {}, and WEIR_DPDK_GATEWAY is not set",
                          to_string(destination), to_string(address_)));
}

const wire::Mac* UdpStack::resolve(wire::Ipv4 hop) {
  Neighbour& neighbour = neighbours_[hop];
  if (!neighbour.mac || neighbour.asked_at == Time()) {
    const Time now = std::chrono::steady_clock::now();
    if (now - neighbour.asked_at >= kArpInterval) {
      neighbour.asked_at = now;
      send_arp({.sender_mac = device_->facts().mac, .sender = address(), .target = hop});
    }
  }
  return neighbour.mac ? &*neighbour.mac : nullptr;
}

void UdpStack::send_arp(const wire::Arp& arp) {
  std::byte* frame = nullptr;
  if (device_->reserve({&frame, 1}) == 0) return;
  wire::store(frame, wire::arp_frame(arp));
  const uint32_t length = sizeof(wire::ArpFrame);
  device_->commit({&length, 1});
}

void UdpStack::on_arp(const wire::Arp& arp) {
  if (const auto known = neighbours_.find(arp.sender); known != neighbours_.end()) {
    known->second.mac = arp.sender_mac;
  }
  if (!arp.is_reply && arp.target == address()) send_arp(arp_reply(arp, device_->facts().mac));
}

size_t UdpStack::send(const Socket& socket, const wire::Endpoint& to,
                      std::span<const Packet> packets) {
  const std::lock_guard lock(mutex_);
  const wire::Mac* mac = resolve(next_hop(to.address));
  if (mac == nullptr) return 0;
  const Device::Facts& facts = device_->facts();
  const wire::Path path{
      .local_mac = facts.mac, .remote_mac = *mac, .local_address = address(), .remote = to};

  std::array<std::byte*, Device::kBurst> frames;
  std::array<uint32_t, Device::kBurst> lengths;
  const size_t count = device_->reserve({frames.data(), std::min(packets.size(), frames.size())});
  constexpr uint32_t kHeadersBytes = wire::udp_headers_bytes(0);
  for (size_t i = 0; i < count; ++i) {
    const auto& [head, body, is_input] = packets[i];
    std::byte* const datagram = frames[i] + kHeadersBytes;
    const auto bytes = static_cast<uint32_t>(head.size() + body.size());
    std::memcpy(datagram, head.data(), head.size());
    if (!body.empty()) std::memcpy(datagram + head.size(), body.data(), body.size());
    std::optional<uint64_t> sum;
    if (facts.can_corrupt && !facts.fills_checksums) sum = wire::sum_bytes({datagram, bytes});
    wire::write_udp_headers(frames[i], path, socket.port, bytes, sum);
    lengths[i] = kHeadersBytes + bytes;
  }
  return count == 0 ? 0 : device_->commit({lengths.data(), count});
}

size_t UdpStack::receive(Socket& socket, Receiver& receiver) {
  const std::lock_guard lock(mutex_);
  const size_t waiting = socket.queue.size();
  for (const auto& [datagram, marked] : socket.queue) receiver.on_datagram(datagram, marked);
  socket.queue.clear();

  std::array<Device::Frame, Device::kBurst> frames;
  const size_t count = device_->receive(frames);
  for (const Device::Frame& frame : std::span(frames).first(count)) {
    const auto link = wire::parse_link(frame.bytes);
    if (!link || link->vlan != 0) continue;
    const wire::Bytes rest = frame.bytes.subspan(link->bytes);
    if (link->type == wire::kEtherTypeIpv4) {
      on_ipv4(rest, frame.is_verified, socket, receiver);
    } else if (link->type == wire::kEtherTypeArp) {
      if (const auto arp = wire::parse_arp(rest)) on_arp(*arp);
    }
  }
  device_->release();
  return waiting + count;
}

void UdpStack::on_ipv4(wire::Bytes bytes, bool is_verified, const Socket& socket,
                       Receiver& receiver) {
  wire::Ipv4Packet packet;
  if (wire::parse_ipv4_packet(bytes, packet) != wire::Ipv4Status::kGood) return;
  const auto udp = wire::parse_udp(packet);
  if (!udp || packet.header.destination != address().value) return;
  if (!is_verified && udp->checksum != 0 && !wire::has_intact_payload(packet)) return;

  const wire::Bytes datagram = packet.payload.subspan(sizeof *udp);
  if (udp->destination_port == socket.port) {
    receiver.on_datagram(datagram, packet.header.is_marked());
    return;
  }
  const auto other = sockets_.find(udp->destination_port);
  if (other == sockets_.end() || other->second->queue.size() >= kMaxQueued) return;
  if (other->second->queue.empty()) other->second->doorbell.ring();
  other->second->queue.push_back({{datagram.begin(), datagram.end()}, packet.header.is_marked()});
}

void UdpStack::sleep(Socket& socket, std::vector<pollfd>& watched, Duration span) {
  watched.clear();
  std::unique_lock lock(mutex_);
  span = std::min(span, device_->prepare_sleep(watched));
  lock.unlock();
  if (span > Duration::zero()) socket.doorbell.sleep(watched, span);
  lock.lock();
  device_->finish_sleep();
}

}  // namespace weir::host
