#include "ctrl/switch/api/switch_json.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <chrono>

#include "ctrl/config/switch_terms.hpp"
#include "ctrl/http/message.hpp"

namespace weir::api {
namespace {

template <typename Address>
Json text_or_null(const std::optional<Address>& address) {
  return address ? Json(wire::to_string(*address)) : Json();
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

std::string device_of(const config::Port& port) {
  if (port.kind == config::PortKind::kSocket) {
    return wire::to_string(wire::Endpoint{port.socket_address, port.socket_port.value_or(0)});
  }
  const bool is_memif = port.kind == config::PortKind::kMemif;
  return as_text(port.device) + (is_memif ? "#" + std::to_string(port.memif_id) : "");
}

}  // namespace

double seconds(Duration span) {
  return static_cast<double>(std::chrono::floor<std::chrono::microseconds>(span).count()) / 1e6;
}

Json describe(const std::vector<NamedCount>& counts) {
  Json json = Json::object();
  for (const NamedCount& entry : counts) json[as_text(entry.name)] = entry.count;
  return json;
}

Json describe(const PortView& port) {
  const config::Port& settings = port.config;
  return {{"kind", config::kPortKindKeys.at(static_cast<size_t>(settings.kind))},
          {"device", device_of(settings)},
          {"driver", port.driver},
          {"mode", config::kPortModeNames.at(static_cast<size_t>(settings.mode) - 1)},
          {"mac", wire::to_string(port.mac)},
          {"address", text_or_null(settings.address)},
          {"gateway", text_or_null(settings.gateway)},
          {"vlan", settings.vlan},
          {"vlans", settings.vlans},
          {"link_up", port.link_up},
          {"members_down", port.members_down},
          {"started", port.is_started},
          {"link_cut", port.is_link_cut},
          {"promiscuous", or_null(port.is_promiscuous)},
          {"speed_bps", port.speed_bps},
          {"mtu", settings.mtu},
          {"max_mtu", port.max_mtu},
          {"queues", port.queues},
          {"steering", port.steering},
          {"rx_checksum_offload", port.rx_checksum_offload},
          {"tx_checksum_offload", port.tx_checksum_offload}};
}

Json describe(const RxQueueView& queue) {
  return {{"core", queue.core},
          {"descriptors", or_null(queue.descriptors)},
          {"free_threshold", or_null(queue.free_threshold)},
          {"drops_when_full", or_null(queue.drops_when_full)},
          {"scattered", or_null(queue.is_scattered)},
          {"pool", as_text(queue.pool)},
          {"burst_mode", as_text(queue.burst_mode)}};
}

Json describe(const PortStats& stats) {
  return {{"rx_packets", stats.rx_packets}, {"rx_bytes", stats.rx_bytes},
          {"rx_missed", stats.rx_missed},   {"rx_dropped", stats.rx_dropped},
          {"tx_packets", stats.tx_packets}, {"tx_bytes", stats.tx_bytes},
          {"tx_dropped", stats.tx_dropped}};
}

Json describe(const QueueView& queue) {
  return {{"rate_bps", queue.config.rate_bps},
          {"limit_bytes", queue.config.limit_bytes},
          {"kmin_bytes", queue.config.ecn.kmin_bytes},
          {"kmax_bytes", queue.config.ecn.kmax_bytes},
          {"pmax", queue.config.ecn.pmax},
          {"depth_bytes", queue.depth_bytes},
          {"peak_bytes", queue.peak_bytes},
          {"marked", queue.marked},
          {"dropped", queue.dropped}};
}

Json describe(const CoreView& core) {
  return {{"id", core.id},
          {"cpu", or_null(core.cpu)},
          {"busy_seconds", core.busy_seconds},
          {"idle_seconds", core.idle_seconds},
          {"sleeps", core.sleeps},
          {"packets", core.packets},
          {"steered", core.steered}};
}

Json describe(const MemoryView& memory) {
  Json pools = Json::array();
  for (const PoolView& pool : memory.pools) {
    pools.push_back({{"name", pool.name},
                     {"buffer_bytes", pool.buffer_bytes},
                     {"buffers", pool.buffers},
                     {"in_use", pool.in_use}});
  }
  return {{"hugepages", memory.hugepages},
          {"slot_bytes", memory.slot_bytes},
          {"slot_bytes_reserved", memory.slot_bytes_reserved},
          {"slot_bytes_in_use", memory.slot_bytes_in_use},
          {"pools", pools}};
}

Json describe(const RouteView& route) {
  Json via = Json::array();
  for (const wire::Ipv4 hop : route.via) via.push_back(wire::to_string(hop));
  return {{"to", wire::to_string(route.to)}, {"via", via}, {"interface", route.interface}};
}

Json describe(const NeighbourView& neighbour) {
  return {{"address", wire::to_string(neighbour.address)},
          {"mac", text_or_null(neighbour.mac)},
          {"interface", neighbour.interface},
          {"static", neighbour.is_static},
          {"age_seconds", seconds(neighbour.age)}};
}

Json describe(const CaptureView& capture) {
  return {{"running", capture.running}, {"path", as_text(capture.path)},
          {"packets", capture.packets}, {"bytes", capture.bytes},
          {"missed", capture.missed},   {"failure", as_text(capture.error)}};
}

Json describe(const jobs::Totals& totals) {
  return {{"jobs_running", totals.jobs_running},          {"jobs_admitted", totals.jobs_admitted},
          {"jobs_refused", totals.jobs_refused},          {"jobs_failed", totals.jobs_failed},
          {"memory_bytes", totals.memory_reserved_bytes}, {"bytes_in", totals.bytes_in},
          {"chunks_closed", totals.chunks_closed},        {"results_resent", totals.results_resent},
          {"chunks_requested", totals.chunks_requested}};
}

Json describe(const MacView& mac, const Ports& ports) {
  return {{"vlan", mac.vlan},
          {"mac", wire::to_string(mac.mac)},
          {"port", ports.at(mac.port).name},
          {"static", mac.is_static},
          {"age_seconds", seconds(mac.age)}};
}

Json describe(const jobs::JobView& job) {
  return {{"id", job.id},
          {"name", as_text(job.name)},
          {"tenant", as_text(job.tenant)},
          {"state", std::array{"forming", "running", "failed"}.at(static_cast<size_t>(job.state))},
          {"failure", as_text(job.failure)},
          {"world", job.world},
          {"waiting_for", job.waiting_for},
          {"reproducible", job.reproducible},
          {"wire_version", job.wire_version},
          {"chunk_bytes", job.chunk_bytes},
          {"window", job.window},
          {"lanes", job.lanes},
          {"memory_bytes", job.memory_bytes},
          {"borrowed_bytes", job.borrowed_bytes},
          {"slots", job.slots},
          {"slots_open", job.slots_open},
          {"slots_held", job.slots_held},
          {"bytes_in", job.bytes_in},
          {"chunks_closed", job.chunks_closed},
          {"results_resent", job.results_resent},
          {"chunks_requested", job.chunks_requested},
          {"chunks_passed", job.chunks_passed},
          {"parent", text_or_null(job.parent)}};
}

Json describe(const jobs::RankView& rank, const Ports& ports) {
  return {{"rank", rank.rank},
          {"aggregator", rank.is_aggregator},
          {"address", wire::to_string(rank.path.remote)},
          {"port", ports.at(rank.path.port).name},
          {"gone", rank.gone},
          {"silent_seconds", seconds(rank.silent_for)},
          {"calls_started", rank.calls_started},
          {"calls_finished", rank.calls_finished},
          {"lateness_seconds", rank.lateness.us / 1e6},
          {"straggles", rank.lateness.cause == wire::Lateness::Cause::kNone
                            ? Json()
                            : Json(name(rank.lateness.cause))}};
}

Json describe_ports(Switch& managed) {
  const std::vector<QueueView> queues = managed.statistics().queues();
  Json list = Json::array();
  for (const PortView& port : managed.ports().views()) {
    list.push_back({{"id", port.id}, {"name", port.config.name}});
    list.back().update(describe(port));
    list.back().update(describe(managed.statistics().port(port.id)));
    list.back().update(describe(queues.at(port.id)));
  }
  return list;
}

}  // namespace weir::api
