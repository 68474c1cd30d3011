#include "ctrl/shell/render.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "ctrl/shell/layout.hpp"

namespace weir::shell {
namespace {

uint64_t count(const Json& object, const char* key) { return object.at(key).get<uint64_t>(); }

std::string port_title(const Json& port) {
  return fmt::format("port {} ({})", count(port, "id"), plain(port.at("name")));
}

// The entry with the same id in an earlier answer's list, or null.
const Json* earlier_entry(const Json& entry, const Json& earlier, const char* list) {
  if (earlier.is_null()) return nullptr;
  for (const Json& other : earlier.at(list)) {
    if (other.at("id") == entry.at("id")) return &other;
  }
  return nullptr;
}

double growth(const Json& now, const Json& before, const char* key) {
  const auto present = now.at(key).get<double>();
  const auto past = before.at(key).get<double>();
  return present >= past ? present - past : present;  // A lower counter was cleared.
}

std::string throughput(const Json& port, const Json& before, double seconds) {
  const auto rate = [&](const char* key) { return growth(port, before, key) / seconds; };
  return fmt::format(
      "\n  Throughput (since last show)\n"
      "  Rx-pps: {:12.0f}          Rx-bps: {:12.0f}\n"
      "  Tx-pps: {:12.0f}          Tx-bps: {:12.0f}\n",
      rate("rx_packets"), 8 * rate("rx_bytes"), rate("tx_packets"), 8 * rate("tx_bytes"));
}

std::string nonzero(const char* heading, const Json& counts) {
  std::string text;
  for (const auto& item : counts.items()) {
    if (item.value() != 0)
      text += fmt::format("  {}: {}\n", plain(item.key()), plain(item.value()));
  }
  return heading + (text.empty() ? ": none\n" : ":\n" + text);
}

std::string fwd_counts(const Json& ports) {
  const auto sum = [&](const char* key) {
    uint64_t total = 0;
    for (const Json& port : ports) total += count(port, key);
    return total;
  };
  // As in testpmd, RX-dropped is what the device lost.
  return fmt::format(
      "  RX-packets: {:<14} RX-dropped: {:<14}RX-total: {}\n"
      "  TX-packets: {:<14} TX-dropped: {:<14}TX-total: {}\n"
      "  Dropped by the switch: {}\n",
      sum("rx_packets"), sum("rx_missed"), sum("rx_packets") + sum("rx_missed"), sum("tx_packets"),
      sum("tx_dropped"), sum("tx_packets") + sum("tx_dropped"), sum("rx_dropped"));
}

std::string render_totals(const Json& totals) {
  return fmt::format(
      "Jobs: {} running, {} admitted, {} refused, {} failed\n"
      "Aggregated: {} into {} chunks; {} results sent again, {} chunks asked for again\n",
      count(totals, "jobs_running"), count(totals, "jobs_admitted"), count(totals, "jobs_refused"),
      count(totals, "jobs_failed"), as_size(totals.at("bytes_in")), count(totals, "chunks_closed"),
      count(totals, "results_resent"), count(totals, "chunks_requested"));
}

std::string describe_awaited(const Json& rank) {
  return fmt::format("  rank {} at {} {}; it has started {} calls and finished {}\n",
                     count(rank, "rank"), plain(rank.at("address")),
                     rank.at("gone").get<bool>()
                         ? "is gone"
                         : "was last heard " + as_time(rank.at("silent_seconds")) + " ago",
                     count(rank, "calls_started"), count(rank, "calls_finished"));
}

std::string render_waiting(const Json& job) {
  const Json& awaited = job.at("waiting_for");
  if (awaited.empty()) return "";
  std::string text =
      fmt::format("Waiting for rank{} {}", awaited.size() > 1 ? "s" : "", as_ranges(awaited));
  if (job.at("state") == "forming") return text + " to join\n";
  text += " to contribute\n";
  for (const Json& rank : job.at("ranks")) {
    if (std::find(awaited.begin(), awaited.end(), rank.at("rank")) != awaited.end()) {
      text += describe_awaited(rank);
    }
  }
  return text;
}

}  // namespace

std::string render_switch(const Json& answer, const Json& /*earlier*/) {
  return details(answer, {{"Name", "name"},
                          {"Version", "version"},
                          {"API version", "api_version"},
                          {"Wire version", "wire_version"},
                          {"Process", "pid"},
                          {"Uptime", "uptime_seconds", as_time},
                          {"Forwarding", "forwarding"},
                          {"Draining", "draining"}});
}

std::string render_drain(const Json& answer, const Json& /*earlier*/) {
  const uint64_t jobs = count(answer, "jobs_running");
  if (jobs == 0) return "No job is running, so the switch stops now\n";
  return fmt::format("Draining: the switch stops when its last job has left; {} running\n", jobs);
}

std::string render_reload(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (const Json& key : answer.at("changed")) text += fmt::format("Changed {}\n", plain(key));
  return text.empty() ? "The file has the settings in force\n" : text;
}

std::string render_fwd_config(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  size_t streams = 0;
  size_t ports = 0;
  for (const Json& core : answer.at("cores")) {
    const Json& queues = core.at("rx_queues");
    text += fmt::format("Core {} ({}) forwards packets on {} streams:\n", count(core, "id"),
                        core.at("cpu").is_null() ? "unpinned" : "CPU " + plain(core.at("cpu")),
                        queues.size());
    for (const Json& queue : queues) {
      text += fmt::format("  RX P={}/Q={} ({}) -> {}\n", count(queue, "port"),
                          count(queue, "queue"), plain(queue.at("name")), plain(queue.at("mode")));
      ++streams;
      if (queue.at("queue") == 0) ++ports;
    }
  }
  return fmt::format("weir packet forwarding{} - ports={} - cores={} - streams={}\n{}",
                     answer.at("forwarding").get<bool>() ? "" : " (stopped)", ports,
                     answer.at("cores").size(), streams, text);
}

std::string render_fwd_stats(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (const Json& port : answer.at("ports")) {
    text += fmt::format("\n  {:-^76}\n{}  {:-^76}\n",
                        " Forward statistics for " + port_title(port) + " ",
                        fwd_counts(Json::array({port})), "");
  }
  return text + fmt::format("\n  {:+^76}\n{}  {:+^76}\n",
                            " Accumulated forward statistics for all ports ",
                            fwd_counts(answer.at("ports")), "");
}

std::string render_rx_queue(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (const Json& port : answer.at("ports")) {
    text += fmt::format("\n{0:*<21} Infos for {1}, RX queue {2} {0:*<21}\n", "", port_title(port),
                        count(port, "queue"));
    text += details(port, {{"Polled by core", "core"},
                           {"Mempool", "pool"},
                           {"RX free threshold", "free_threshold"},
                           {"RX drop packets", "drops_when_full"},
                           {"RX scattered packets", "scattered"},
                           {"Number of RXDs", "descriptors"},
                           {"Burst mode", "burst_mode"}});
    if (port.at("descriptors").is_null()) text += "The port's driver does not describe its ring\n";
  }
  return text;
}

std::string render_flows(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (const Json& port : answer.at("ports")) {
    Json rules = Json::array();
    for (const Json& rule : port.at("flows"))
      rules.push_back({{"id", rules.size()}, {"rule", rule}});
    text += rules.empty() ? fmt::format("No rule steers packets on {}\n", port_title(port))
                          : table(rules, {{"ID", "id"}, {"Rule", "rule"}});
  }
  return text;
}

std::string render_cores(const Json& answer, const Json& earlier) {
  const Json at_start = {{"busy_seconds", 0}, {"idle_seconds", 0}};
  Json cores = answer.at("cores");
  for (Json& core : cores) {
    const Json* found = earlier_entry(core, earlier, "cores");
    const Json& before = found != nullptr ? *found : at_start;
    const double busy = growth(core, before, "busy_seconds");
    core["load"] = busy > 0 ? busy / (busy + growth(core, before, "idle_seconds")) : 0;
  }
  return table(cores, {{"Core", "id"},
                       {"CPU", "cpu"},
                       {"Busy", "load", as_percent},
                       {"Packets", "packets"},
                       {"Steered", "steered"},
                       {"Sleeps", "sleeps"}});
}

std::string render_memory(const Json& answer, const Json& /*earlier*/) {
  return details(answer, {{"Hugepages", "hugepages"},
                          {"Slot memory", "slot_bytes", as_size},
                          {"Reserved by jobs", "slot_bytes_reserved", as_size},
                          {"Holding sums", "slot_bytes_in_use", as_size}}) +
         "\n" +
         table(answer.at("pools"), {{"Pool", "name"},
                                    {"Buffer", "buffer_bytes", as_size},
                                    {"Buffers", "buffers"},
                                    {"In use", "in_use"}});
}

std::string render_port_summary(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("ports"), {{"Port", "id"},
                                    {"MAC Address", "mac"},
                                    {"Name", "name"},
                                    {"Driver", "driver"},
                                    {"Status", "link_up", as_up_or_down},
                                    {"Link", "speed_bps", as_rate},
                                    {"Mode", "mode"},
                                    {"MTU", "mtu"},
                                    {"Address", "address"}});
}

