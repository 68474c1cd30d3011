#include "tests/ethdev/fake_ethdev.hpp"

#include <dlfcn.h>
#include <net/if.h>
#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <map>
#include <mutex>
#include <type_traits>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/socket/kernel_interface.hpp"
#include "tests/ethdev/flow_table.hpp"
#include "tests/ethdev/rings.hpp"

namespace weir::test {

struct FakeEthdev::State {
  struct Queue {
    State* nic = nullptr;
    uint16_t number = 0;
    RxRing rx;
    TxRing tx;
  };

  uint32_t mtu() const {
    return model.kernel_interface.empty() ? own_mtu : KernelInterface(model.kernel_interface).mtu();
  }
  int set_mtu(uint32_t wanted) {
    own_mtu = wanted;
    if (mtu() == wanted) return 0;
    ifreq request{};
    model.kernel_interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_mtu = static_cast<int>(wanted);
    const Descriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return ioctl(any.get(), SIOCSIFMTU, &request) == 0 ? 0 : -errno;
  }

  std::optional<uint16_t> queue_for(wire::Bytes frame) const {
    if (!is_started) return std::nullopt;
    const auto flow = Flow::of(frame);
    if (const auto ruled = flow ? rules.queue_for(*flow) : std::nullopt) return ruled;
    const auto destination = wire::load<wire::Mac>(frame.data());
    if (is_isolated ||
        !(is_promiscuous || destination == mac || destination == wire::kBroadcastMac)) {
      return std::nullopt;
    }
    return flow && uses_rss ? flow->hash() % queues.size() : 0;
  }

  uint64_t checksum_flags(wire::Bytes frame) const {
    wire::Ipv4Packet packet;
    if (!verifies_checksums || !Flow::of(frame) ||
        wire::parse_ipv4_packet(frame.subspan(wire::parse_link(frame)->bytes), packet) !=
            wire::Ipv4Status::kGood) {
      return 0;
    }
    const auto field = wire::load<uint16_t>(&packet.payload[offsetof(wire::UdpHeader, checksum)]);
    if (field == 0 || wire::has_intact_payload(packet)) return RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    return model.passes_unfinished_checksums && field == wire::fold(packet.header.pseudo_sum())
               ? RTE_MBUF_F_RX_L4_CKSUM_NONE
               : RTE_MBUF_F_RX_L4_CKSUM_BAD;
  }

  NicModel model;
  std::string name;

