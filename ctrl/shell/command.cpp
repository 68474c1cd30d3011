#include "ctrl/shell/command.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "ctrl/api/values.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/units.hpp"
#include "ctrl/shell/render.hpp"
#include "dataplane/base/text.hpp"

namespace weir::shell {
namespace {

using Source = Placeholder::Source;

template <auto kParse>
void parses(std::string_view word) {
  kParse(word);
}

constexpr auto kPlaceholders = std::to_array<Placeholder>({
    {"PORT", "a port's name or number", "port", nullptr, Source::kPorts},
    {"PORTS", "a port's name or number, or all", "port", nullptr, Source::kPorts, true},
    {"JOB", "a job's number or name", "", nullptr, Source::kJobs},
    {"JOBS", "a job's number or name, or all", "", nullptr, Source::kJobs, true},
    {"REASON", "text, in quotes if it has spaces", "reason", nullptr},
    {"MTU", "the largest IP packet, in bytes", "mtu", parses<api::parse_mtu>},
    {"RATE", "a rate, such as 25Gbit", "rate_bps", parses<config::parse_rate>},
    {"LIMIT", "a size, such as 4MiB", "limit_bytes", parses<config::parse_bytes>},
    {"KMIN", "the depth at which marking starts", "kmin_bytes", parses<config::parse_bytes>},
    {"KMAX", "the depth beyond which all is marked", "kmax_bytes", parses<config::parse_bytes>},
    {"PMAX", "the share marked at KMAX, such as 20%", "pmax", parses<config::parse_probability>},
    {"VLAN", "a VLAN's number", "", parses<api::parse_vlan>},
    {"MAC", "a MAC address", "mac", parses<api::parse_mac>},
    {"PREFIX", "a network, such as 10.1.0.0/16, or default", "", parses<api::parse_prefix>},
    {"ADDRESS", "an IPv4 address", "via", parses<api::parse_address>},
    {"FILE", "a file's path", "path", nullptr, Source::kFiles},
    {"COUNT", "a number of packets", "max_packets", parses<api::parse_count>},
    {"SIZE", "a size, such as 100MiB", "max_bytes", parses<config::parse_bytes>},
    {"SNAPLEN", "bytes to keep of each frame", "snap_bytes", parses<api::parse_snap_bytes>},
    {"STATE", "on or off", "promiscuous", parses<config::parse_bool>},
    {"QUEUE", "a queue's number", "", parses<api::parse_index>},
    {"TYPE", "global, or a pattern for DPDK's log types", "", nullptr},
    {"LEVEL", "1 to 8, or warning, info or debug", "level", parses<api::parse_log_level>},
    {"TOPIC", "a topic, or a command's first word", "", nullptr},
});

}  // namespace

const std::vector<Command>& commands() {
  // clang-format off
  static const std::vector<Command> table = {
    {"control", "start", "Start forwarding and aggregating",
     "PATCH", "/v1/switch", nullptr, R"({"forwarding": true})"},
    {"control", "stop", "Stop reading ports, until start",
     "PATCH", "/v1/switch", nullptr, R"({"forwarding": false})"},
    {"control", "drain", "Admit no more jobs, and exit when the last has left",
     "POST", "/v1/drain", render_drain},
    {"control", "reload", "Apply the changed switch file, or say what needs a restart",
     "POST", "/v1/reload", render_reload},
    {"control", "set log TYPE LEVEL", "Set how much the switch or DPDK logs", "PUT", "/v1/log/{TYPE}"},
    {"control", "show switch", "Name, versions, uptime and state",
     "GET", "/v1/switch", render_switch},
    {.topic = "control", .form = "show config", .help = "The settings in force, as a switch file",
     .method = "GET", .path = "/v1/config", .text_path = "/v1/config.yaml"},
    {"control", "show config fwd", "The queues that each core polls",
     "GET", "/v1/forwarding", render_fwd_config},
    {"control", "show cores", "Each core's load and packets", "GET", "/v1/cores", render_cores},
    {"control", "show memory", "Slot memory and buffer pools", "GET", "/v1/memory", render_memory},

    {"ports", "show port summary PORTS", "One line for each port",
     "GET", "/v1/ports/{PORTS}", render_port_summary},
    {"ports", "show port info PORTS", "Device, link and settings",
     "GET", "/v1/ports/{PORTS}", render_port_info},
    {"ports", "show port stats PORTS", "Counters, and throughput since the last show",
     "GET", "/v1/ports/{PORTS}/stats", render_port_stats},
    {"ports", "show port xstats PORTS", "The driver's counters, and drops by reason",
     "GET", "/v1/ports/{PORTS}/xstats", render_port_xstats},
    {"ports", "clear port stats PORTS", "Zero a port's counters, and its queue's",
     "DELETE", "/v1/ports/{PORTS}/stats", render_cleared},
    {"ports", "clear port xstats PORTS", "The same",
     "DELETE", "/v1/ports/{PORTS}/stats", render_cleared},
    {"ports", "show fwd stats all", "Each port's packets, and their sum",
     "GET", "/v1/ports/all/stats", render_fwd_stats},
    {"ports", "clear fwd stats all", "The same as clear port stats all",
     "DELETE", "/v1/ports/all/stats", render_cleared},
    {"ports", "show rxq info PORT QUEUE", "A receive queue's core and ring",
     "GET", "/v1/ports/{PORT}/rx_queues/{QUEUE}", render_rx_queue},
    {"ports", "flow list PORT", "The rules that steer packets to cores",
     "GET", "/v1/ports/{PORT}/flows", render_flows},
    {"ports", "port stop PORTS", "Take a port down: it neither receives nor sends",
     "PATCH", "/v1/ports/{PORTS}", nullptr, R"({"started": false})"},
    {"ports", "port start PORTS", "Bring it back",
     "PATCH", "/v1/ports/{PORTS}", nullptr, R"({"started": true})"},
    {"ports", "set promisc PORTS STATE", "Set a device's promiscuous mode",
     "PATCH", "/v1/ports/{PORTS}"},
    {"ports", "port config mtu PORT MTU", "Set the MTU", "PATCH", "/v1/ports/{PORT}"},
    {"ports", "show drops", "Dropped packets by reason, and other events",
     "GET", "/v1/drops", render_drops},
    {"ports", "clear drops", "Zero those", "DELETE", "/v1/drops"},

    {"queues", "show queues", "Each egress queue's settings, depth and marks",
     "GET", "/v1/ports/all/queue", render_queues},
    {"queues", "port config rate PORT RATE", "Shape the port; 0 for its own speed",
     "PATCH", "/v1/ports/{PORT}/queue"},
    {"queues", "port config limit PORT LIMIT", "Set the queue's limit; 0 for the default",
     "PATCH", "/v1/ports/{PORT}/queue"},
    {"queues", "port config ecn PORT KMIN KMAX PMAX", "Set ECN marking, as DCQCN does",
     "PATCH", "/v1/ports/{PORT}/queue"},

    {"jobs", "show jobs", "One line for each job, and totals", "GET", "/v1/jobs", render_jobs},
    {"jobs", "show job JOBS", "A job's ranks, and whom it waits for",
     "GET", "/v1/jobs/{JOBS}", render_job},
    {"jobs", "show stragglers", "How late each rank is, and why",
     "GET", "/v1/stragglers", render_stragglers},
    {"jobs", "show slots", "Each job's slots", "GET", "/v1/jobs", render_slots},
    {"jobs", "job abort JOB [reason REASON]", "Fail a job on all its ranks, and free its slots",
     "DELETE", "/v1/jobs/{JOB}"},

    {"forwarding", "show macs", "The bridge's table", "GET", "/v1/macs", render_macs},
    {"forwarding", "mac add MAC vlan VLAN port PORT", "Add a static entry",
     "PUT", "/v1/macs/{VLAN}/{MAC}"},
    {"forwarding", "mac del MAC vlan VLAN", "Delete an entry", "DELETE", "/v1/macs/{VLAN}/{MAC}"},
    {"forwarding", "clear macs", "Forget the learned entries", "DELETE", "/v1/macs"},
    {"forwarding", "show routes", "The routing table", "GET", "/v1/routes", render_routes},
    {"forwarding", "route add PREFIX via ADDRESS...", "Add or replace a route; several hops give ECMP",
     "PUT", "/v1/routes/{PREFIX}"},
    {"forwarding", "route del PREFIX", "Delete a route", "DELETE", "/v1/routes/{PREFIX}"},
    {"forwarding", "show neighbours", "The ARP table", "GET", "/v1/neighbours", render_neighbours},
    {"forwarding", "neighbour add ADDRESS MAC", "Add a static neighbour",
     "PUT", "/v1/neighbours/{ADDRESS}"},
    {"forwarding", "neighbour del ADDRESS", "Delete a neighbour",
     "DELETE", "/v1/neighbours/{ADDRESS}"},

    {"capture", "capture start FILE [port PORTS] [count COUNT] [size SIZE] [snaplen SNAPLEN]",
     "Write frames to a new pcapng file", "POST", "/v1/capture", render_capture},
    {"capture", "capture stop", "Close the file", "DELETE", "/v1/capture", render_capture},
    {"capture", "show capture", "How the capture is going", "GET", "/v1/capture", render_capture},

    {.topic = "shell", .form = "help", .help = "List all commands", .action = Action::kHelp},
    {.topic = "shell", .form = "help TOPIC", .help = "List some, with their arguments",
     .action = Action::kHelp},
    {.topic = "shell", .form = "load FILE", .help = "Run the commands in a file",
     .action = Action::kLoad},
    {.topic = "shell", .form = "quit", .help = "Leave; under weir switch -i, stop the switch too",
     .action = Action::kQuit},
  };
  // clang-format on
  return table;
}

const Placeholder* find_placeholder(std::string_view word) {
  const auto* found = std::ranges::find(kPlaceholders, word, &Placeholder::name);
  return found == kPlaceholders.end() ? nullptr : found;
}

std::string help(std::string_view subject) {
  constexpr size_t kFormWidth = 38;
  const std::string wanted = config::lower(subject);
  const bool wants_all = wanted.empty() || wanted == "all";
  std::string text;
  std::string forms;
  std::string_view heading;
  std::vector<std::string_view> topics;
  for (const Command& command : commands()) {
    if (topics.empty() || topics.back() != command.topic) topics.push_back(command.topic);
    if (!wants_all && wanted != command.topic && wanted != command.first_word()) continue;
    if (std::exchange(heading, command.topic) != command.topic) {
      text.append(text.empty() ? "" : "\n").append(command.topic).append(":\n");
    }
    const bool fits = command.form.size() < kFormWidth;
    if (!fits) text += fmt::format("  {}\n", command.form);
    text += fmt::format("  {:<{}}{}\n", fits ? command.form : "", kFormWidth, command.help);
    forms += fmt::format("{} ", command.form);
  }
  if (text.empty()) {
    throw config::Error("no help on " + config::quote(subject) + config::suggest(subject, topics));
  }
  if (wants_all) return text;

  std::ranges::replace_if(
      forms, [](char c) { return c == ']' || c == '.'; }, ' ');
  std::string legend;
  for (const Placeholder& placeholder : kPlaceholders) {
    if (forms.find(fmt::format(" {} ", placeholder.name)) == std::string::npos) continue;
    legend += fmt::format("{}: {}\n", placeholder.name, placeholder.meaning);
  }
  return text + (legend.empty() ? "" : "\n") + legend;
}

}  // namespace weir::shell
