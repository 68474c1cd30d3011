#include <yaml-cpp/emitter.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::config {
namespace {

using Json = nlohmann::ordered_json;
using wire::to_string;

Json describe(const Queue& queue) {
  return {{"rate", format_rate(queue.rate_bps)},
          {"limit", format_bytes(queue.limit_bytes)},
          {"ecn",
           {{"kmin", format_bytes(queue.ecn.kmin_bytes)},
            {"kmax", format_bytes(queue.ecn.kmax_bytes)},
            {"pmax", format_probability(queue.ecn.pmax)}}}};
}

Json describe(const Port& port) {
  Json json;
  Json& attachment = json[std::string(kPortKindKeys[static_cast<size_t>(port.kind)])];
  if (port.kind == PortKind::kMemif) {
    attachment = {{"socket", port.device}, {"id", port.memif_id}};
  } else if (port.kind == PortKind::kSocket) {
    attachment = to_string(wire::Endpoint{port.socket_address, port.socket_port.value_or(0)});
  } else {
    attachment = port.device;
  }
  json["mode"] = kPortModeNames.at(static_cast<size_t>(port.mode) - 1);
  if (port.address) json["address"] = to_string(*port.address);
  if (port.gateway) json["gateway"] = to_string(*port.gateway);
  if (port.mac) json["mac"] = to_string(*port.mac);
  json["mtu"] = port.mtu;
  if (port.vlan != 0) json["vlan"] = port.vlan;
  if (!port.vlans.empty()) json["vlans"] = port.vlans;
  json["queue"] = describe(port.queue);
  if (port.rx_descriptors) json["rx_descriptors"] = *port.rx_descriptors;
  return json;
}

Json describe(const jobs::Policy& policy) {
  return {{"memory", format_bytes(policy.memory_bytes)},
          {"job_memory", format_bytes(policy.job_memory_bytes)},
          {"max_jobs", policy.max_jobs},
          {"max_chunk", format_bytes(policy.max_chunk_bytes)},
          {"window", policy.max_window},
          {"lease", format_duration(policy.lease)},
          {"max_lease", format_duration(policy.longest_lease())}};
}

Json describe(const jobs::Tenant& tenant) {
  Json json = Json::object();
  if (!tenant.token.empty()) json["token"] = kHiddenToken;
  if (tenant.memory_bytes != 0) json["memory"] = format_bytes(tenant.memory_bytes);
  if (tenant.max_jobs != 0) json["max_jobs"] = tenant.max_jobs;
  return json;
}

Json describe(const Bridge& bridge) {
  Json json = {{"ageing", format_duration(bridge.ageing)}, {"max_macs", bridge.max_macs}};
  for (const BridgeAddress& own : bridge.addresses) {
    json["addresses"].push_back({{"address", to_string(own.address)}, {"vlan", own.vlan}});
  }
  return json;
}

Json describe(const Dpu& dpu) {
  Json json = {{"uplink", dpu.uplink}};
  for (const Dpu::Host& host : dpu.hosts) {
    Json& own = json["hosts"].emplace_back(Json{{"port", host.port}});
    for (const wire::Mac& mac : host.macs) own["macs"].push_back(to_string(mac));
  }
  json["offload"] = kAutoOnOff[static_cast<size_t>(dpu.offload)];
  return json;
}

Json describe(const Route& route) {
  Json json = {{"to", to_string(route.to)}};
  for (const wire::Ipv4 hop : route.via) json["via"].push_back(to_string(hop));
  return json;
}

Json describe(const Management& management) {
  Json json = {{"socket", management.socket.value_or("off")}};
  if (management.listen) json["listen"] = to_string(*management.listen);
  if (!management.token.empty()) json["token"] = kHiddenToken;
  json["telemetry"] = management.telemetry;
  return json;
}

Json describe(const telemetry::Watch& watch) {
  Json json = {{"from", to_string(watch.from)}, {"to", to_string(watch.to)}};
  if (watch.protocol != 0) json["protocol"] = watch.protocol == wire::kProtocolTcp ? "tcp" : "udp";
  if (watch.source_port != 0) json["source_port"] = watch.source_port;
  if (watch.port != 0) json["port"] = watch.port;
  json["every"] = watch.every;
  return json;
}

Json describe(const telemetry::IntSettings& settings) {
  Json json = {{"dscp", settings.signal.dscp}, {"max_hops", settings.max_hops}};
  if (settings.signal.udp_port != 0) json["udp_port"] = settings.signal.udp_port;
  if (!settings.edge_ports.empty()) json["edge_ports"] = settings.edge_ports;
  for (const wire::Prefix& sink : settings.sinks) json["sinks"].push_back(to_string(sink));
  for (const telemetry::Watch& watch : settings.watchlist) json["watch"].push_back(describe(watch));
  return json;
}

Json describe(const telemetry::Settings& settings) {
  Json json = {{"node", settings.node}, {"stamp", settings.stamps}};
  if (settings.collector) json["collector"] = to_string(*settings.collector);
  json["report_rate"] = settings.reports_per_second;
  if (settings.in_band) json["int"] = describe(*settings.in_band);
  return json;
}

Json describe(const SwitchConfig& config) {
  Json json = {{"version", kFileVersion},
               {"name", config.name},
               {"cores", config.cpus.empty() ? Json(config.cores) : Json(config.cpus)},
               {"udp_port", config.udp_port},
               {"hugepages", kAutoOnOff[static_cast<size_t>(config.hugepages)]},
               {"aggregation", describe(config.aggregation)}};
  for (const jobs::Tenant& tenant : config.aggregation.tenants) {
    json["tenants"][tenant.name] = describe(tenant);
  }
  for (const Port& port : config.ports) json["ports"][port.name] = describe(port);
  if (config.dpu) json["dpu"] = describe(*config.dpu);
  json["bridge"] = describe(config.bridge);
  for (const Route& route : config.routes) json["routes"].push_back(describe(route));
  json["management"] = describe(config.management);
  json["telemetry"] = describe(config.telemetry);
  json["roce"] = {{"dscp", config.roce.dscp ? Json(*config.roce.dscp) : Json("auto")},
                  {"cnp_dscp", config.roce.cnp_dscp}};
  if (const Faults& faults = config.faults; faults.loss + faults.duplicate + faults.reorder > 0) {
    json["faults"] = {{"loss", format_probability(faults.loss)},
                      {"duplicate", format_probability(faults.duplicate)},
                      {"reorder", format_probability(faults.reorder)},
                      {"seed", faults.seed}};
  }
  return json;
}

void emit(YAML::Emitter& out, const Json& json, int depth) {
  if (json.is_primitive()) {
    out << (json.is_string() ? json.get<std::string>() : json.dump());
    return;
  }
  const bool is_flat =
      std::ranges::all_of(json, [](const Json& item) { return item.is_primitive(); });
  if (is_flat && (depth > 1 || json.is_array())) out << YAML::Flow;
  out << (json.is_array() ? YAML::BeginSeq : YAML::BeginMap);
  for (const auto& item : json.items()) {
    if (json.is_object()) out << YAML::Key << item.key() << YAML::Value;
    emit(out, item.value(), depth + 1);
  }
  out << (json.is_array() ? YAML::EndSeq : YAML::EndMap);
}

Json describe_with_tokens(const SwitchConfig& config) {
  Json json = describe(config);
  json["management"]["token"] = config.management.token;
  for (const jobs::Tenant& tenant : config.aggregation.tenants) {
    json["tenants"][tenant.name]["token"] = tenant.token;
  }
  return json;
}

void add_differences(const Json& one, const Json& other, const std::string& key,
                     std::vector<std::string>& keys) {
  if (one == other) return;
  if (!one.is_object() || !other.is_object()) return keys.push_back(key);
  const std::string prefix = key.empty() ? "" : key + '.';
  for (const auto& item : one.items()) {
    add_differences(item.value(), other.value(item.key(), Json()), prefix + item.key(), keys);
  }
  for (const auto& item : other.items()) {
    if (!one.contains(item.key())) keys.push_back(prefix + item.key());
  }
}

}  // namespace

std::vector<std::string> differences(const SwitchConfig& one, const SwitchConfig& other) {
  std::vector<std::string> keys;
  Json first = describe_with_tokens(one);
  const Json second = describe_with_tokens(other);
  if (!std::ranges::equal(one.ports, other.ports, {}, &Port::name, &Port::name)) {
    keys.emplace_back("ports");
    first["ports"] = second.at("ports");
  }
  add_differences(first, second, "", keys);
  return keys;
}

std::string to_yaml(const SwitchConfig& config) {
  YAML::Emitter out;
  emit(out, describe(config), 0);
  return std::string(out.c_str()) + '\n';
}

std::string to_json(const SwitchConfig& config) {
  return describe(config).dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace weir::config
