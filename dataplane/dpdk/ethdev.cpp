#include "dataplane/dpdk/ethdev.hpp"

#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_flow.h>
#include <rte_version.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::dpdk {
namespace {

void check(int result, const std::string& what) {
  if (result < 0) {
    throw std::runtime_error(fmt::format("cannot {}: {}", what, rte_strerror(-result)));
  }
}

// Returns RTE_MAX_ETHPORTS if no probed port matches.
uint16_t find_port(const std::string& arguments) {
  uint16_t id = 0;
  const bool names_representor = !values_of(arguments, "representor").empty();
  const std::string name = device_name(arguments);
  if (!names_representor && rte_eth_dev_get_port_by_name(name.c_str(), &id) == 0) return id;
  rte_dev_iterator matches{};
  if (rte_eth_iterator_init(&matches, (names_representor ? arguments : name).c_str()) != 0) {
    return RTE_MAX_ETHPORTS;
  }
  id = rte_eth_iterator_next(&matches);
  if (id != RTE_MAX_ETHPORTS) rte_eth_iterator_cleanup(&matches);
  return id;
}

// NOLINTNEXTLINE(misc-no-recursion): a member's name has no members.
std::vector<Ethdev> open_members(const std::string& arguments) {
  std::vector<Ethdev> members;
  for (const std::string& member : bond_members(arguments)) members.emplace_back(member);
  return members;
}

// mlx5 gives the kernel's interface whatever MTU it is configured with, so never ask for less.
uint32_t kernels_mtu(const Ethdev& device) {
  const auto of = [](const Ethdev& each) {
    const Capabilities& can = each.capabilities();
    return can.shares_nic() ? std::min(can.kernel->mtu(), can.max_mtu) : 0;
  };
  uint32_t mtu = of(device);
  for (const Ethdev& member : device.members()) mtu = std::max(mtu, of(member));
  return mtu;
}

// Gives a bond's members the key that this release of DPDK knows.
std::string in_own_words(std::string arguments) {
  constexpr bool kSaysMember = RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0);
  const std::string known = kSaysMember ? ",member=" : ",slave=";
  const std::string other = kSaysMember ? ",slave=" : ",member=";
  for (size_t at = 0; is_bond(arguments) && (at = arguments.find(other)) != std::string::npos;) {
    arguments.replace(at, other.size(), known);
  }
  return arguments;
}

}  // namespace

Ethdev::Port::Port(const std::string& arguments) : id(find_port(arguments)) {
  if (id != RTE_MAX_ETHPORTS) return;
  if (rte_dev_probe(arguments.c_str()) == 0) id = find_port(arguments);
  if (id == RTE_MAX_ETHPORTS) {
    throw std::runtime_error("DPDK finds no Ethernet device in '" + arguments + "'");
  }
  was_probed = true;
}

Ethdev::Port::~Port() {
  rte_eth_dev_info info{};
  if (id == RTE_MAX_ETHPORTS || rte_eth_dev_info_get(id, &info) != 0) return;
  const bool has_siblings = rte_eth_find_next_of(0, info.device) != id ||
                            rte_eth_find_next_of(id + 1, info.device) != RTE_MAX_ETHPORTS;
  rte_eth_dev_stop(id);
  rte_eth_dev_close(id);
  if (was_probed && !has_siblings) rte_dev_remove(info.device);
}

// NOLINTNEXTLINE(misc-no-recursion): a member's name has no members.
Ethdev::Ethdev(const std::string& arguments)
    : members_(open_members(arguments)),
      port_(in_own_words(arguments)),
      name_(device_name(arguments)),
      speaks_lacp_(is_bond(arguments) &&
                   std::ranges::count(values_of(arguments, "mode"), "4") != 0),
      capabilities_(Capabilities::of(id())) {
  if (capabilities_.kernel) mtu_claim_ = std::make_unique<MtuClaim>(*capabilities_.kernel);
  if (!members_.empty()) join_members();
}

// A bond takes its members when it is first configured, and only then knows what they can all do.
void Ethdev::join_members() {
  rte_eth_conf plain{};
  plain.rxmode.mtu = kernels_mtu(*this);
  check(rte_eth_dev_configure(id(), 1, 1, &plain), "set up the bond");
  capabilities_ = Capabilities::of(id());
  for (const Ethdev& member : members_) {
    if (!Capabilities::of(member.id()).is_in_bond) {
      throw std::runtime_error("the bond refuses its member " + member.name());
    }
    capabilities_.max_mtu = std::min(capabilities_.max_mtu, member.capabilities().max_mtu);
  }
}

