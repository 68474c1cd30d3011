// The verbs transport: what goes to and from lanes travels by RDMA, and control messages by UDP.
#include <sys/epoll.h>

#include <algorithm>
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

constexpr uint32_t kInFlight = 256;  // For each tree. This sets how much memory is locked.
constexpr uint32_t kStepsPerUdp = 16;
constexpr Duration kConnectingSleep = std::chrono::milliseconds(5);

class VerbsTransport final : public Transport, private Connector, private Receiver {
 public:
  explicit VerbsTransport(const TransportRequest& request)
      : settings_(request.verbs),
        ports_(find_ports(settings_)),
        events_(epoll_create1(EPOLL_CLOEXEC)),
        udp_(open_udp(request.switches, events_.get())) {
    if (request.threads != 1)
      throw Error(WEIR_ERR_TRANSPORT, "it runs on one thread, so WEIR_THREADS must be 1");
    for (const Port& port : ports_) {
      epoll_event interest{.events = EPOLLIN};
      if (devices_.insert(port.device.get()).second &&
          epoll_ctl(events_.get(), EPOLL_CTL_ADD, port.device->events->fd, &interest) != 0) {
        throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot watch " + port.device->name);
      }
    }
  }

  // Fit each chunk into one packet. The switch sums that where it arrives, and copies a longer one.
  Limits limits(const wire::Endpoint& to) const override {
    const Port* port = port_towards(ports_, to);
    const bool follows_route = port != nullptr;
    if (!follows_route) port = &*std::ranges::min_element(ports_, {}, &Port::path_mtu);
    const uint32_t datagram_bytes = std::max<uint32_t>(port->path_mtu - sizeof(wire::RingPrefix),
                                                       wire::kHeaderBytes + wire::kMinChunkBytes);
    uint32_t mtu = wire::kIpUdpBytes + datagram_bytes;
    if (follows_route) mtu = std::min(mtu, wire::mtu_with_room_for_roce(udp_->limits(to).mtu));
    return {mtu, kInFlight};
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

  void connect(const Request& request) override {
    const auto& [parent, admit, is_planned, tree, lanes] = request;
    const Port* const port = port_towards(ports_, parent);
    const wire::TreeParams& params = admit.params;
    const QueuePair::Shape shape{
        settings_.is_reliable ? wire::Service::kReliable : wire::Service::kUnreliable,
        settings_.traffic_class, static_cast<uint32_t>(wire::kHeaderBytes + params.chunk_bytes),
        std::min(params.window, kInFlight / params.lanes)};
    const auto added = connections_.emplace(
        admit.nonce,
        Entry{{port != nullptr ? *port : ports_.front(), shape, parent, admit, Clock::now()},
              is_planned});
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
  const std::vector<Port> ports_;
  std::set<const Device*> devices_;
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
