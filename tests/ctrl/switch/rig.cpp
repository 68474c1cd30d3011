#include "tests/ctrl/switch/rig.hpp"

#include <rte_bus_vdev.h>
#include <rte_eth_ring.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "ctrl/switch/daemon/eal.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/buffer/packet.hpp"

namespace weir::test {
namespace {

rte_mempool* test_pool() {
  static rte_mempool* const pool = [] {
    control::start_eal(
        {.footprint = {.hugepages = config::Hugepages::kOff, .table_bytes = 64 << 20}});
    return rte_pktmbuf_pool_create("test", 1023, 0, 0, 12288, SOCKET_ID_ANY);
  }();
  return pool;
}

std::vector<rte_ring*> make_rings(const std::string& name, uint16_t count) {
  std::vector<rte_ring*> rings;
  for (uint16_t index = 0; index < count; ++index) {
    rings.push_back(rte_ring_create(fmt::format("{}{}", name, index).c_str(), Rig::kRingFrames,
                                    SOCKET_ID_ANY,
                                    RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ));
  }
  return rings;
}

uint64_t count_of(const std::vector<NamedCount>& counts, const std::string& name) {
  const auto found = std::ranges::find(counts, name, &NamedCount::name);
  if (found == counts.end()) throw std::logic_error("there is no counter " + name);
  return found->count;
}

bool are_empty(const std::vector<rte_ring*>& rings) {
  return std::ranges::all_of(rings, [](rte_ring* ring) { return rte_ring_empty(ring) != 0; });
}

}  // namespace

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const Time deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("waited in vain for " + what);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void Rig::start_dpdk() { test_pool(); }

Rig::Rig(config::SwitchConfig config, uint16_t queues) : wires_(config.ports.size()) {
  start_dpdk();
  for (size_t id = 0; id < config.ports.size(); ++id) {
    config::Port& port = config.ports[id];
    port.name = fmt::format("p{}", id);
    if (port.kind != config::PortKind::kDevice || !port.device.empty()) continue;
    Wire& wire = wires_[id] = {"net_ring_" + port.name, make_rings(port.name + "in", queues),
                               make_rings(port.name + "out", queues)};
    rte_eth_from_rings(port.name.c_str(), wire.to_switch.data(), queues, wire.from_switch.data(),
                       queues, 0);
    port.device = wire.device;
    port.mac = port.mac.value_or(mac(1));
  }
  config.management.telemetry = false;
  switch_ = std::make_unique<Switch>(std::move(config));
}

Rig::~Rig() {
  switch_.reset();
  for (const Wire& wire : wires_) {
    if (!wire.device.empty()) rte_vdev_uninit(wire.device.c_str());
    for (rte_ring* ring : wire.to_switch) rte_ring_free(ring);
    for (rte_ring* ring : wire.from_switch) rte_ring_free(ring);
  }
}

void Rig::send(uint16_t port, wire::Bytes frame, uint16_t segment_bytes) {
  rte_mbuf* head = nullptr;
  do {
    const wire::Bytes part = frame.first(std::min<size_t>(frame.size(), segment_bytes));
    frame = frame.subspan(part.size());
    rte_mbuf* const segment = rte_pktmbuf_alloc(test_pool());
    std::memcpy(rte_pktmbuf_append(segment, part.size()), part.data(), part.size());
    if (head == nullptr) {
      head = segment;
    } else {
      rte_pktmbuf_chain(head, segment);
    }
  } while (!frame.empty());
  wait_until("room", [&] { return rte_ring_enqueue(wires_[port].to_switch[0], head) == 0; });
}

Frame Rig::receive(uint16_t port) {
  void* item = nullptr;
  wait_until(fmt::format("a frame on port {}", port), [&] {
    return std::ranges::any_of(wires_[port].from_switch,
                               [&](rte_ring* ring) { return rte_ring_dequeue(ring, &item) == 0; });
  });
  const pipeline::Packet packet(static_cast<rte_mbuf*>(item));
  shared_part = packet->next;
  Frame frame;
  for (const rte_mbuf* segment = packet.get(); segment != nullptr; segment = segment->next) {
    const wire::Bytes part = pipeline::bytes_of(*segment);
    frame.insert(frame.end(), part.begin(), part.end());
  }
  return frame;
}

bool Rig::is_quiet(uint16_t port) {
  wait_until("the switch to read its ports", [&] {
    return std::ranges::all_of(wires_, [](const Wire& wire) { return are_empty(wire.to_switch); });
  });
  // Each returns after a whole round of every core, and a frame passes two cores at most.
  switch_->ports().set_forwarding(true);
  switch_->ports().set_forwarding(true);
  return are_empty(wires_[port].from_switch);
}

uint64_t Rig::dropped(const std::string& reason) const {
  return count_of(switch_->statistics().drops(), reason);
}

uint64_t Rig::counted(const std::string& event) const {
  return count_of(switch_->statistics().events(), event);
}

void Rig::await_drops(const std::string& reason, uint64_t count) const {
  wait_until(fmt::format("{} drops for {}", count, reason),
             [&] { return dropped(reason) == count; });
}

void Rig::announce(uint16_t port, const wire::Mac& source, uint16_t tag) {
  // To a link-local address, so that it goes no further.
  send(port, ethernet({{0x01, 0x80, 0xc2, 0, 0, 0x0e}}, source, 46, tag));
  wait_until("a MAC to be learned", [&] {
    return std::ranges::any_of(switch_->tables().macs(), [&](const MacView& entry) {
      return entry.mac == source && entry.port == port;
    });
  });
}

}  // namespace weir::test