void Ethdev::configure(const Settings& settings) {
  const Capabilities& can = capabilities_;
  if (settings.mtu > can.max_mtu) {
    throw std::runtime_error(fmt::format("the device takes an MTU of at most {}, and not {}",
                                         can.max_mtu, settings.mtu));
  }
  queues_ = settings.queues;
  mtu_ = std::max(settings.mtu, kernels_mtu(*this));
  claim_mtu(mtu_);

  rte_eth_conf conf{};
  conf.rxmode.mtu = can.quirks.ignores_mtu ? RTE_ETHER_MTU : mtu_;
  if (can.verifies_checksums) conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
  if (can.fills_checksums) conf.txmode.offloads |= RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
  if (settings.sends_chains) conf.txmode.offloads |= RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  if (settings.uses_rss) {
    conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf.rx_adv_conf.rss_conf.rss_hf = can.rss_fields;
  }
  // DPDK then remembers the link's state. Asking a shared NIC waits for the kernel and firmware.
  conf.intr_conf.lsc = can.shares_nic() && can.has_link_interrupt;

  if (rte_flow_error error{}; settings.is_isolated) {
    check(rte_flow_isolate(id(), 1, &error), "share the NIC with the kernel");
  }
  check(rte_eth_dev_configure(id(), queues_, queues_, &conf),
        fmt::format("configure the device for an MTU of {}", mtu_));
  tell_mtu(mtu_);

  rx_descriptors_ = settings.rx_descriptors.value_or(kDescriptors);
  check(rte_eth_dev_adjust_nb_rx_tx_desc(id(), &rx_descriptors_, &tx_descriptors_),
        "size the device's queues");
}

// NOLINTNEXTLINE(misc-no-recursion): a member has no members.
void Ethdev::claim_mtu(uint32_t mtu) {
  if (mtu_claim_) mtu_claim_->will_raise_to(mtu);
  for (Ethdev& member : members_) member.claim_mtu(mtu);
}

// NOLINTNEXTLINE(misc-no-recursion): a member has no members.
void Ethdev::release_mtu() {
  if (mtu_claim_) mtu_claim_->release();
  for (Ethdev& member : members_) member.release_mtu();
}

// ENA, and mlx5 before DPDK 22.11.6, learn the MTU only from this call. Those that lack it take
// the MTU from the configuration.
void Ethdev::tell_mtu(uint32_t mtu) {
  const std::optional<KernelInterface>& kernel = capabilities_.kernel;
  if (capabilities_.quirks.ignores_mtu || (kernel && kernel->mtu() >= mtu)) return;
  const int result = rte_eth_dev_set_mtu(id(), static_cast<uint16_t>(mtu));
  if (result == -ENOTSUP) return;
  check(result, kernel ? fmt::format("raise the MTU of {} to {}", kernel->name(), mtu)
                       : fmt::format("give the device an MTU of {}", mtu));
}

void Ethdev::start(rte_mempool* pool) {
  // The driver's fill, TX and completion rings, and as much again for what is on its way.
  constexpr uint32_t kPagesPerQueue = 8192;
  if (capabilities_.quirks.needs_page_buffers) {
    if (!own_pool_)
      own_pool_ = make_page_pool(fmt::format("pages{}", id()), queues_ * kPagesPerQueue);
    pool = own_pool_.get();
  }
  const auto node =
      static_cast<unsigned>(rte_eth_dev_socket_id(members_.empty() ? id() : members_[0].id()));
  const uint32_t buffers = rte_mempool_avail_count(pool);
  for (uint16_t queue = 0; queue < queues_; ++queue) {
    check(rte_eth_rx_queue_setup(id(), queue, rx_descriptors_, node, nullptr, pool),
          "receive on the device");
    check(rte_eth_tx_queue_setup(id(), queue, tx_descriptors_, node, nullptr),
          "send on the device");
  }
  check(rte_eth_dev_start(id()), "start the device");
  // virtio accepts any size, and uses the hypervisor's. The buffers that a NIC took show that.
  if (!capabilities_.is_virtual || !members_.empty()) {
    const size_t rings = queues_ * std::max<size_t>(members_.size(), 1);
    const size_t taken = (buffers - std::min(buffers, rte_mempool_avail_count(pool))) / rings;
    if (taken != 0 && std::bit_ceil(taken) < rx_descriptors_) {
      rx_descriptors_ = static_cast<uint16_t>(std::bit_ceil(taken));
    }
  }
  // With LACP, DPDK's bond takes a broadcast for a multicast, and would drop every ARP request.
  if (speaks_lacp_) check(rte_eth_allmulticast_enable(id()), "have the bond receive broadcasts");
}