std::string render_port_info(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (Json port : answer.at("ports")) {
    if (port.at("vlan") == 0) port["vlan"] = nullptr;
    text += fmt::format("\n{0:*<21} Infos for {1} {0:*<21}\n", "", port_title(port));
    text += details(port, {{"MAC address", "mac"},
                           {"Device name", "device"},
                           {"Driver name", "driver"},
                           {"Link status", "link_up", as_up_or_down},
                           {"Started", "started"},
                           {"Link cut", "link_cut"},
                           {"Promiscuous mode", "promiscuous"},
                           {"Link speed", "speed_bps", as_rate},
                           {"MTU", "mtu"},
                           {"Maximum MTU", "max_mtu"},
                           {"Mode", "mode"},
                           {"Address", "address"},
                           {"Gateway", "gateway"},
                           {"Untagged VLAN", "vlan"},
                           {"Tagged VLANs", "vlans", as_ranges},
                           {"Queues", "queues"},
                           {"Steering", "steering"},
                           {"RX checksum offload", "rx_checksum_offload"},
                           {"TX checksum offload", "tx_checksum_offload"}});
  }
  return text;
}

std::string render_port_stats(const Json& answer, const Json& earlier) {
  std::string text;
  for (const Json& port : answer.at("ports")) {
    text += fmt::format(
        "\n  {:#^76}\n"
        "  RX-packets: {:<10} RX-missed:  {:<10} RX-bytes:  {}\n"
        "  RX-dropped: {}\n"
        "  TX-packets: {:<10} TX-dropped: {:<10} TX-bytes:  {}\n",
        " NIC statistics for " + port_title(port) + " ", count(port, "rx_packets"),
        count(port, "rx_missed"), count(port, "rx_bytes"), count(port, "rx_dropped"),
        count(port, "tx_packets"), count(port, "tx_dropped"), count(port, "tx_bytes"));
    if (const Json* before = earlier_entry(port, earlier, "ports")) {
      text += throughput(port, *before, growth(answer, earlier, "uptime_seconds"));
    }
    text += fmt::format("  {:#^76}\n", "");
  }
  return text;
}

