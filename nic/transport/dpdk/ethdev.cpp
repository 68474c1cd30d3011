// A NIC, or any other DPDK port, with a pair of queues for each thread.
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <array>
#include <utility>

#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/dpdk/flow.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/transport/dpdk/device.hpp"
#include "nic/transport/dpdk/eal.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

constexpr unsigned kMbufsPerQueue = 2 * dpdk::kDescriptors + 512;  // Both rings, and a cache.
constexpr unsigned kCachedMbufs = 256;
// Poll-mode drivers wake nobody, so naps grow for as long as nothing comes.
constexpr Duration kShortestNap = std::chrono::microseconds(20);
constexpr Duration kLongestNap = std::chrono::milliseconds(1);

// The threads that drive the port are not DPDK's. Posing as the lcore of a queue's number, one at a
// time, gives them that lcore's cache in our own pool, whose mbufs are still in the CPU's cache.
class AsLcore {
 public:
  explicit AsLcore(unsigned queue) : own_(std::exchange(RTE_PER_LCORE(_lcore_id), queue)) {}
  ~AsLcore() { RTE_PER_LCORE(_lcore_id) = own_; }

 private:
  unsigned own_;
};

// A port that has been started.
class Ethdev {
 public:
  Ethdev(const EthdevAddress& address, uint16_t queues);

  const Device::Facts& facts() const { return facts_; }
  uint16_t port() const { return port_; }
  rte_mempool* pool() const { return pool_; }

 private:
  void check(int result, const char* step) const;
  void configure(uint32_t mtu, uint16_t queues);

  Device::Facts facts_;
  uint16_t port_ = RTE_MAX_ETHPORTS;
  rte_mempool* pool_ = nullptr;
};

class Queue final : public Device {
 public:
  Queue(const Ethdev& ethdev, uint16_t queue)
      : facts_(ethdev.facts()), port_(ethdev.port()), queue_(queue), pool_(ethdev.pool()) {}

  const Facts& facts() const override { return facts_; }
  std::shared_ptr<void> steer(uint16_t udp_port) override;
  size_t reserve(std::span<std::byte*> frames) override;
  size_t commit(std::span<const uint32_t> lengths) override;
  size_t receive(std::span<Frame, kBurst> frames) override;
  void release() override;
  Duration prepare_sleep(std::vector<pollfd>& /*watched*/) override {
    return nap_ = std::clamp(nap_ + nap_ / 4, kShortestNap, kLongestNap);
  }
  void finish_sleep() override {}
  std::optional<std::string> breakdown() const override { return std::nullopt; }

 private:
  const Facts facts_;
  const uint16_t port_;
  const uint16_t queue_;
  rte_mempool* const pool_;
  std::array<rte_mbuf*, kBurst> sending_{};
  std::array<rte_mbuf*, kBurst> received_{};
  uint16_t received_count_ = 0;
  Duration nap_{};
};

Ethdev::Ethdev(const EthdevAddress& address, uint16_t queues)
    : facts_{.may_fill_path = true, .description = address.device} {
  start_eal(address, queues);
  const std::string name = address.device.substr(0, address.device.find(','));
  const auto found = dpdk::match_ethdev(name);
  if (!found) {
    throw Error(
        WEIR_ERR_TRANSPORT,
        fmt::format("DPDK found no port '{}'. {}`weir doctor` checks drivers and permissions.",
                    name, eal_log()));
  }
  port_ = *found;
  configure(address.mtu, queues);
  const auto [mac, rx_descriptors] = dpdk::start_ethdev(
      port_, queues, pool_, [this](int result, const char* step) { check(result, step); });
  facts_.mac = mac;
  facts_.receive_packets = rx_descriptors / 2;
}

void Ethdev::check(int result, const char* step) const {
  if (result >= 0) return;
  throw Error(WEIR_ERR_TRANSPORT,
              fmt::format("cannot {} port '{}': {}. {}", step, facts_.description,
                          rte_strerror(-result), eal_log()));
}

void Ethdev::configure(uint32_t mtu, uint16_t queues) {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(port_, &info), "query");
  if (const auto most = std::min(info.max_rx_queues, info.max_tx_queues); queues > most) {
    throw Error(WEIR_ERR_TRANSPORT,
                fmt::format("WEIR_THREADS is {}, but port '{}' has queues for only {}", queues,
                            facts_.description, most));
  }
  rte_eth_conf settings{};
  // Virtual devices claim 1500 bytes whatever their arguments let them carry.
  settings.rxmode.mtu = info.max_rx_pktlen <= RTE_ETHER_MAX_VLAN_FRAME_LEN ? RTE_ETHER_MTU : mtu;
  settings.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
  settings.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
  check(rte_eth_dev_configure(port_, queues, queues, &settings), "configure");

  const auto room = static_cast<uint16_t>(RTE_PKTMBUF_HEADROOM + 128 +
                                          std::max(2048U, mtu + wire::link_bytes(1) + 64));
  pool_ = rte_mempool_lookup("weir_host");
  if (pool_ == nullptr) {
    pool_ = rte_pktmbuf_pool_create("weir_host", queues * kMbufsPerQueue, kCachedMbufs, 0, room,
                                    SOCKET_ID_ANY);
  }
  check(pool_ != nullptr ? 0 : -rte_errno, "get memory (hugepages) for");
  facts_.mtu = mtu;
  facts_.fills_checksums = settings.txmode.offloads != 0;
}

// DPDK serialises calls about flow rules.
std::shared_ptr<void> Queue::steer(uint16_t udp_port) {
  if (queue_ == 0) return nullptr;
  rte_flow* const rule = dpdk::steer_udp(port_, {.destination_port = udp_port}, queue_);
  if (rule == nullptr) {
    throw Error(
        WEIR_ERR_TRANSPORT,
        fmt::format("port '{}' takes no flow rule for a thread's queue, so WEIR_THREADS must be 1",
                    facts_.description));
  }
  return {rule, [port = port_](rte_flow* made) {
            rte_flow_error error{};
            rte_flow_destroy(port, made, &error);
          }};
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
  received_count_ = rte_eth_rx_burst(port_, queue_, received_.data(), kBurst);
  for (size_t i = 0; i < received_count_; ++i) {
    const rte_mbuf* mbuf = received_[i];
    frames[i] = {{rte_pktmbuf_mtod(mbuf, const std::byte*), mbuf->data_len},
                 dpdk::has_verified_checksum(*mbuf)};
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
  const Ethdev ethdev(address, queues);
  std::vector<std::unique_ptr<Device>> all;
  for (uint16_t queue = 0; queue < queues; ++queue)
    all.push_back(std::make_unique<Queue>(ethdev, queue));
  return all;
}

}  // namespace weir::host
