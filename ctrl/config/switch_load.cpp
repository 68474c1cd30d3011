// Reads the switch file's values. switch_resolve.cpp checks them against each other.
#include <algorithm>
#include <filesystem>
#include <tuple>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_config.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "ctrl/config/text_file.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/int/header.hpp"
#include "dataplane/wire/weir/tree_params.hpp"

namespace weir::config {
namespace {

constexpr uint32_t kMaxCpu = 1023;
constexpr auto kListLimits = std::to_array<ListLimit>({{"ports", kMaxPorts},
                                                       {"cores", wire::kMaxLanes},
                                                       {"tenants", kMaxTenants},
                                                       {"routes", kMaxRoutes},
                                                       {"via", kMaxNextHops},
                                                       {"addresses", kMaxVlan},
                                                       {"vlans", kMaxVlan},
                                                       {"hosts", kMaxPorts},
                                                       {"macs", kMaxMacs},
                                                       {"edge_ports", kMaxListed},
                                                       {"sinks", kMaxListed},
                                                       {"watch", kMaxListed}});

wire::Prefix parse_own_address(std::string_view text) {
  const auto prefix = wire::parse_prefix(text);
  if (!prefix || text.find('/') == std::string_view::npos) {
    throw Error(quote(text) + " is not an IPv4 address with a prefix length, such as 10.0.0.1/24");
  }
  return *prefix;
}

// Numbers and ranges, as in "2,4-7". It refuses those that `numbers` has already.
template <typename Integer>
void add_ranges(std::string_view text, uint64_t min, std::vector<bool>& seen,
                std::vector<Integer>& numbers) {
  const uint64_t max = seen.size() - 1;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view range = text.substr(start, text.find(',', start) - start);
    const size_t dash = range.find('-', 1);
    const uint64_t first = parse_integer(range.substr(0, dash), min, max);
    const uint64_t last =
        dash == std::string_view::npos ? first : parse_integer(range.substr(dash + 1), first, max);
    for (uint64_t number = first; number <= last; ++number) {
      if (seen[number]) throw Error(fmt::format("{} is listed twice", number));
      seen[number] = true;
      numbers.push_back(static_cast<Integer>(number));
    }
    start += range.size() + 1;
  }
}

// The same for a list, as in [2, 4-7].
template <typename Integer>
std::vector<Integer> read_ranges(const Value& value, uint64_t min, uint64_t max) {
  std::vector<Integer> numbers;
  std::vector<bool> seen(max + 1);
  for (const Value& item : value.items())
    item.parse([&](std::string_view text) { add_ranges(text, min, seen, numbers); });
  return numbers;
}

void read_cores(const Value& value, SwitchConfig& config) {
  if (value.is_list() || value.text().find_first_of(",-", 1) != std::string::npos) {
    config.cpus = read_ranges<uint32_t>(value, 0, kMaxCpu);
    config.cores = config.cpus.size();
  } else {
    config.cores = value.integer<uint32_t>();
  }
}

void read_aggregation(const Value& value, jobs::Policy& policy) {
  const Fields fields = value.fields(
      {"memory", "job_memory", "max_jobs", "max_chunk", "window", "lease", "max_lease"});
  fields.read("memory", policy.memory_bytes, parse_bytes);
  fields.read("job_memory", policy.job_memory_bytes, parse_bytes);
  fields.read_integer("max_jobs", policy.max_jobs);
  fields.read("max_chunk", policy.max_chunk_bytes, [](std::string_view text) {
    return static_cast<uint32_t>(std::min<uint64_t>(parse_bytes(text), UINT32_MAX));
  });
  fields.read_integer("window", policy.max_window);
  fields.read("lease", policy.lease, parse_duration);
  fields.read("max_lease", policy.max_lease, parse_duration);
}

Queue read_queue(const Value& value) {
  const Fields fields = value.fields({"rate", "limit", "ecn"});
  Queue queue;
  fields.read("rate", queue.rate_bps, parse_rate);
  fields.read("limit", queue.limit_bytes, parse_bytes);
  if (const auto ecn = fields.get("ecn")) {
    const Fields marking = ecn->fields({"kmin", "kmax", "pmax"});
    if (marking.get("kmin") || marking.get("kmax")) {
      queue.ecn.kmin_bytes = marking.require("kmin").parse(parse_bytes);
      queue.ecn.kmax_bytes = marking.require("kmax").parse(parse_bytes);
      if (queue.ecn.kmax_bytes == 0) marking.require("kmax").fail("must be more than 0");
    }
    marking.read("pmax", queue.ecn.pmax, parse_probability);
  }
  return queue;
}

void read_attachment(const Value& value, const Fields& fields, Port& port) {
  std::optional<Value> found;
  for (size_t kind = 0; kind < kPortKindKeys.size(); ++kind) {
    const auto attachment = fields.get(kPortKindKeys[kind]);
    if (!attachment) continue;
    if (found) {
      attachment->fail(fmt::format(
          "the port already has {}, and takes only one of device, interface, memif and socket",
          quote(kPortKindKeys[static_cast<size_t>(port.kind)])));
    }
    found = attachment;
    port.kind = static_cast<PortKind>(kind);
  }
  if (!found) value.fail("needs one of the keys device, interface, memif and socket");
  if (port.kind == PortKind::kSocket) {
    std::tie(port.socket_address, port.socket_port) = found->parse(parse_socket);
  } else if (port.kind == PortKind::kMemif) {
    const Fields memif = found->fields({"socket", "id"});
    port.device = memif.require("socket").path();
    memif.read_integer("id", port.memif_id);
  } else {
    port.device = found->text();
  }
}

Port read_port(const std::string& name, const Value& value) {
  const Fields fields =
      value.fields({"device", "interface", "memif", "socket", "mode", "address", "gateway", "mac",
                    "mtu", "vlan", "vlans", "queue", "rx_descriptors"});
  Port port{.name = name};
  read_attachment(value, fields, port);
  if (const auto mode = fields.get("mode")) {
    port.mode =
        static_cast<PortMode>(1 + mode->choice({kPortModeNames.begin(), kPortModeNames.end()}));
  }
  fields.read("address", port.address, parse_own_address);
  fields.read("gateway", port.gateway, parse_address);
  fields.read("mac", port.mac, parse_mac);
  fields.read_integer("mtu", port.mtu, kMinMtu, kMaxMtu);
  fields.read_integer("vlan", port.vlan, 1, kMaxVlan);
  if (const auto vlans = fields.get("vlans"))
    port.vlans = read_ranges<uint16_t>(*vlans, 1, kMaxVlan);
  if (const auto queue = fields.get("queue")) port.queue = read_queue(*queue);
  if (fields.get("rx_descriptors")) {
    fields.read_integer("rx_descriptors", port.rx_descriptors.emplace(), 64, 32768);
  }
  return port;
}

void read_bridge(const Value& value, Bridge& bridge) {
  const Fields fields = value.fields({"ageing", "max_macs", "addresses"});
  fields.read("ageing", bridge.ageing, parse_duration);
  fields.read_integer("max_macs", bridge.max_macs);
  for (const Value& item : fields.items("addresses")) {
    BridgeAddress& own = bridge.addresses.emplace_back();
    if (item.is_map()) {
      const Fields parts = item.fields({"address", "vlan"});
      own.address = parts.require("address").parse(parse_own_address);
      parts.read_integer("vlan", own.vlan, 1, kMaxVlan);
    } else {
      own.address = item.parse(parse_own_address);
    }
  }
}

Route read_route(const Value& value) {
  const Fields fields = value.fields({"to", "via"});
  Route route{.to = fields.require("to").parse(parse_destination)};
  for (const Value& hop : fields.require("via").items()) {
    route.via.push_back(hop.parse(parse_address));
  }
  return route;
}

void read_faults(const Value& value, Faults& faults) {
  const Fields fields = value.fields({"loss", "duplicate", "reorder", "seed"});
  fields.read("loss", faults.loss, parse_probability);
  fields.read("duplicate", faults.duplicate, parse_probability);
  fields.read("reorder", faults.reorder, parse_probability);
  fields.read_integer("seed", faults.seed);
}

void read_roce(const Value& value, roce::Settings& settings) {
  const Fields fields = value.fields({"dscp", "cnp_dscp"});
  if (const auto dscp = fields.get("dscp"); dscp && lower(dscp->text()) != "auto") {
    fields.read_integer("dscp", settings.dscp.emplace(), 0, wire::kMaxDscp);
  }
  fields.read_integer("cnp_dscp", settings.cnp_dscp, 0, wire::kMaxDscp);
}

SwitchConfig read_switch(const Value& root) {
  const Fields fields =
      root.file_fields({"name", "cores", "udp_port", "hugepages", "aggregation", "tenants", "ports",
                        "dpu", "bridge", "routes", "management", "faults", "telemetry", "roce"});
  SwitchConfig config;
  if (const auto name = fields.get("name")) config.name = name->text();
  if (const auto cores = fields.get("cores")) read_cores(*cores, config);
  fields.read_integer("udp_port", config.udp_port, 1);
  if (const auto hugepages = fields.get("hugepages"))
    config.hugepages = read_auto_on_off<Hugepages>(*hugepages);
  if (const auto policy = fields.get("aggregation")) read_aggregation(*policy, config.aggregation);
  // Count these before reading them, since an entry may stand for a file or for 4094 VLANs.
  const Value::Named tenants = fields.named("tenants");
  const Value::Named ports = fields.named("ports");
  require_at_most(tenants.size(), kMaxTenants, {"tenants"}, "tenants");
  require_at_most(ports.size(), kMaxPorts, {"ports"}, "ports");
  for (const auto& [name, tenant] : tenants) {
    config.aggregation.tenants.push_back(read_tenant(name, tenant));
  }
  for (const auto& [name, port] : ports) config.ports.push_back(read_port(name, port));
  if (const auto dpu = fields.get("dpu")) config.dpu = read_dpu(*dpu);
  if (const auto bridge = fields.get("bridge")) read_bridge(*bridge, config.bridge);
  for (const Value& route : fields.items("routes")) config.routes.push_back(read_route(route));
  if (const auto api = fields.get("management")) read_management(*api, config.management);
  if (const auto faults = fields.get("faults")) read_faults(*faults, config.faults);
  if (const auto keys = fields.get("telemetry")) config.telemetry = read_telemetry(*keys);
  if (const auto keys = fields.get("roce")) read_roce(*keys, config.roce);
  return config;
}

}  // namespace