std::string render_port_xstats(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (const Json& port : answer.at("ports")) {
    text += fmt::format("###### NIC extended statistics for {}\n", port_title(port));
    for (const auto& item : port.at("xstats").items()) {
      text += fmt::format("{}: {}\n", plain(item.key()), plain(item.value()));
    }
  }
  return text;
}

std::string render_cleared(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (const Json& port : answer.at("ports")) {
    text += fmt::format("  NIC statistics for {} cleared\n", port_title(port));
  }
  return text;
}

std::string render_drops(const Json& answer, const Json& /*earlier*/) {
  return nonzero("Drops", answer.at("drops")) + nonzero("Events", answer.at("events"));
}

std::string render_queues(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("ports"), {{"Port", "name"},
                                    {"Rate", "rate_bps", as_rate},
                                    {"Limit", "limit_bytes", as_size},
                                    {"Kmin", "kmin_bytes", as_size},
                                    {"Kmax", "kmax_bytes", as_size},
                                    {"Pmax", "pmax", as_percent},
                                    {"Depth", "depth_bytes", as_size},
                                    {"Peak", "peak_bytes", as_size},
                                    {"Marked", "marked"},
                                    {"Dropped", "dropped"}});
}

std::string render_jobs(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("jobs"), {{"Job", "id"},
                                   {"Name", "name"},
                                   {"Tenant", "tenant"},
                                   {"State", "state"},
                                   {"Ranks", "world"},
                                   {"Memory", "memory_bytes", as_size},
                                   {"Aggregated", "bytes_in", as_size},
                                   {"Waiting for", "waiting_for", as_ranges}}) +
         "\n" + render_totals(answer.at("totals"));
}

