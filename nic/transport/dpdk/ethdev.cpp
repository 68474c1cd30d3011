// A NIC, or any other DPDK port, with a pair of queues for each thread.
#include <netinet/in.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>
#include <utility>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/checksum.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/dpdk/flow.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/transport/dpdk/device.hpp"
#include "nic/transport/dpdk/eal.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/fork_guard.hpp"

namespace weir::host {
namespace {

constexpr unsigned kMbufsPerQueue = 2 * dpdk::kDescriptors + 512;  // Both rings, and a cache.
constexpr unsigned kCachedMbufs = 256;
// Poll-mode drivers wake nobody, so a rank naps outside its calls, or if it shares its processor.
// The naps grow for as long as nothing comes.
constexpr Duration kShortestPollGap = std::chrono::microseconds(20);
constexpr Duration kLongestPollGap = std::chrono::milliseconds(1);

// The threads that drive the port are not DPDK's. Posing as the lcore of a queue's number, one at a
// time, gives them that lcore's cache in our own pool, whose mbufs are still in the CPU's cache.
class AsLcore {
 public:
  explicit AsLcore(unsigned queue) : own_(std::exchange(RTE_PER_LCORE(_lcore_id), queue)) {}
  ~AsLcore() { RTE_PER_LCORE(_lcore_id) = own_; }

 private:
  unsigned own_;
};

class Queue final : public Device {
 public:
  Queue(const dpdk::Ethdev& ethdev, uint16_t queue, Facts facts, wire::Ipv4 address,
        rte_mempool* pool)
      : ethdev_(ethdev),
        facts_(std::move(facts)),
        address_(address),
        port_(ethdev.id()),
        queue_(queue),
        pool_(pool) {}

  const Facts& facts() const override { return facts_; }
  std::optional<std::shared_ptr<void>> steer(uint16_t udp_port) override;
  size_t reserve(std::span<std::byte*> frames) override;
  size_t commit(std::span<const uint32_t> lengths) override;
  size_t receive(std::span<Frame, kBurst> frames) override;
  void release() override;
  Duration prepare_sleep(std::vector<pollfd>& /*watched*/) override {
    return nap_ = std::clamp(nap_ + nap_ / 4, kShortestPollGap, kLongestPollGap);
  }
  void finish_sleep() override {}
  std::optional<std::string> breakdown() const override { return std::nullopt; }

