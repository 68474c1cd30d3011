#include "nic/library/setup.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/socket/host_port.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/library/compression.hpp"
#include "nic/library/quorum_params.hpp"
#include "nic/library/sized.hpp"
#include "nic/library/variable.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

constexpr size_t kMaxSwitches = wire::kMaxTrees;
constexpr long kMaxThreads = 64;

std::vector<wire::Endpoint> parse_switches(const Variable& variable) {
  std::vector<wire::Endpoint> switches;
  try {
    const std::vector<wire::HostPort> given = wire::parse_host_ports(variable.text());
    if (given.size() > kMaxSwitches) variable.reject(fmt::format("the most is {}", kMaxSwitches));
    std::ranges::transform(given, std::back_inserter(switches), wire::resolve);
  } catch (const std::invalid_argument& error) {
    variable.reject(error.what());
  }
  return switches;
}

wire::Endpoint parse_rendezvous(const Variable& variable) {
  const std::vector<wire::Endpoint> given = parse_switches(variable);
  if (given.size() != 1 || variable.text().find(':') == std::string::npos)
    variable.reject("it should be HOST:PORT of rank 0");
  return given.front();
}

// A rendezvous in the environment is the whole launch's, so its rank 0 serves all communicators.
TreeSettings find_rendezvous(const char* option, const Settings& settings) {
  const auto role = [](bool is_own) { return is_own ? Role::kOwnRendezvous : Role::kRendezvous; };
  const Variable given("WEIR_RENDEZVOUS", option);
  if (option != nullptr)
    return {.endpoint = parse_rendezvous(given), .role = role(settings.rank == 0)};
  if (settings.world == 1)
    return {.endpoint = {*wire::parse_ipv4("127.0.0.1"), 0}, .role = role(true)};
  const Role launchs_role = role(leads_launch(settings.world).value_or(settings.rank == 0));
  if (given) return {.endpoint = parse_rendezvous(given), .role = launchs_role};
  const std::optional<std::string> implied = launchers_rendezvous();
  if (!implied) {
    throw Error(
        WEIR_ERR_ARGUMENT,
        "neither WEIR_SWITCH nor WEIR_RENDEZVOUS is set; give the first a switch's address, "
        "or the second HOST:PORT of rank 0, or start under `weir run`, torchrun or srun");
  }
  const char* const source = Variable("MASTER_ADDR") ? "MASTER_ADDR" : "the launcher's first host";
  return {.endpoint = parse_rendezvous(Variable(source, implied->c_str())), .role = launchs_role};
}

bool parse_rank_trees(const Variable& variable) {
  const std::string name = variable.lowercase();
  if (!name.empty() && name != "auto" && name != "off") variable.reject("it should be auto or off");
  return name != "off";
}

TransportRequest::Kind parse_kind(const Variable& variable) {
  const std::string name = variable.lowercase();
  if (name.empty()) return TransportRequest::Kind::kAny;
  if (name == "udp") return TransportRequest::Kind::kUdp;
  if (name == "dpdk") return TransportRequest::Kind::kDpdk;
  if (name == "verbs") return TransportRequest::Kind::kVerbs;
  variable.reject("the transports are udp, dpdk and verbs");
}

Balance parse_balance(const Variable& variable) {
  const std::string name = variable.lowercase();
  if (name.empty() || name == "telemetry") return Balance::kTelemetry;
  if (name == "stall") return Balance::kStall;
  if (name == "static") return Balance::kStatic;
  variable.reject("it should be telemetry, stall or static");
}

std::optional<MemifAddress> parse_memif(long rank) {
  const Variable variable("WEIR_MEMIF");
  if (!variable) return std::nullopt;
  const std::string& text = variable.text();
  const size_t mark = text.rfind('#');
  long id = rank;
  if (mark != std::string::npos) {
    id = variable.integer(std::string_view(text).substr(mark + 1), 0, UINT32_MAX);
  } else if (const Variable place = place_on_host()) {
    id = place.integer(0, UINT32_MAX);
  }
  return MemifAddress{text.substr(0, mark), static_cast<uint32_t>(id)};
}

std::optional<EthdevAddress> parse_ethdev() {
  const Variable device("WEIR_DPDK_DEVICE");
  if (!device) return std::nullopt;
  const Variable address("WEIR_DPDK_ADDRESS");
  const auto prefix = wire::parse_prefix(address.text());
  if (!prefix) address.reject("a DPDK device needs this host's address on it, as in 10.0.0.2/24");
  EthdevAddress ethdev{.device = device.text(),
                       .address = *prefix,
                       .eal_arguments = Variable("WEIR_DPDK_EAL").text()};
  if (const Variable gateway{"WEIR_DPDK_GATEWAY"}) {
    ethdev.gateway = wire::parse_ipv4(gateway.text());
    if (!ethdev.gateway) gateway.reject("it should be an IPv4 address");
  }
  if (const Variable mtu{"WEIR_DPDK_MTU"}) ethdev.mtu = mtu.integer(576, 9216);
  return ethdev;
}

