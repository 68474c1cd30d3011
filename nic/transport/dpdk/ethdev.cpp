// A NIC, or any other DPDK port, with one queue each way.
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <array>
#include <utility>

#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/transport/dpdk/device.hpp"
#include "nic/transport/dpdk/eal.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

constexpr unsigned kMbufs = 4095;
constexpr unsigned kCachedMbufs = 256;
// Poll-mode drivers wake nobody, so naps grow for as long as nothing comes.
constexpr Duration kShortestNap = std::chrono::microseconds(20);
constexpr Duration kLongestNap = std::chrono::milliseconds(1);

// The threads that drive the port are not DPDK's. Posing as lcore 0, one at a time, gives them that
// lcore's cache in our own pool, whose mbufs are still in the CPU's cache.
class AsLcore {
 public:
  AsLcore() : own_(std::exchange(RTE_PER_LCORE(_lcore_id), 0U)) {}
  ~AsLcore() { RTE_PER_LCORE(_lcore_id) = own_; }

 private:
  unsigned own_;
};

class Ethdev final : public Device {
 public:
  explicit Ethdev(const EthdevAddress& address);

  const Facts& facts() const override { return facts_; }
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
  void check(int result, const char* step) const;
  void configure(uint32_t mtu);

  Facts facts_;
  uint16_t port_ = RTE_MAX_ETHPORTS;
  rte_mempool* pool_ = nullptr;
  std::array<rte_mbuf*, kBurst> sending_{};
  std::array<rte_mbuf*, kBurst> received_{};
  uint16_t received_count_ = 0;
  Duration nap_{};
};

Ethdev::Ethdev(const EthdevAddress& address) : facts_{.description = address.device} {
  start_eal(address);
  const std::string name = address.device.substr(0, address.device.find(','));
  const auto found = dpdk::match_ethdev(name);
  if (!found) {
    throw Error(
        WEIR_ERR_TRANSPORT,
        fmt::format("DPDK found no port '{}'. {}`weir doctor` checks drivers and permissions.",
                    name, eal_log()));
  }
  port_ = *found;
  configure(address.mtu);
  const auto [mac, rx_descriptors] = dpdk::start_ethdev(
      port_, 1, pool_, [this](int result, const char* step) { check(result, step); });
  facts_.mac = mac;
  facts_.receive_packets = rx_descriptors / 2;
}

void Ethdev::check(int result, const char* step) const {
  if (result >= 0) return;
  throw Error(WEIR_ERR_TRANSPORT,
              fmt::format("cannot {} port '{}': {}. {}", step, facts_.description,
                          rte_strerror(-result), eal_log()));
}

void Ethdev::configure(uint32_t mtu) {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(port_, &info), "query");
  rte_eth_conf settings{};
  // Virtual devices claim 1500 bytes whatever their arguments let them carry.
  settings.rxmode.mtu = info.max_rx_pktlen <= RTE_ETHER_MAX_VLAN_FRAME_LEN ? RTE_ETHER_MTU : mtu;
  settings.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
  settings.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
  check(rte_eth_dev_configure(port_, 1, 1, &settings), "configure");

  const auto room = static_cast<uint16_t>(RTE_PKTMBUF_HEADROOM + 128 +
                                          std::max(2048U, mtu + wire::link_bytes(1) + 64));
  pool_ = rte_mempool_lookup("weir_host");
  if (pool_ == nullptr) {
    pool_ = rte_pktmbuf_pool_create("weir_host", kMbufs, kCachedMbufs, 0, room, SOCKET_ID_ANY);
  }
  check(pool_ != nullptr ? 0 : -rte_errno, "get memory (hugepages) for");
  facts_.mtu = mtu;
  facts_.fills_checksums = settings.txmode.offloads != 0;
}

size_t Ethdev::reserve(std::span<std::byte*> frames) {
  const AsLcore lcore;
  const auto count = static_cast<unsigned>(frames.size());
  if (rte_pktmbuf_alloc_bulk(pool_, sending_.data(), count) != 0) return 0;
  for (size_t i = 0; i < count; ++i) frames[i] = rte_pktmbuf_mtod(sending_[i], std::byte*);
  return count;
}

size_t Ethdev::commit(std::span<const uint32_t> lengths) {
  const AsLcore lcore;
  const auto count = static_cast<uint16_t>(lengths.size());
  for (size_t i = 0; i < count; ++i) {
    sending_[i]->pkt_len = sending_[i]->data_len = static_cast<uint16_t>(lengths[i]);
    const auto* const frame = rte_pktmbuf_mtod(sending_[i], const std::byte*);
    if (facts_.fills_checksums &&
        wire::load<wire::EthernetHeader>(frame).type == wire::kEtherTypeIpv4) {
      dpdk::offload_udp_checksum(*sending_[i], wire::link_bytes(0));
    }
  }
  const uint16_t sent = rte_eth_tx_burst(port_, 0, sending_.data(), count);
  rte_pktmbuf_free_bulk(sending_.data() + sent, count - sent);
  nap_ = {};
  return sent;
}

size_t Ethdev::receive(std::span<Frame, kBurst> frames) {
  const AsLcore lcore;
  received_count_ = rte_eth_rx_burst(port_, 0, received_.data(), kBurst);
  for (size_t i = 0; i < received_count_; ++i) {
    const rte_mbuf* mbuf = received_[i];
    frames[i] = {{rte_pktmbuf_mtod(mbuf, const std::byte*), mbuf->data_len},
                 dpdk::has_verified_checksum(*mbuf)};
  }
  if (received_count_ != 0) nap_ = {};
  return received_count_;
}

void Ethdev::release() {
  const AsLcore lcore;
  rte_pktmbuf_free_bulk(received_.data(), std::exchange(received_count_, 0));
}

}  // namespace

std::unique_ptr<Device> open_ethdev(const EthdevAddress& address) {
  return std::make_unique<Ethdev>(address);
}

}  // namespace weir::host
