// The verbs transport: what goes to and from lanes travels by RDMA, and control messages by UDP.
#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/roce/fit.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/udp.hpp"
#include "nic/transport/verbs/connection.hpp"

namespace weir::host::verbs {
namespace {

constexpr uint32_t kStepsPerUdp = 16;
constexpr Duration kConnectingSleep = std::chrono::milliseconds(5);

// How much memory one tree's rings may lock. Half of the process's limit is left for other uses.
uint64_t ring_budget(size_t trees) {
  constexpr uint64_t kMostBytes = 12 << 20;
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  return std::min<uint64_t>(kMostBytes, locked.rlim_cur / 2 / std::max<size_t>(trees, 1));
}

class VerbsTransport final : public Transport, private Connector, private Receiver {
 public:
  explicit VerbsTransport(const TransportRequest& request)
      : settings_(request.verbs),
        ring_budget_(ring_budget(request.switches.size())),
        ports_(find_ports(settings_)),
        events_(epoll_create1(EPOLL_CLOEXEC)),
        udp_(open_udp(request.switches, events_.get())) {
    for (const Port& port : ports_) {
      epoll_event interest{.events = EPOLLIN};
      if (devices_.insert(port.device.get()).second &&
          epoll_ctl(events_.get(), EPOLL_CTL_ADD, port.device->events->fd, &interest) != 0) {
        throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot watch " + port.device->name);
      }
    }
  }

  // A message fills whole packets. On RC it takes as many as the route's MTU has room for, since
  // the same chunks may also travel by UDP. On UC it takes one, since a loss there costs all of it.
  Limits limits(const wire::Endpoint& to) const override {
    constexpr uint32_t kOverhead = sizeof(wire::RingPrefix) + wire::kHeaderBytes;
    const Port* port = port_towards(ports_, to);
    uint32_t route_chunk = wire::kMaxChunkBytes;
    uint32_t packets = 1;
    if (port == nullptr) {
      port = &*std::ranges::min_element(ports_, {}, &Port::path_mtu);
    } else {
      route_chunk = wire::chunk_bytes_for_mtu(wire::mtu_with_room_for_roce(udp_->limits(to).mtu));
      if (settings_.is_reliable) packets = std::max((route_chunk + kOverhead) / port->path_mtu, 1U);
    }
    const uint32_t datagram_bytes =
        wire::kHeaderBytes +
        std::min(std::max(packets * port->path_mtu - kOverhead, wire::kMinChunkBytes), route_chunk);
    // A controller's trees may leave by any port.
    uint32_t lane_packets = UINT32_MAX;
    for (const Device* device : devices_) {
      lane_packets = std::min(lane_packets, QueuePair::most_in_flight(*device));
    }
    return {.mtu = wire::kIpUdpBytes + datagram_bytes,
            .receive_packets = in_flight(datagram_bytes),
            .lane_packets = lane_packets};
  }

  Connector* connector() override { return this; }

  size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
    wire::Header header;
    if (!wire::decode(packets.front().head, header)) return udp_->send(to, packets);
    for (auto& [nonce, entry] : connections_) {
      Connection& connection = entry.connection;
      if (connection.admit().params.key != header.key) continue;
      return connection.state() == Connection::State::kWithoutRoce
                 ? udp_->send(to, packets)
                 : connection.send(header.lane, packets);
    }
    return packets.size();
  }

  size_t receive(Receiver& receiver) override {
    size_t count = 0;
    for (auto& [nonce, entry] : connections_) count += entry.connection.receive(receiver);
    if (count == 0 || ++steps_ % kStepsPerUdp == 0) {
      receiver_ = &receiver;
      count += udp_->receive(*this);
    }
    for (auto& [nonce, entry] : connections_) {
      if (entry.connection.is_connecting()) entry.connection.advance(*udp_, Clock::now());
    }
    return count;
  }

  void sleep(Duration span) override {
    bool armed_any = false;
    for (auto& [nonce, entry] : connections_) {
      armed_any |= entry.connection.arm();
      if (entry.connection.is_connecting()) span = std::min(span, kConnectingSleep);
    }
    // A completion from just before the arming raises no event, so the caller must look again.
    if (armed_any) return;
    udp_->sleep(span);
    for (const Device* device : devices_) QueuePair::disarm_woken(*device);
  }