std::string render_job(const Json& answer, const Json& /*earlier*/) {
  std::string text;
  for (const Json& job : answer.at("jobs")) {
    text += fmt::format("\n{0:*<21} Job {1} ({2}) {0:*<21}\n", "", count(job, "id"),
                        plain(job.at("name")));
    text += details(
        job,
        {{"State", "state"}, {"Failure", "failure"}, {"Tenant", "tenant"}, {"Ranks", "world"}});
    if (job.at("state") == "running") {
      text += details(job, {{"Parent", "parent"},
                            {"Reproducible", "reproducible"},
                            {"Chunk bytes", "chunk_bytes"},
                            {"Window", "window"},
                            {"Lanes", "lanes"},
                            {"Memory", "memory_bytes", as_size},
                            {"Borrowed", "borrowed_bytes", as_size},
                            {"Aggregated", "bytes_in", as_size},
                            {"Results sent again", "results_resent"},
                            {"Chunks asked for again", "chunks_requested"},
                            {"Chunks passed on unsummed", "chunks_passed"}});
    }
    text += render_waiting(job) + "\n";
    text += table(job.at("ranks"), {{"Rank", "rank"},
                                    {"Address", "address"},
                                    {"Port", "port"},
                                    {"Started", "calls_started"},
                                    {"Finished", "calls_finished"},
                                    {"Silent", "silent_seconds", as_time},
                                    {"Gone", "gone"},
                                    {"Aggregator", "aggregator"}});
  }
  return text.empty() ? "No jobs\n" : text;
}

std::string render_stragglers(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("ranks"), {{"Job", "job"},
                                    {"Name", "name"},
                                    {"Rank", "rank"},
                                    {"Address", "address"},
                                    {"Aggregator", "aggregator"},
                                    {"Late by", "lateness_seconds", as_time},
                                    {"Straggles", "straggles"}});
}

std::string render_slots(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("jobs"), {{"Job", "id"},
                                   {"Name", "name"},
                                   {"Lanes", "lanes"},
                                   {"Window", "window"},
                                   {"Chunk", "chunk_bytes"},
                                   {"Slots", "slots"},
                                   {"Open", "slots_open"},
                                   {"Held", "slots_held"},
                                   {"Closed", "chunks_closed"},
                                   {"Memory", "memory_bytes", as_size}});
}

std::string render_macs(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("macs"), {{"VLAN", "vlan"},
                                   {"MAC Address", "mac"},
                                   {"Port", "port"},
                                   {"Static", "static"},
                                   {"Age", "age_seconds", as_time}});
}

std::string render_routes(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("routes"), {{"Prefix", "to"}, {"Via", "via"}, {"Interface", "interface"}});
}

std::string render_neighbours(const Json& answer, const Json& /*earlier*/) {
  return table(answer.at("neighbours"), {{"Address", "address"},
                                         {"MAC Address", "mac"},
                                         {"Interface", "interface"},
                                         {"Static", "static"},
                                         {"Age", "age_seconds", as_time}});
}

std::string render_capture(const Json& answer, const Json& /*earlier*/) {
  if (answer.at("path").get<std::string>().empty()) return "Nothing has been captured\n";
  return fmt::format("{} {}: {} packets, {}, {} missed\n",
                     answer.at("running").get<bool>() ? "Capturing to" : "Captured to",
                     plain(answer.at("path")), count(answer, "packets"),
                     as_size(answer.at("bytes")), count(answer, "missed")) +
         details(answer, {{"Ended early", "failure"}});
}

}  // namespace weir::shell
