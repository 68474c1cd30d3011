// The DPDK transport: Weir's frames on a NIC, or on memif to a switch on the same machine.
#include <unistd.h>

#include "dataplane/base/text.hpp"
#include "nic/transport/dpdk/udp_stack.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

// With deeper rings, the buffers of a machine's ranks leave the cache before they are reused.
constexpr uint16_t kMemifDepth = 64;

// The devices that this process has open. Never destroyed, since progress threads may outlive
// static destructors.
class OpenStacks {
 public:
  static std::shared_ptr<UdpStack> get(const TransportRequest& request) {
    static auto* const stacks = new OpenStacks;
    if (stacks->process_ != getpid()) {
      throw Error(WEIR_ERR_TRANSPORT, "its device belongs to the process that forked this one");
    }
    const std::lock_guard lock(stacks->mutex_);
    if (request.ethdev) return stacks->on_ethdev(*request.ethdev, request);
    if (request.memif && request.threads != 1)
      throw Error(WEIR_ERR_TRANSPORT, "a memif port has one queue, so WEIR_THREADS must be 1");
    if (request.memif) return stacks->on_memif(*request.memif);
    throw Error(WEIR_ERR_TRANSPORT, "it has no device; set WEIR_DPDK_DEVICE or WEIR_MEMIF");
  }

 private:
  // A NIC stays up between communicators, since its link can take seconds to return.
  std::shared_ptr<UdpStack> on_ethdev(const EthdevAddress& address,
                                      const TransportRequest& request) {
    if (queues_.empty()) {
      const auto count = static_cast<uint16_t>(request.threads);
      const auto interface =
          std::make_shared<UdpStack::Interface>(address.address, address.gateway, count);
      for (auto& device : open_ethdev(address, count)) {
        queues_.push_back(std::make_shared<UdpStack>(std::move(device), interface,
                                                     static_cast<uint16_t>(queues_.size())));
      }
      ethdev_address_ = address;
    } else if (address != ethdev_address_) {
      throw Error(
          WEIR_ERR_TRANSPORT,
          fmt::format("this process has started '{}' with other settings, which cannot change",
                      ethdev_address_.device));
    } else if (request.threads > queues_.size()) {
      throw Error(
          WEIR_ERR_TRANSPORT,
          fmt::format(
              "this process has started '{}' for {} threads, so no communicator can have more",
              address.device, queues_.size()));
    }
    return queues_[request.thread];
  }

  std::shared_ptr<UdpStack> on_memif(const MemifAddress& address) {
    std::weak_ptr<UdpStack>& known = memifs_[{address.socket, address.id}];
    std::shared_ptr<UdpStack> stack = known.lock();
    if (!stack || stack->device().breakdown()) {
      // The link is point-to-point, so any address will do, and every peer is on-link.
      constexpr uint32_t kLinkLocal = 0xa9fe0100;
      const wire::Prefix everything{{kLinkLocal + address.id % 0xfe00}, 0};
      known = stack = std::make_shared<UdpStack>(
          open_memif(address, kMemifDepth),
          std::make_shared<UdpStack::Interface>(everything, std::nullopt, 1), 0);
    }
    return stack;
  }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::vector<std::shared_ptr<UdpStack>> queues_;  // Of the NIC.
  EthdevAddress ethdev_address_;
  std::map<std::pair<std::string, uint32_t>, std::weak_ptr<UdpStack>> memifs_;
};

class DpdkTransport final : public Transport {
 public:
  explicit DpdkTransport(const TransportRequest& request)
      : switches_(request.switches), stack_(OpenStacks::get(request)) {
    for (const wire::Endpoint& each : switches_) stack_->next_hop(each.address);
    stack_->attach(socket_);
  }
  ~DpdkTransport() override { stack_->detach(socket_); }

  size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
    return stack_->send(socket_, to, packets);
  }

  Limits limits(const wire::Endpoint& /*to*/) const override {
    const Device::Facts& facts = stack_->device().facts();
    return {facts.mtu, facts.receive_packets / static_cast<uint32_t>(switches_.size()),
            facts.may_fill_path};
  }

  size_t receive(Receiver& receiver) override { return stack_->receive(socket_, receiver); }
  void sleep(Duration span) override { stack_->sleep(socket_, watched_, span); }
  void wake() override { socket_.doorbell.ring(); }
  Duration spin() const override { return std::chrono::microseconds(300); }
  bool wakes() const override { return stack_->device().facts().wakes; }
  std::optional<std::string> breakdown() const override { return stack_->device().breakdown(); }
  const char* name() const override { return "dpdk"; }

  std::string describe() const override {
    const Device::Facts& facts = stack_->device().facts();
    return fmt::format("{} as {} (MTU {})", facts.description, to_string(stack_->address()),
                       facts.mtu);
  }

 private:
  const std::vector<wire::Endpoint> switches_;
  const std::shared_ptr<UdpStack> stack_;
  UdpStack::Socket socket_;
  std::vector<pollfd> watched_;
};

}  // namespace
}  // namespace weir::host

extern "C" WEIR_API const weir::host::TransportModule weir_transport_module{
    WEIR_VERSION, weir::host::open_or_explain<weir::host::DpdkTransport>};