VerbsSettings parse_verbs() {
  VerbsSettings verbs;
  const Variable devices("WEIR_IB_HCA");
  for (std::string_view rest = devices.text(); !rest.empty();) {
    const std::string_view item = trim(rest.substr(0, rest.find(',')));
    const size_t colon = item.find(':');
    if (item.empty() || colon == 0 || item.find_first_of("^= ") != std::string_view::npos) {
      devices.reject("it should list devices by their whole names, as in mlx5_0,mlx5_1:2");
    }
    const long port = colon == item.npos ? 0 : devices.integer(item.substr(colon + 1), 1, 255);
    verbs.ports.push_back({std::string(item.substr(0, colon)), static_cast<uint8_t>(port)});
    rest.remove_prefix(std::min(rest.find(','), rest.size() - 1) + 1);
  }
  if (const Variable index{"WEIR_IB_GID_INDEX"}) verbs.gid_index = index.integer(0, 255);
  if (const Variable value{"WEIR_IB_TC"}) verbs.traffic_class = value.integer(0, 255);
  const Variable type("WEIR_IB_QP_TYPE");
  verbs.is_reliable = type.lowercase() != "uc";
  if (type && verbs.is_reliable && type.lowercase() != "rc") type.reject("it should be rc or uc");
  return verbs;
}

Duration parse_timeout(double seconds) {
  if (!(seconds >= 0)) {
    throw Error(WEIR_ERR_ARGUMENT,
                fmt::format("options->timeout is {:g}, below 0 seconds", seconds));
  }
  if (seconds == 0) {
    const Variable variable("WEIR_TIMEOUT");
    if (!variable) return Settings().timeout;
    seconds = variable.seconds();
  }
  return to_timeout(seconds);
}

uint32_t parse_lease_ms() {
  const Variable variable("WEIR_LEASE");
  if (!variable) return 0;
  const std::chrono::duration<double> lease(variable.seconds());
  if (lease < wire::kShortestLease || lease > wire::kLongestLease) {
    variable.reject(fmt::format("it should be from {} to {}", in_seconds(wire::kShortestLease),
                                in_seconds(wire::kLongestLease)));
  }
  return static_cast<uint32_t>(std::chrono::round<std::chrono::milliseconds>(lease).count());
}

uint32_t parse_threads(long option) {
  if (option < 0 || option > kMaxThreads) {
    throw Error(WEIR_ERR_ARGUMENT,
                fmt::format("options->threads is {}, not from 1 to {}", option, kMaxThreads));
  }
  const Variable variable("WEIR_THREADS");
  return static_cast<uint32_t>(option != 0 ? option
                               : variable  ? variable.integer(1, kMaxThreads)
                                           : 1);
}

// A memif port in the environment leads only to the environment's switch.
void choose_devices(TransportRequest& transport, bool may_use_memif, long rank) {
  using Kind = TransportRequest::Kind;
  if (transport.kind == Kind::kVerbs) {
    transport.verbs = parse_verbs();
  } else if (transport.kind != Kind::kUdp) {
    if (may_use_memif || transport.kind == Kind::kDpdk) transport.memif = parse_memif(rank);
    transport.ethdev = parse_ethdev();
  }
}

void use_switches(Setup& setup, const char* option) {
  setup.transport.switches = parse_switches(Variable("WEIR_SWITCH", option));
  for (const wire::Endpoint& each : setup.transport.switches) {
    setup.settings.trees.push_back({.endpoint = each});
  }
  choose_devices(setup.transport, option == nullptr || Variable("WEIR_SWITCH").text() == option,
                 setup.settings.rank);
}

void keep_switches(Setup& setup, const Setup& old) {
  setup.settings.trees = old.settings.trees;
  setup.transport.switches = old.transport.switches;
  if (setup.transport.kind != old.transport.kind)
    return choose_devices(setup.transport, false, old.settings.rank);
  setup.transport.memif = old.transport.memif;
  setup.transport.ethdev = old.transport.ethdev;
  setup.transport.verbs = old.transport.verbs;
}

bool has_text(const char* option) { return option != nullptr && !trim(option).empty(); }

// Why the job has no switch, or null if it has.
const char* why_no_switch(const weir_options& options, const Setup* old) {
  if (has_text(options.switches)) {
    if (options.rendezvous == nullptr) return nullptr;
    throw Error(WEIR_ERR_ARGUMENT, "the options have both switches and a rendezvous; give one");
  }
  if (options.rendezvous != nullptr) return "options->rendezvous takes the place of a switch";
  if (options.switches != nullptr) return "options->switches is empty";
  if (old != nullptr) return old->settings.has_switches() ? nullptr : "the old job has no switch";
  return Variable("WEIR_SWITCH") ? nullptr : "WEIR_SWITCH is not set";
}

void check_without_switch(const Setup& setup, std::string_view cause) {
  const auto refuse = [&](std::string_view why) {
    throw Error(WEIR_ERR_ARGUMENT,
                fmt::format("{}, and {}; change that, or give the job a switch", cause, why));
  };
  using Kind = TransportRequest::Kind;
  if (!setup.settings.rank_trees) refuse("WEIR_RANK_TREES is off");
  if (setup.transport.kind > Kind::kUdp ||
      (setup.transport.kind == Kind::kAny && Variable("WEIR_DPDK_DEVICE")))
    refuse("only the udp transport works without a switch");
  if (setup.settings.world > kMaxRanksWithRankTrees)
    refuse(fmt::format("a job without a switch has at most {} ranks", kMaxRanksWithRankTrees));
}

