#include "nic/transport/dpdk/udp_stack.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "dataplane/wire/weir/refusal.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

constexpr size_t kMaxQueued = 1024;
constexpr size_t kMostWatched = 4;  // Descriptors: a device's, and the doorbell.
constexpr uint16_t kFirstEphemeralPort = 49152;
constexpr uint32_t kEphemeralPorts = 16384;

}  // namespace

UdpStack::UdpStack(std::unique_ptr<Device> device, std::shared_ptr<Interface> interface,
                   uint16_t queue)
    : device_(std::move(device)), interface_(std::move(interface)), queue_(queue) {}

// Each queue has its own part of the ports.
void UdpStack::attach(Socket& socket) {
  const uint32_t ports = kEphemeralPorts / interface_->queues;
  const std::lock_guard lock(mutex_);
  if (sockets_.size() >= ports * 3 / 8) {
    throw Error(WEIR_ERR_SYSTEM, fmt::format("this process has {} communicators", sockets_.size()));
  }
  const uint64_t first = random_secret() % ports;
  std::optional<std::shared_ptr<void>> steering;
  for (uint32_t tried = 0; !steering; ++tried) {
    if (tried == ports) throw Error(WEIR_ERR_SYSTEM, "no UDP port is free");
    socket.port =
        static_cast<uint16_t>(kFirstEphemeralPort + queue_ * ports + (first + tried) % ports);
    if (!sockets_.contains(socket.port)) steering = device_->steer(socket.port);
  }
  socket.steering = std::move(*steering);
  sockets_.emplace(socket.port, &socket);
  // A switch that was replaced since the last job may have another MAC address.
  interface_->neighbours.refresh();
}

void UdpStack::detach(const Socket& socket) {
  const std::lock_guard lock(mutex_);
  sockets_.erase(socket.port);
}

wire::Ipv4 UdpStack::next_hop(wire::Ipv4 destination) const {
  if (interface_->address.contains(destination)) return destination;
  if (interface_->gateway) return *interface_->gateway;
  throw Error(WEIR_ERR_ARGUMENT,
              fmt::format("the switch at {} is outside {}, and WEIR_DPDK_GATEWAY is not set",
                          to_string(destination), to_string(interface_->address)));
}

// The kernel's entry may have been stale, and we do not see the ARP reply that corrects it.
void UdpStack::doubt_neighbours() {
  const Time now = Clock::now();
  if (now < doubt_at_) return;
  doubt_at_ = now + std::chrono::seconds(1);
  if (!std::exchange(has_heard_, false)) interface_->neighbours.refresh();
}

const wire::Mac* UdpStack::resolve(wire::Ipv4 hop) {
  if (device_->facts().arp_interface) doubt_neighbours();
  const uint64_t version = interface_->neighbours.version();
  if (std::exchange(macs_version_, version) != version) macs_.clear();
  if (const auto known = macs_.find(hop); known != macs_.end()) return &known->second;
  const auto [mac, must_ask] = interface_->neighbours.find(hop, Clock::now());
  if (must_ask) ask_for(hop);
  return mac ? &(macs_[hop] = *mac) : nullptr;
}

void UdpStack::ask_for(wire::Ipv4 hop) {
  const Device::Facts& facts = device_->facts();
  if (!facts.arp_interface) {
    return send_arp({.sender_mac = facts.mac, .sender = address(), .target = hop});
  }
  facts.arp_interface->solicit(hop);
  if (const auto mac = facts.arp_interface->neighbour(hop)) interface_->neighbours.learn(hop, *mac);
}

void UdpStack::send_arp(const wire::Arp& arp) {
  std::byte* frame = nullptr;
  if (device_->reserve({&frame, 1}) == 0) return;
  wire::store(frame, wire::arp_frame(arp));
  const uint32_t length = sizeof(wire::ArpFrame);
  device_->commit({&length, 1});
}

void UdpStack::on_arp(const wire::Arp& arp) {
  interface_->neighbours.learn(arp.sender, arp.sender_mac);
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
  std::array<Arrival, Device::kBurst> burst;
  size_t own = 0;
  const size_t count = device_->receive(frames);
  for (const Device::Frame& frame : std::span(frames).first(count)) {
    const auto link = wire::parse_link(frame.bytes);
    if (!link || link->vlan != 0) continue;
    const wire::Bytes rest = frame.bytes.subspan(link->bytes);
    if (link->type == wire::kEtherTypeIpv4) {
      if (const auto arrival = on_ipv4(rest, frame.is_verified, socket)) burst[own++] = *arrival;
    } else if (link->type == wire::kEtherTypeArp) {
      if (const auto arp = wire::parse_arp(rest)) on_arp(*arp);
    }
  }
  if (own != 0) receiver.on_burst({burst.data(), own});
  device_->release();
  has_heard_ |= count != 0;
  return waiting + count;
}

std::optional<Arrival> UdpStack::on_ipv4(wire::Bytes bytes, bool is_verified,
                                         const Socket& socket) {
  wire::Ipv4Packet packet;
  if (wire::parse_ipv4_packet(bytes, packet) != wire::Ipv4Status::kGood) return std::nullopt;
  if (packet.header.destination != address().value) return std::nullopt;
  const auto udp = wire::parse_udp(packet);
  if (!udp) {
    const auto refused = wire::parse_refusal(packet);
    if (refused) enqueue(refused->source_port, wire::bytes_of(refused->refusal), false);
    return std::nullopt;
  }
  if (!is_verified && udp->checksum != 0 && !wire::has_intact_payload(packet)) return std::nullopt;

  const wire::Bytes datagram = packet.payload.subspan(sizeof *udp);
  if (udp->destination_port == socket.port) return Arrival{datagram, {}, packet.header.is_marked()};
  enqueue(udp->destination_port, datagram, packet.header.is_marked());
  return std::nullopt;
}

void UdpStack::enqueue(uint16_t port, wire::Bytes datagram, bool is_marked) {
  const auto found = sockets_.find(port);
  if (found == sockets_.end() || found->second->queue.size() >= kMaxQueued) return;
  if (found->second->queue.empty()) found->second->doorbell.ring();
  try {
    found->second->queue.push_back({{datagram.begin(), datagram.end()}, is_marked});
  } catch (const std::bad_alloc&) {
    return;  // It is lost, as when the queue is full. The burst's frames must still be released.
  }
}

// Only one sleeper watches the device, or each frame would wake them all. The others are rung when
// it has a datagram for them, or when it leaves the watch.
void UdpStack::sleep(Socket& socket, std::vector<pollfd>& watched, Duration span) {
  watched.clear();
  watched.reserve(kMostWatched);
  std::unique_lock lock(mutex_);
  sleepers_.push_back(&socket);
  const bool watches = !std::exchange(is_watched_, true);
  if (watches) span = std::min(span, device_->prepare_sleep(watched));
  lock.unlock();
  if (span > Duration::zero()) socket.doorbell.sleep(watched, span);
  lock.lock();
  std::erase(sleepers_, &socket);
  if (watches) {
    device_->finish_sleep();
    is_watched_ = false;
  }
  if (!is_watched_ && !sleepers_.empty()) sleepers_.back()->doorbell.ring();
}

}  // namespace weir::host