  std::mutex mutex;  // Guards the rest.
  std::deque<Queue> queues;
  std::vector<void*> queue_pointers;  // What DPDK passes to the burst functions.
  bool is_started = false;
  bool is_isolated = false;
  bool is_promiscuous = false;
  bool uses_rss = false;
  bool verifies_checksums = false;
  wire::Mac mac;
  uint32_t own_mtu = RTE_ETHER_MTU;
  FlowTable rules;
  uint64_t missed = 0;
  std::function<void(uint16_t)> before_rx_burst;
  std::function<void(const Frame&)> to_kernel;
};

namespace {

using State = FakeEthdev::State;
using NewMac = NicModel::NewMac;

// By name. Only the test's thread makes and destroys devices, and only while none is open.
std::map<std::string, State*>& fakes() {
  static auto* const all = new std::map<std::string, State*>;
  return *all;
}

State* find_fake(uint16_t port) {
  std::array<char, RTE_ETH_NAME_MAX_LEN> name{};
  if (fakes().empty() || rte_eth_dev_get_name_by_port(port, name.data()) != 0) return nullptr;
  const auto found = fakes().find(name.data());
  return found == fakes().end() ? nullptr : found->second;
}

uint16_t rx_burst(void* data, rte_mbuf** frames, uint16_t count) {
  auto& queue = *static_cast<State::Queue*>(data);
  std::unique_lock lock(queue.nic->mutex);
  if (const auto hook = queue.nic->before_rx_burst) {
    lock.unlock();
    hook(queue.number);
    lock.lock();
  }
  return queue.rx.read({frames, count});
}

uint16_t tx_burst(void* data, rte_mbuf** frames, uint16_t count) {
  auto& queue = *static_cast<State::Queue*>(data);
  const std::lock_guard lock(queue.nic->mutex);
  return queue.tx.write({frames, count});
}

// DPDK's releases differ in the type that this returns.
std::invoke_result_t<eth_rx_queue_count_t, void*> rx_queue_count(void* data) {
  auto& queue = *static_cast<State::Queue*>(data);
  const std::lock_guard lock(queue.nic->mutex);
  return queue.rx.waiting();
}

}  // namespace

FakeEthdev::FakeEthdev(const NicModel& model) : state_(std::make_unique<State>()) {
  static int made = 0;
  state_->model = model;
  state_->name = "net_null_fake" + std::to_string(made++);
  state_->mac = model.mac;
  fakes()[state_->name] = state_.get();
}

FakeEthdev::~FakeEthdev() { fakes().erase(state_->name); }

const std::string& FakeEthdev::device() const { return state_->name; }

void FakeEthdev::deliver(std::span<const Frame> frames) {
  State& nic = *state_;
  const std::lock_guard lock(nic.mutex);
  const uint32_t mtu = nic.mtu();
  for (const Frame& frame : frames) {
    if (frame.size() > wire::link_bytes(1) + mtu) continue;
    if (const auto queue = nic.queue_for(frame)) {
      if (!nic.queues[*queue].rx.write(frame, nic.checksum_flags(frame))) ++nic.missed;
    } else if (nic.to_kernel) {
      nic.to_kernel(frame);
    }
  }
}

void FakeEthdev::on_kernel_frame(std::function<void(const Frame&)> hook) {
  const std::lock_guard lock(state_->mutex);
  state_->to_kernel = std::move(hook);
}

bool FakeEthdev::is_promiscuous() const {
  const std::lock_guard lock(state_->mutex);
  return state_->is_promiscuous;
}

std::optional<FakeEthdev::Frame> FakeEthdev::take() {
  const std::lock_guard lock(state_->mutex);
  for (State::Queue& queue : state_->queues) {
    if (auto frame = queue.tx.send()) return frame;
  }
  return std::nullopt;
}

size_t FakeEthdev::flow_rules() const {
  const std::lock_guard lock(state_->mutex);
  return state_->rules.size();
}

uint64_t FakeEthdev::missed() const {
  const std::lock_guard lock(state_->mutex);
  return state_->missed;
}

size_t FakeEthdev::rx_waiting(uint16_t queue) const {
  const std::lock_guard lock(state_->mutex);
  return state_->queues.at(queue).rx.waiting();
}

void FakeEthdev::before_rx_burst(std::function<void(uint16_t)> hook) {
  const std::lock_guard lock(state_->mutex);
  state_->before_rx_burst = std::move(hook);
}

// Declares DPDK's own function as __real_NAME, and begins the one that takes its place.
#ifdef WEIR_PRELOAD
#define WEIR_WRAP(result, name)                                                                   \
  static const auto __real_##name = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)); \
  extern "C" __attribute__((visibility("default"))) result name
#else
#define WEIR_WRAP(result, name)            \
  extern "C" decltype(name) __real_##name; \
  extern "C" decltype(name) __wrap_##name; \
  extern "C" result __wrap_##name
#endif

// NOLINTBEGIN(readability-identifier-naming): the linker's names.
WEIR_WRAP(int, rte_eth_dev_info_get)(uint16_t port, rte_eth_dev_info* info) {
  const int result = __real_rte_eth_dev_info_get(port, info);
  if (const State* const nic = find_fake(port)) {
    info->driver_name = nic->model.driver;
    info->max_rx_queues = info->max_tx_queues = nic->model.queues;
    info->if_index = if_nametoindex(nic->model.kernel_interface.c_str());
    info->max_mtu = 9600;
    info->rx_desc_lim.nb_max = info->tx_desc_lim.nb_max = nic->model.max_descriptors;
    info->rx_offload_capa = nic->model.offloads_checksums ? RTE_ETH_RX_OFFLOAD_UDP_CKSUM : 0;
    info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS |
                            (nic->model.offloads_checksums ? RTE_ETH_TX_OFFLOAD_UDP_CKSUM : 0);
    if (!nic->model.has_rss) info->flow_type_rss_offloads = 0;
  }
  return result;
}

WEIR_WRAP(const rte_bus*, rte_dev_bus)(const rte_device* device) {
  return fakes().contains(rte_dev_name(device)) ? rte_bus_find_by_name("pci")
                                                : __real_rte_dev_bus(device);
}

WEIR_WRAP(int, rte_eth_dev_adjust_nb_rx_tx_desc)(uint16_t port, uint16_t* rx, uint16_t* tx) {
  const State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_eth_dev_adjust_nb_rx_tx_desc(port, rx, tx);
  for (uint16_t* const count : {rx, tx}) *count = std::min(*count, nic->model.max_descriptors);
  return 0;
}

WEIR_WRAP(int, rte_eth_dev_set_mtu)(uint16_t port, uint16_t mtu) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_eth_dev_set_mtu(port, mtu);
  const std::lock_guard lock(nic->mutex);
  return nic->queues.empty() ? -EINVAL : nic->set_mtu(mtu);
}