 private:
  const dpdk::Ethdev& ethdev_;
  const Facts facts_;
  const wire::Ipv4 address_;
  const uint16_t port_;
  const uint16_t queue_;
  rte_mempool* const pool_;
  std::array<rte_mbuf*, kBurst> sending_{};
  std::array<rte_mbuf*, kBurst> received_{};
  uint16_t received_count_ = 0;
  Duration nap_{};
};

// A device stays probed for as long as the process lives, since its threads may outlive main.
struct Probed {
  const pid_t process = getpid();
  std::map<std::string, dpdk::Ethdev> devices;
};

Probed& probed() {
  static auto* const all = new Probed;
  return *all;
}

dpdk::Ethdev& find_ethdev(const std::string& arguments) {
  return probed().devices.try_emplace(arguments, arguments).first->second;
}

// This runs after the program's own atexit handlers, which may still make calls.
[[gnu::destructor]] void release_mtus() {
  if (probed().process != getpid()) return;
  for (auto& [arguments, device] : probed().devices) device.release_mtu();
}

// Intel's drivers use only whole KiB of a buffer.
rte_mempool* make_pool(uint32_t mtu, uint16_t queues, size_t rx_rings) {
  constexpr uint32_t kSpareBytes = 64;  // For a CRC, more tags, or virtio's header.
  const uint32_t frame_bytes = std::max(2048U, mtu + wire::link_bytes(1) + kSpareBytes);
  const auto room = static_cast<uint16_t>(RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(frame_bytes, 1024));
  const std::string name = fmt::format("weir_host_{}_{}", room, queues);
  rte_mempool* pool = rte_mempool_lookup(name.c_str());
  if (pool == nullptr) {
    pool = rte_pktmbuf_pool_create(name.c_str(), queues * rx_rings * kMbufsPerQueue, kCachedMbufs,
                                   0, room, SOCKET_ID_ANY);
  }
  if (pool != nullptr) return pool;
  throw std::runtime_error(
      fmt::format("cannot get memory (hugepages): {}", rte_strerror(rte_errno)));
}

std::vector<std::unique_ptr<Device>> open_queues(const EthdevAddress& address, uint16_t queues) {
  dpdk::Ethdev& ethdev = find_ethdev(address.device);
  const dpdk::Capabilities& can = ethdev.capabilities();
  if (queues > can.queues) {
    throw std::runtime_error(
        fmt::format("WEIR_THREADS is {}, but it has queues for only {}", queues, can.queues));
  }
  // With another address than the kernel's, we must answer ARP, and so take the whole NIC.
  const bool is_isolated = can.shares_nic() && can.kernel->has(address.address.address);
  ethdev.configure({.queues = queues, .mtu = address.mtu, .is_isolated = is_isolated});
  rte_mempool* const pool =
      make_pool(ethdev.mtu(), queues, std::max<size_t>(ethdev.members().size(), 1));
  ethdev.start(pool);

  const Device::Facts facts{.mac = ethdev.mac(),
                            .mtu = address.mtu,
                            .receive_packets = ethdev.rx_descriptors() / 2U,
                            .may_fill_path = true,
                            .wakes = false,
                            .fills_checksums = can.fills_checksums,
                            .description = address.device,
                            .arp_interface = is_isolated ? can.kernel : std::nullopt};
  std::vector<std::unique_ptr<Device>> all;
  all.reserve(queues);
  for (uint16_t queue = 0; queue < queues; ++queue) {
    all.push_back(std::make_unique<Queue>(ethdev, queue, facts, address.address.address, pool));
  }
  return all;
}

// DPDK serialises calls about flow rules.
std::optional<std::shared_ptr<void>> Queue::steer(uint16_t udp_port) {
  if (queue_ == 0 && !facts_.arp_interface) return nullptr;
  dpdk::UdpMatch match{.destination_port = udp_port};
  // A socket keeps the kernel, and other ranks on the NIC, from using the port too.
  std::shared_ptr<PrivateDescriptor> claim;
  if (facts_.arp_interface) {
    match.destination = address_;
    claim = std::make_shared<PrivateDescriptor>(
        Descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
    const sockaddr_in own{AF_INET, htons(udp_port), {htonl(address_.value)}};
    if (bind(claim->get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) != 0) {
      if (errno == EADDRINUSE) return std::nullopt;
      throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot reserve a UDP port");
    }
  }
  rte_flow* const rule = dpdk::steer_udp(port_, match, queue_);
  if (rule == nullptr) {
    throw Error(WEIR_ERR_TRANSPORT,
                fmt::format("port '{}' takes no flow rule{}", facts_.description,
                            queue_ == 0 ? ", so it cannot be shared with the kernel"
                                        : " for a thread's queue, so WEIR_THREADS must be 1"));
  }
  return std::shared_ptr<void>(rule, [port = port_, claim](rte_flow* made) {
    rte_flow_error error{};
    rte_flow_destroy(port, made, &error);
  });
}

size_t Queue::reserve(std::span<std::byte*> frames) {
  const AsLcore lcore(queue_);
  const auto count = static_cast<unsigned>(frames.size());
  if (rte_pktmbuf_alloc_bulk(pool_, sending_.data(), count) != 0) return 0;
  for (size_t i = 0; i < count; ++i) frames[i] = rte_pktmbuf_mtod(sending_[i], std::byte*);
  return count;
}

size_t Queue::commit(std::span<const uint32_t> lengths) {
  const AsLcore lcore(queue_);
  const auto count = static_cast<uint16_t>(lengths.size());
  for (size_t i = 0; i < count; ++i) {
    sending_[i]->pkt_len = sending_[i]->data_len = static_cast<uint16_t>(lengths[i]);
    const auto* const frame = rte_pktmbuf_mtod(sending_[i], const std::byte*);
    if (facts_.fills_checksums &&
        wire::load<wire::EthernetHeader>(frame).type == wire::kEtherTypeIpv4) {
      dpdk::offload_udp_checksum(*sending_[i], wire::link_bytes(0));
    }
  }
  const uint16_t sent = rte_eth_tx_burst(port_, queue_, sending_.data(), count);
  rte_pktmbuf_free_bulk(sending_.data() + sent, count - sent);
  nap_ = {};
  return sent;
}

size_t Queue::receive(std::span<Frame, kBurst> frames) {
  const AsLcore lcore(queue_);
  ethdev_.serve(queue_);
  received_count_ = rte_eth_rx_burst(port_, queue_, received_.data(), kBurst);
  for (size_t i = 0; i < received_count_; ++i) {
    rte_mbuf* const mbuf = received_[i];
    // e1000 fills only a power of two of a buffer, and chains the rest. A frame that is too long to
    // join is beyond the MTU, and its first part fails the check of its length.
    if (mbuf->nb_segs != 1) (void)rte_pktmbuf_linearize(mbuf);
    frames[i] = {{rte_pktmbuf_mtod(mbuf, const std::byte*), mbuf->data_len},
                 dpdk::has_verified_payload(*mbuf)};
  }
  if (received_count_ != 0) nap_ = {};
  return received_count_;
}

void Queue::release() {
  const AsLcore lcore(queue_);
  rte_pktmbuf_free_bulk(received_.data(), std::exchange(received_count_, 0));
}

}  // namespace

std::vector<std::unique_ptr<Device>> open_ethdev(const EthdevAddress& address, uint16_t queues) {
  start_eal(address, queues);
  try {
    return open_queues(address, queues);
  } catch (const std::runtime_error& error) {
    throw Error(WEIR_ERR_TRANSPORT,
                fmt::format("port '{}': {}. {}`weir doctor` checks drivers and permissions.",
                            dpdk::device_name(address.device), error.what(), eal_log()));
  }
}

}  // namespace weir::host