wire::Mac Ethdev::mac() const {
  rte_ether_addr address{};
  check(rte_eth_macaddr_get(id(), &address), "read the device's address");
  return wire::load<wire::Mac>(&address);
}

void Ethdev::raise_mtu(uint32_t mtu) {
  const Capabilities& can = capabilities_;
  if (mtu <= mtu_) return;
  if (!can.quirks.ignores_mtu && (!can.kernel || can.kernel->mtu() < mtu)) {
    const auto restarts = [](const Ethdev& each) {
      return each.capabilities().quirks.restarts_for_mtu;
    };
    const bool is_safe = !restarts(*this) && std::ranges::none_of(members_, restarts);
    check(is_safe ? rte_eth_dev_set_mtu(id(), static_cast<uint16_t>(mtu)) : -EBUSY,
          "raise the MTU while the device runs; set it in the file and restart");
  }
  mtu_ = mtu;
  claim_mtu(mtu);
}

bool Ethdev::try_promiscuous() {
  const int result = rte_eth_promiscuous_enable(id());
  if (result != -ENOTSUP) check(result, "make the device promiscuous");
  const bool has_no_filter = (capabilities_.is_virtual && members_.empty()) ||
                             capabilities_.quirks.filters_only_on_request;
  return result == 0 || has_no_filter;
}

int Ethdev::set_mac(const wire::Mac& mac) {
  auto address = wire::load<rte_ether_addr>(&mac);
  if (capabilities_.quirks.hides_refused_mac) {
    // The host judges a second address by the same rule, and the driver passes that answer on.
    if (rte_eth_dev_mac_addr_add(id(), &address, 0) != 0) return -EPERM;
    rte_eth_dev_mac_addr_remove(id(), &address);
  }
  return rte_eth_dev_default_mac_addr_set(id(), &address);
}

void Ethdev::receive_for(const wire::Mac& mac) {
  if (mac == this->mac()) return;
  // The call would change the address of the kernel's interface, or of a representor's function.
  const bool is_own = !capabilities_.is_behind_kernel() && !capabilities_.is_representor;
  const int result = is_own ? set_mac(mac) : -ENOTSUP;
  if (result == 0) return;
  // Promiscuous mode is no way round a host's refusal: it would be granted, and have no effect.
  if (result != -ENOTSUP) {
    throw std::runtime_error(fmt::format(
        "the device refuses the MAC address {0}: leave out 'mac', or for a virtual function, run "
        "`ip link set PF vf NUMBER mac {0}` on its host",
        wire::to_string(mac)));
  }
  if (!try_promiscuous()) {
    throw std::runtime_error(fmt::format(
        "the device takes no MAC address but its own, {}, and has no promiscuous mode: leave out "
        "'mac'",
        wire::to_string(this->mac())));
  }
}

void Ethdev::receive_all() {
  if (!try_promiscuous()) {
    throw std::runtime_error(
        "the device has no promiscuous mode, which a bridge needs: make the port an endpoint or "
        "routed, or have the host trust this virtual function");
  }
}

// NOLINTNEXTLINE(misc-no-recursion): a member has no members.
bool Ethdev::set_link(bool up) {
  if (!members_.empty()) {
    const auto set = [up](Ethdev& member) { return member.set_link(up); };
    if (std::ranges::count_if(members_, set) == std::ssize(members_)) return true;
    if (!up) set_link(true);
    return false;
  }
  const std::optional<KernelInterface>& kernel = capabilities_.kernel;
  if (!up && kernel && kernel->is_in_use()) return false;
  const int result = up ? rte_eth_dev_set_link_up(id()) : rte_eth_dev_set_link_down(id());
  return result == -ENOTSUP && kernel ? kernel->set_up(up) : result == 0;
}

}  // namespace weir::dpdk