WEIR_WRAP(int, rte_eth_macaddr_get)(uint16_t port, rte_ether_addr* address) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_eth_macaddr_get(port, address);
  const std::lock_guard lock(nic->mutex);
  wire::store(address, nic->mac);
  return 0;
}

WEIR_WRAP(int, rte_eth_dev_default_mac_addr_set)(uint16_t port, rte_ether_addr* address) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_eth_dev_default_mac_addr_set(port, address);
  if (nic->model.new_mac == NewMac::kUnsupported) return -ENOTSUP;
  if (nic->model.new_mac == NewMac::kRefuses) return -EIO;
  if (nic->model.new_mac == NewMac::kRefusesSilently) return 0;
  const std::lock_guard lock(nic->mutex);
  nic->mac = wire::load<wire::Mac>(address);
  return 0;
}

WEIR_WRAP(int, rte_eth_dev_mac_addr_add)(uint16_t port, rte_ether_addr* address, uint32_t pool) {
  const State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_eth_dev_mac_addr_add(port, address, pool);
  if (nic->model.new_mac == NewMac::kUnsupported) return -ENOTSUP;
  return nic->model.new_mac == NewMac::kTakes ? 0 : -EIO;
}

WEIR_WRAP(int, rte_eth_promiscuous_enable)(uint16_t port) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_eth_promiscuous_enable(port);
  if (nic->model.feigns_promiscuous_mode) return 0;
  const std::lock_guard lock(nic->mutex);
  nic->is_promiscuous = nic->model.has_promiscuous_mode;
  return nic->is_promiscuous ? 0 : -ENOTSUP;
}

WEIR_WRAP(int, rte_flow_isolate)(uint16_t port, int set, rte_flow_error* error) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_flow_isolate(port, set, error);
  const std::lock_guard lock(nic->mutex);
  if (nic->model.kernel_interface.empty()) return -ENOSYS;
  if (nic->is_started) return -EBUSY;
  nic->is_isolated = set != 0;
  return 0;
}

WEIR_WRAP(int, rte_eth_dev_configure)
(uint16_t port, uint16_t rx_queues, uint16_t tx_queues, const rte_eth_conf* conf) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_eth_dev_configure(port, rx_queues, tx_queues, conf);
  if (rx_queues != tx_queues || rx_queues > nic->model.queues) return -EINVAL;
  const std::lock_guard lock(nic->mutex);
  nic->uses_rss = conf->rxmode.mq_mode == RTE_ETH_MQ_RX_RSS;
  nic->verifies_checksums = (conf->rxmode.offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM) != 0;
  if (const int result = nic->model.configures_mtu ? nic->set_mtu(conf->rxmode.mtu) : 0)
    return result;
  nic->queues.clear();
  nic->queue_pointers.clear();
  for (uint16_t number = 0; number < rx_queues; ++number) {
    nic->queue_pointers.push_back(&nic->queues.emplace_back(State::Queue{nic, number}));
  }
  const rte_eth_conf plain{};
  return __real_rte_eth_dev_configure(port, rx_queues, tx_queues, &plain);
}

