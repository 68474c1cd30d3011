// The verbs transport: what goes to and from lanes travels by RDMA, and control messages by UDP.
//
// A seat counts only once its queue pairs work. Until then the transport holds back the switch's
// word that the seat is ready, and if they cannot work it refuses the seat in the switch's place.
#include <sys/epoll.h>

#include <algorithm>
#include <map>
#include <set>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/roce/fit.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/udp.hpp"
#include "nic/transport/verbs/seat.hpp"

namespace weir::host::verbs {
namespace {

using State = Seat::State;

constexpr uint32_t kInFlight = 256;  // For each tree. It sets how much memory is locked.
constexpr uint32_t kStepsPerUdp = 16;
constexpr Duration kUnsettledSleep = std::chrono::milliseconds(5);

class VerbsTransport final : public Transport, private Receiver {
 public:
  explicit VerbsTransport(const TransportRequest& request)
      : settings_(request.verbs),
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

  // A chunk that fills one packet is summed where it arrives, and a longer one is copied first.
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

  void prepare(const wire::Endpoint& parent, const wire::Admit& terms) override {
    add_seat(parent, terms, false);
  }

  size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
    const wire::Bytes head = packets.front().head;
    if (wire::is_control(wire::load<wire::Preamble>(head.data()).type)) {
      note_control(to, head);
      return udp_->send(to, packets);
    }
    const auto header = wire::load<wire::Header>(head.data());
    for (auto& [nonce, held] : seats_) {
      if (held.seat.terms().key != header.key) continue;
      return held.seat.state() == State::kWithoutRoce ? udp_->send(to, packets)
                                                      : held.seat.send(header.lane, packets);
    }
    return packets.size();
  }

  size_t receive(Receiver& receiver) override {
    size_t count = 0;
    for (auto& [nonce, held] : seats_) count += held.seat.receive(receiver);
    if (count == 0 || ++steps_ % kStepsPerUdp == 0) {
      receiver_ = &receiver;
      count += udp_->receive(*this);
    }
    for (auto& [nonce, held] : seats_) {
      if (held.seat.is_unsettled()) held.seat.advance(*udp_, Clock::now());
      if (!held.is_announced && held.seat.state() != State::kConnecting) {
        announce(held, receiver);
        ++count;
      }
    }
    return count;
  }

  void sleep(Duration span) override {
    bool armed_any = false;
    for (auto& [nonce, held] : seats_) {
      armed_any |= held.seat.arm();
      if (held.seat.is_unsettled()) span = std::min(span, kUnsettledSleep);
    }
    if (armed_any) return;  // What came just before raises no event, so the caller looks again.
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
    for (const auto& [nonce, held] : seats_) {
      if (held.is_usable()) text += ", " + held.seat.describe();
    }
    return text;
  }

 private:
  struct Held {
    Seat seat;
    bool was_joined;  // In band. Otherwise a controller planned it.
    bool is_announced = false;

    // A plan may lead to an aggregator on a host's sockets, which the user has no say in.
    bool is_usable() const {
      return seat.state() == State::kConnected ||
             (seat.state() == State::kWithoutRoce && !was_joined);
    }
  };

  void add_seat(const wire::Endpoint& parent, const wire::Admit& terms, bool was_joined) {
    if (terms.lanes == 0 || seats_.contains(terms.nonce)) return;
    const Port* const port = port_towards(ports_, parent);
    const QueuePair::Shape shape{
        settings_.is_reliable ? wire::Service::kReliable : wire::Service::kUnreliable,
        settings_.traffic_class, static_cast<uint32_t>(wire::kHeaderBytes + terms.chunk_bytes),
        std::min(terms.window, kInFlight / terms.lanes)};
    seats_.emplace(terms.nonce, Held{{port != nullptr ? *port : ports_.front(), shape, parent,
                                      terms, Clock::now()},
                                     was_joined});
  }

  void note_control(const wire::Endpoint& to, wire::Bytes message) {
    const uint64_t nonce = wire::load<wire::Echo>(message.data()).nonce;
    const auto beat = wire::parse<wire::Heartbeat>(message);
    if (wire::parse<wire::Join>(message)) {
      joins_[nonce] = to;
    } else if (wire::parse<wire::Abort>(message) || (beat && beat->leaving != 0)) {
      joins_.erase(nonce);
      seats_.erase(nonce);
    }
  }

  void on_datagram(wire::Bytes datagram, bool marked) override {
    if (datagram.size() < sizeof(wire::Echo)) return;
    const auto echo = wire::load<wire::Echo>(datagram.data());
    if (wire::is_control(echo.preamble.type) && echo.preamble.version == wire::kVersion) {
      const auto join = joins_.find(echo.nonce);
      const auto admit = wire::parse<wire::Admit>(datagram);
      if (admit && join != joins_.end() && admit->lanes <= wire::kMaxLanes) {
        add_seat(join->second, *admit, true);
      }
      const auto held = seats_.find(echo.nonce);
      if (held != seats_.end() && intercept(held->second, datagram)) return;
    }
    receiver_->on_datagram(datagram, marked);
  }

  bool intercept(Held& held, wire::Bytes message) {
    if (const auto answer = wire::parse<wire::Connected>(message)) {
      held.seat.on_answer(*answer);
      return true;
    }
    if (held.is_usable()) return false;
    if (auto status = wire::parse<wire::Status>(message)) {
      status->is_ready = 0;
      receiver_->on_datagram(wire::bytes_of(*status), false);
      return true;
    }
    return wire::parse<wire::Admit>(message).has_value();
  }

  static void announce(Held& held, Receiver& receiver) {
    held.is_announced = true;
    const wire::Admit& terms = held.seat.terms();
    if (!held.is_usable()) {
      const wire::Abort refusal =
          wire::abort_for(terms.nonce, {wire::Cause::kSwitch, held.seat.failure(), true});
      receiver.on_datagram(wire::bytes_of(refusal), false);
    } else if (held.was_joined) {
      receiver.on_datagram(wire::bytes_of(terms), false);
    }
  }

  const VerbsSettings settings_;
  const std::vector<Port> ports_;
  std::set<const Device*> devices_;
  const Descriptor events_;
  const std::unique_ptr<Transport> udp_;
  std::map<uint64_t, wire::Endpoint> joins_;  // By nonce, as are the seats.
  std::map<uint64_t, Held> seats_;
  Receiver* receiver_ = nullptr;
  uint32_t steps_ = 0;
};

}  // namespace
}  // namespace weir::host::verbs

extern "C" WEIR_API const weir::host::TransportModule weir_transport_module{
    WEIR_VERSION, weir::host::open_or_explain<weir::host::verbs::VerbsTransport>};