  void register_buffer(wire::Bytes buffer) override {
    for (Device* device : used_devices_) device->regions.add(*device->domain, buffer);
  }
  // A repeated chunk may still wait to be read. Its queue pair then fails, and is replaced.
  void deregister_buffer(wire::Bytes buffer) override {
    for (Device* device : used_devices_) device->regions.remove(buffer.data());
  }

  void wake() override { udp_->wake(); }
  Duration spin() const override { return std::chrono::microseconds(100); }
  std::optional<std::string> breakdown() const override { return std::nullopt; }
  const char* name() const override { return "verbs"; }

  std::string describe() const override {
    std::string text = fmt::format("{} in traffic class {}", settings_.is_reliable ? "RC" : "UC",
                                   int{settings_.traffic_class});
    for (const auto& [nonce, entry] : connections_) {
      if (entry.is_usable()) text += ", " + entry.connection.describe();
    }
    return text;
  }

 private:
  struct Entry {
    Connection connection;
    bool is_planned;

    // A controller may choose a parent on kernel sockets. The user cannot prevent that, so UDP
    // serves there.
    bool is_usable() const {
      return connection.state() == Connection::State::kConnected ||
             (connection.state() == Connection::State::kWithoutRoce && is_planned);
    }
  };

  // For one tree, over all its lanes.
  uint32_t in_flight(uint32_t datagram_bytes) const {
    return std::bit_floor(std::max<uint64_t>(ring_budget_ / QueuePair::locked_bytes(datagram_bytes),
                                             wire::kMaxLanes));
  }

  void connect(const Request& request) override {
    const wire::Admit& admit = request.admit;
    const Port* port = port_towards(ports_, request.parent);
    if (port == nullptr) port = &ports_.front();
    if (request.lanes != 0) used_devices_.insert(port->device.get());
    const uint32_t datagram_bytes = wire::kHeaderBytes + admit.params.chunk_bytes;
    const QueuePair::Shape shape{
        settings_.is_reliable ? wire::Service::kReliable : wire::Service::kUnreliable,
        settings_.traffic_class, datagram_bytes,
        std::min({admit.params.window, admit.max_in_flight != 0 ? admit.max_in_flight : UINT32_MAX,
                  in_flight(datagram_bytes) / admit.params.lanes,
                  QueuePair::most_in_flight(*port->device)})};
    const auto added = connections_.emplace(
        admit.nonce, Entry{{*port, shape, request, Clock::now()}, request.is_planned});
    added.first->second.connection.advance(*udp_, Clock::now());
  }

  State state(uint64_t nonce) const override {
    const Entry& entry = connections_.at(nonce);
    if (entry.is_usable()) return {State::Kind::kConnected};
    if (entry.connection.state() == Connection::State::kConnecting) return {};
    return {State::Kind::kFailed, entry.connection.failure()};
  }

  void close(uint64_t nonce) override { connections_.erase(nonce); }

  // Takes the answers to this transport's own requests, and passes on every other datagram.
  void on_burst(std::span<const Arrival> burst) override {
    for (const Arrival& arrival : burst) {
      const auto answer = wire::parse<wire::Connected>(arrival.bytes);
      if (!answer || answer->preamble.version != wire::kVersion) {
        receiver_->on_burst({&arrival, 1});
      } else if (const auto entry = connections_.find(answer->nonce); entry != connections_.end()) {
        entry->second.connection.on_answer(*answer);
      }
    }
  }

  const VerbsSettings settings_;
  const uint64_t ring_budget_;
  const std::vector<Port> ports_;
  std::set<const Device*> devices_;
  std::set<Device*> used_devices_;  // Those that have had a connection.
  const Descriptor events_;
  const std::unique_ptr<Transport> udp_;
  std::map<uint64_t, Entry> connections_;  // By nonce.
  Receiver* receiver_ = nullptr;
  uint32_t steps_ = 0;
};

}  // namespace
}  // namespace weir::host::verbs

extern "C" WEIR_API const weir::host::TransportModule weir_transport_module{
    WEIR_VERSION, weir::host::open_or_explain<weir::host::verbs::VerbsTransport>};
