// The DPDK transport: Weir's frames on a NIC, or on memif to a switch on the same machine.
#include <unistd.h>

#include "dataplane/base/text.hpp"
#include "nic/transport/dpdk/station.hpp"

namespace weir::host {
namespace {

// With more, the buffers of a machine's ranks fall out of the cache before their next turn.
constexpr uint16_t kMemifDepth = 64;

// The devices that this process has open. Never destroyed, since progress threads may outlive
// static destructors.
class Stations {
 public:
  static std::shared_ptr<Station> get(const TransportRequest& request) {
    static auto* const stations = new Stations;
    if (stations->process_ != getpid()) {
      throw Error(WEIR_ERR_TRANSPORT, "its device belongs to the process that forked this one");
    }
    const std::lock_guard lock(stations->mutex_);
    if (request.ethdev) return stations->on_ethdev(*request.ethdev);
    if (request.memif) return stations->on_memif(*request.memif);
    throw Error(WEIR_ERR_TRANSPORT, "it has no device; set WEIR_DPDK_DEVICE or WEIR_MEMIF");
  }

 private:
  // A NIC stays up between communicators, since its link can take seconds to return.
  std::shared_ptr<Station> on_ethdev(const EthdevAddress& address) {
    if (!ethdev_) {
      ethdev_ = std::make_shared<Station>(open_ethdev(address), address.address, address.gateway);
      ethdev_address_ = address;
    } else if (address != ethdev_address_) {
      throw Error(
          WEIR_ERR_TRANSPORT,
          fmt::format("this process has started '{}' with other settings, which cannot change",
                      ethdev_address_.device));
    }
    return ethdev_;
  }

  std::shared_ptr<Station> on_memif(const MemifAddress& address) {
    std::weak_ptr<Station>& known = memifs_[{address.socket, address.id}];
    std::shared_ptr<Station> station = known.lock();
    if (!station || station->device().breakdown()) {
      // The link has two ends, so any address will do, and everything is on it.
      constexpr uint32_t kLinkLocal = 0xa9fe0100;
      const wire::Prefix everything{{kLinkLocal + address.id % 0xfe00}, 0};
      known = station =
          std::make_shared<Station>(open_memif(address, kMemifDepth), everything, std::nullopt);
    }
    return station;
  }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::shared_ptr<Station> ethdev_;
  EthdevAddress ethdev_address_;
  std::map<std::pair<std::string, uint32_t>, std::weak_ptr<Station>> memifs_;
};

class DpdkTransport final : public Transport {
 public:
  explicit DpdkTransport(const TransportRequest& request)
      : switches_(request.switches), station_(Stations::get(request)) {
    for (const wire::Endpoint& each : switches_) station_->next_hop(each.address);
    station_->attach(socket_);
  }
  ~DpdkTransport() override { station_->detach(socket_); }

  size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
    return station_->send(socket_, to, packets);
  }

  Limits limits(const wire::Endpoint& /*to*/) const override {
    const Device::Facts& facts = station_->device().facts();
    return {facts.mtu, facts.receive_packets / static_cast<uint32_t>(switches_.size())};
  }

  size_t receive(Receiver& receiver) override { return station_->receive(socket_, receiver); }
  void sleep(Duration span) override { station_->sleep(socket_, watched_, span); }
  void wake() override { socket_.doorbell.ring(); }
  Duration spin() const override { return std::chrono::microseconds(300); }
  std::optional<std::string> breakdown() const override { return station_->device().breakdown(); }
  const char* name() const override { return "dpdk"; }

  std::string describe() const override {
    const Device::Facts& facts = station_->device().facts();
    return fmt::format("{} as {} (MTU {})", facts.description, to_string(station_->address()),
                       facts.mtu);
  }

 private:
  const std::vector<wire::Endpoint> switches_;
  const std::shared_ptr<Station> station_;
  Station::Socket socket_;
  std::vector<pollfd> watched_;
};

}  // namespace
}  // namespace weir::host

extern "C" WEIR_API const weir::host::TransportModule weir_transport_module{
    WEIR_VERSION, weir::host::open_or_explain<weir::host::DpdkTransport>};