wire::Ipv4 parse_address(std::string_view text) {
  const auto address = wire::parse_ipv4(lower(text) == "localhost" ? "127.0.0.1" : text);
  if (!address) throw Error(quote(text) + " is not an IPv4 address, such as 10.0.0.1");
  return *address;
}

std::vector<uint32_t> parse_cpus(std::string_view text) {
  std::vector<uint32_t> cpus;
  std::vector<bool> seen(kMaxCpu + 1);
  add_ranges(text, 0, seen, cpus);
  return cpus;
}

wire::Mac parse_mac(std::string_view text) {
  const auto mac = wire::parse_mac(text);
  if (!mac) throw Error(quote(text) + " is not a MAC address, such as 02:00:00:00:00:01");
  return *mac;
}

wire::Prefix parse_destination(std::string_view text) {
  const auto prefix = wire::parse_prefix(lower(text) == "default" ? "0.0.0.0/0" : text);
  if (!prefix)
    throw Error(quote(text) + " is neither a network, such as 10.1.0.0/16, nor 'default'");
  return *prefix;
}

std::pair<wire::Ipv4, std::optional<uint16_t>> parse_socket(std::string_view text) {
  const size_t colon = text.rfind(':');
  const wire::Ipv4 address = parse_address(text.substr(0, colon));
  if (colon == std::string_view::npos) return {address, std::nullopt};
  return {address, static_cast<uint16_t>(parse_integer(text.substr(colon + 1), 0, UINT16_MAX))};
}