WEIR_WRAP(int, rte_eth_rx_queue_setup)
(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned node, const rte_eth_rxconf* conf,
 rte_mempool* pool) {
  const int result = __real_rte_eth_rx_queue_setup(port, queue, descriptors, node, conf, pool);
  State* const nic = find_fake(port);
  if (result != 0 || nic == nullptr) return result;
  const std::lock_guard lock(nic->mutex);
  return nic->queues[queue].rx.set_up(descriptors, *pool, nic->model.buffer_unit) ? 0 : -ENOMEM;
}

WEIR_WRAP(int, rte_eth_tx_queue_setup)
(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned node, const rte_eth_txconf* conf) {
  const int result = __real_rte_eth_tx_queue_setup(port, queue, descriptors, node, conf);
  State* const nic = find_fake(port);
  if (result != 0 || nic == nullptr) return result;
  const std::lock_guard lock(nic->mutex);
  nic->queues[queue].tx.set_up(descriptors);
  return 0;
}

WEIR_WRAP(int, rte_eth_dev_start)(uint16_t port) {
  const int result = __real_rte_eth_dev_start(port);
  State* const nic = find_fake(port);
  if (result != 0 || nic == nullptr) return result;
  auto& calls = rte_eth_fp_ops[port];
  calls.rx_pkt_burst = rx_burst;
  calls.tx_pkt_burst = tx_burst;
  if (nic->model.counts_rx_descriptors) calls.rx_queue_count = rx_queue_count;
  calls.rxq.data = calls.txq.data = nic->queue_pointers.data();
  const std::lock_guard lock(nic->mutex);
  nic->is_started = true;
  return 0;
}

WEIR_WRAP(int, rte_eth_dev_stop)(uint16_t port) {
  if (State* const nic = find_fake(port)) {
    const std::lock_guard lock(nic->mutex);
    nic->is_started = false;
    nic->queues.clear();
    nic->rules.clear();
  }
  return __real_rte_eth_dev_stop(port);
}

WEIR_WRAP(int, rte_eth_stats_get)(uint16_t port, rte_eth_stats* stats) {
  const int result = __real_rte_eth_stats_get(port, stats);
  if (State* const nic = find_fake(port)) {
    const std::lock_guard lock(nic->mutex);
    stats->imissed = nic->missed;
  }
  return result;
}

WEIR_WRAP(rte_flow*, rte_flow_create)
(uint16_t port, const rte_flow_attr* attributes, const rte_flow_item* pattern,
 const rte_flow_action* actions, rte_flow_error* error) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_flow_create(port, attributes, pattern, actions, error);
  const std::lock_guard lock(nic->mutex);
  rte_flow* const flow = nic->rules.size() < nic->model.flow_rules
                             ? nic->rules.add(*attributes, pattern, actions, nic->queues.size())
                             : nullptr;
  if (flow == nullptr) {
    rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, "rule refused");
  }
  return flow;
}

WEIR_WRAP(int, rte_flow_destroy)(uint16_t port, rte_flow* flow, rte_flow_error* error) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_flow_destroy(port, flow, error);
  const std::lock_guard lock(nic->mutex);
  return nic->rules.remove(flow) ? 0 : -ENOENT;
}

WEIR_WRAP(int, rte_flow_flush)(uint16_t port, rte_flow_error* error) {
  State* const nic = find_fake(port);
  if (nic == nullptr) return __real_rte_flow_flush(port, error);
  const std::lock_guard lock(nic->mutex);
  nic->rules.clear();
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace weir::test
