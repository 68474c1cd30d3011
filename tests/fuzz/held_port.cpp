#include "tests/fuzz/held_port.hpp"

namespace weir::fuzz {
namespace {

constexpr std::array<uint32_t, 4> kMtus = {1500, 1500, 1500, 600};

wire::Prefix prefix(std::string_view text) { return wire::parse_prefix(text).value(); }

}  // namespace

config::SwitchConfig held_switch() {
  using config::PortMode;
  config::SwitchConfig made{
      .cores = 2,
      .hugepages = config::Hugepages::kOff,
      .aggregation = {.memory_bytes = 1 << 20,
                      .job_memory_bytes = 1 << 20,
                      .max_chunk_bytes = wire::kMinChunkBytes,
                      .max_window = 4},
      .ports = {{.mode = PortMode::kBridge},
                {.mode = PortMode::kBridge, .vlan = 1, .vlans = {5}},
                {.mode = PortMode::kRouted, .address = prefix("10.0.1.1/24")},
                {.mode = PortMode::kRouted, .address = prefix("10.0.2.1/24")}},
      .bridge = {.max_macs = 64,
                 .addresses = {{1, prefix("10.0.0.1/24")}, {5, prefix("10.0.5.1/24")}}},
      .routes = {{prefix("10.9.0.0/16"), {prefix("10.0.1.2").address, prefix("10.0.2.2").address}}},
      .management = {.socket = std::nullopt, .telemetry = false},
      .telemetry = {.in_band = {{.edge_ports = {"p0", "p3"},
                                 .sinks = {prefix("10.0.0.0/8")},
                                 .watchlist = {{.port = 9}}}},
                    .collector = {{prefix("10.0.1.2").address, telemetry::kDefaultReportPort}},
                    .reports_per_second = 1'000'000}};
  for (size_t id = 0; id < made.ports.size(); ++id) {
    config::Port& port = made.ports[id];
    port.name = "p" + std::to_string(id);
    port.kind = config::PortKind::kInterface;
    port.device = port.name;
    port.mtu = kMtus[id];
  }
  return config::resolve(made);
}

// Between them, the ports have the traits of every kind.
HeldPort::HeldPort(uint16_t id) : Port(id, kMtus.at(id)) {
  traits_ = {.driver = "held",
             .mac = kHeldMac,
             .tx_checksum = id == 1 ? TxChecksum::kNone : TxChecksum::kSoftware,
             .sends_chains = id != 2,
             .lends_room = id == 1,
             .wakes = true,
             .behind_kernel = id == 2};
}

uint32_t HeldPort::poll(uint16_t /*queue*/, pipeline::Receiver& receiver,
                        pipeline::PortCounters& /*counters*/) {
  on_poll();
  if (waiting.bytes.empty()) return 0;
  pipeline::Frame frame = std::exchange(waiting, {});
  receiver.receive(id(), {&frame, 1}, false);
  return 1;
}

uint32_t HeldPort::transmit(uint16_t /*queue*/, std::span<rte_mbuf*> frames,
                            pipeline::PortCounters& /*counters*/) {
  for (rte_mbuf* const frame : frames) {
    Seed whole;
    for (const rte_mbuf* part = frame; part != nullptr; part = part->next) {
      require(part->data_off + part->data_len <= part->buf_len, "a frame overran its buffer");
      whole.rest(pipeline::bytes_of(*part));
    }
    require(whole.size() == frame->pkt_len, "a frame's segments do not add up to its length");
    sent.push_back(std::move(whole));
    rte_pktmbuf_free(frame);
  }
  return frames.size();
}

}  // namespace weir::fuzz