std::string read_token(const Fields& fields) {
  const auto token = fields.get("token");
  const auto file = fields.get("token_file");
  if (token && file) file->fail("give 'token' or 'token_file', not both");
  if (token && token->text() == kHiddenToken) {
    token->fail("this is the placeholder from a printed config; put the real token here");
  }
  if (token) return token->text();
  if (!file) return "";
  const std::string path = file->path();
  const std::string text = file->parse([&](auto&) { return read_text(path, kMaxScalarBytes); });
  const size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string::npos) file->fail(path + " is empty");
  return text.substr(first, text.find_last_not_of(" \t\n") + 1 - first);
}

jobs::Tenant read_tenant(const std::string& name, const Value& value) {
  const Fields fields = value.fields({"token", "token_file", "memory", "max_jobs"});
  jobs::Tenant tenant{.name = name, .token = read_token(fields)};
  fields.read("memory", tenant.memory_bytes, parse_bytes);
  fields.read_integer("max_jobs", tenant.max_jobs);
  return tenant;
}

void read_management(const Value& value, Management& management) {
  const Fields fields = value.fields({"socket", "listen", "token", "token_file", "telemetry"});
  if (const auto socket = fields.get("socket")) {
    try {
      if (!parse_bool(socket->text())) management.socket.reset();
    } catch (const Error&) {
      management.socket = socket->path();
    }
  }
  if (const auto listen = fields.get("listen")) {
    const auto [address, port] = listen->parse(parse_socket);
    if (!port) listen->fail("needs a port too, as in 127.0.0.1:9480");
    management.listen = wire::Endpoint{address, *port};
  }
  management.token = read_token(fields);
  fields.read("telemetry", management.telemetry, parse_bool);
}

SwitchConfig load_switch_config(const std::string& path) {
  const Document document(path, read_text(path, kMaxFileBytes), kListLimits);
  const Value root(document);
  try {
    SwitchConfig config = resolve(read_switch(root));
    config.file = std::filesystem::absolute(path);
    return config;
  } catch (const SettingError& error) {
    root.locate(error.setting).fail(error.cause);
  }
}

}  // namespace weir::config