// The quorum is not inherited, since it counts the old job's ranks.
weir_options inherit(weir_options options, const Setup& old, bool has_switches) {
  constexpr std::array kTransports = {"", "udp", "dpdk", "verbs"};
  const auto keep = [](auto& field, auto value) {
    if (!field) field = value;
  };
  keep(options.token, old.settings.token.c_str());
  keep(options.transport,
       has_switches ? kTransports.at(static_cast<size_t>(old.transport.kind)) : "udp");
  keep(options.timeout, std::chrono::duration<double>(old.settings.timeout).count());
  keep(options.reproducible, old.settings.reproducible ? 1 : -1);
  keep(options.threads, old.transport.threads);
  keep(options.rank_trees, old.settings.rank_trees ? "auto" : "off");
  keep(options.compress, name(old.compression).data());
  return options;
}

}  // namespace

Duration to_timeout(double seconds) {
  constexpr double kLongest = 1e8;  // About three years, which is far from any overflow.
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, kLongest)));
}

PortRange rank_ports() {
  const Variable variable("WEIR_RANK_PORTS");
  if (!variable) return {};
  const std::string_view text = variable.text();
  const size_t dash = text.find('-');
  if (dash == text.npos) variable.reject("it should be a range, as in 4900-4999");
  const long first = variable.integer(trim(text.substr(0, dash)), 1, UINT16_MAX);
  const long last = variable.integer(trim(text.substr(dash + 1)), first, UINT16_MAX);
  return {static_cast<uint16_t>(first), static_cast<uint16_t>(last)};
}

Setup make_setup(const Identity& identity, const char* job, const weir_options* given,
                 const Setup* inherited) {
  weir_options options =
      read_sized(given, "options", "WEIR_OPTIONS_INIT", offsetof(weir_options, threads));
  if (!has_text(options.rendezvous)) options.rendezvous = nullptr;
  const char* const no_switch = why_no_switch(options, inherited);
  if (inherited != nullptr) options = inherit(options, *inherited, no_switch == nullptr);
  const auto& [world, rank, default_job] = identity;
  if (world < 1 || world > wire::kMaxRanks) {
    throw Error(WEIR_ERR_ARGUMENT,
                fmt::format("size is {}, not from 1 to {}", world, wire::kMaxRanks));
  }
  if (rank < 0 || rank >= world) {
    throw Error(WEIR_ERR_ARGUMENT, fmt::format("rank is {}, not from 0 to {}", rank, world - 1));
  }
  const Variable name("WEIR_JOB", job);
  if (name.text().size() > wire::kMaxJobNameBytes) {
    name.reject(fmt::format("a job's name has at most {} bytes", wire::kMaxJobNameBytes));
  }

  Setup setup{.debug = Variable("WEIR_DEBUG").flag(),
              .compression = parse_compression(Variable("WEIR_COMPRESS", options.compress))};
  setup.settings = {.job = name ? name.text() : default_job,
                    .token = Variable("WEIR_TOKEN", options.token).text(),
                    .world = static_cast<uint16_t>(world),
                    .rank = static_cast<uint16_t>(rank),
                    .reproducible = options.reproducible != 0
                                        ? options.reproducible > 0
                                        : Variable("WEIR_REPRODUCIBLE").flag(),
                    .timeout = parse_timeout(options.timeout),
                    .lease_ms = parse_lease_ms(),
                    .balance = parse_balance(Variable("WEIR_BALANCE"))};
  setup.quorum = read_sized(options.quorum, "quorum", "WEIR_QUORUM_INIT");
  setup.settings.quorum = job_quorum(setup.quorum, setup.settings);
  setup.transport.kind = parse_kind(Variable("WEIR_TRANSPORT", options.transport));
  setup.transport.threads = parse_threads(options.threads);
  if (parse_rank_trees(Variable("WEIR_RANK_TREES", options.rank_trees))) {
    setup.settings.rank_trees.emplace();
    setup.ports = rank_ports();
  }
  setup.has_own_meeting = has_text(options.switches) || options.rendezvous != nullptr;
  const bool keeps_meeting = inherited != nullptr && !setup.has_own_meeting;
  if (no_switch == nullptr) {
    keeps_meeting ? keep_switches(setup, *inherited) : use_switches(setup, options.switches);
  } else {
    check_without_switch(setup, no_switch);
    setup.settings.trees = {
        keeps_meeting ? TreeSettings{.endpoint = inherited->settings.trees.front().endpoint,
                                     .role = Role::kRendezvous}
                      : find_rendezvous(options.rendezvous, setup.settings)};
    setup.transport.switches = {setup.settings.trees.front().endpoint};
  }
  setup.transport.reaches_ranks = setup.settings.rank_trees.has_value();
  return setup;
}

}  // namespace weir::host
