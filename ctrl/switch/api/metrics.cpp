#include "ctrl/switch/api/metrics.hpp"

#include <nlohmann/json.hpp>

#include <initializer_list>
#include <set>

#include "ctrl/http/message.hpp"
#include "ctrl/switch/api/switch_json.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {
namespace {

struct Metric {
  std::string_view name;  // A counter's name ends in _total.
  const char* key;        // The value's key in the API's JSON.
  std::string_view help;
};

// One thing that is measured, such as a port.
struct Subject {
  std::string labels;
  Json values;
};
using Subjects = std::vector<Subject>;

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char c : as_text(value)) {
    if (c == '\\' || c == '"') text += '\\';
    text += c;
  }
  return text + '"';
}

std::string number(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
  return value.is_array() ? std::to_string(value.size()) : value.dump();
}

std::string expose(const Subjects& subjects, std::initializer_list<Metric> table) {
  std::string text;
  for (const Metric& metric : table) {
    const std::string name = fmt::format("weir_{}", metric.name);
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, metric.help,
                        name.ends_with("_total") ? "counter" : "gauge");
    for (const Subject& subject : subjects) {
      const std::string labels = subject.labels.empty() ? "" : "{" + subject.labels + "}";
      text += fmt::format("{}{} {}\n", name, labels, number(subject.values.at(metric.key)));
    }
  }
  return text;
}

std::string of_switch(Switch& managed) {
  Json values = describe(managed.jobs().totals());
  values["uptime"] = seconds(managed.uptime());
  values["forwarding"] = managed.ports().is_forwarding();
  values["draining"] = managed.jobs().is_draining();
  values["reload_failed"] = managed.reloader().has_last_failed();
  const std::string identity =
      label("name", managed.config().name) + "," + label("version", WEIR_VERSION);
  return expose({{identity, {{"one", 1}}}}, {{"info", "one", "The switch's name and version."}}) +
         expose({{"", values}},
                {{"uptime_seconds", "uptime", "Time since the switch started."},
                 {"forwarding", "forwarding", "Whether ports are being read."},
                 {"draining", "draining", "Whether the switch stops after its last job."},
                 {"last_reload_failed", "reload_failed", "Whether the last reload was refused."},
                 {"jobs_running", "jobs_running", "Jobs that hold slots."},
                 {"jobs_admitted_total", "jobs_admitted", "Jobs admitted."},
                 {"jobs_refused_total", "jobs_refused", "Jobs refused."},
                 {"jobs_failed_total", "jobs_failed", "Jobs that failed after admission."},
                 {"aggregated_bytes_total", "bytes_in", "Payload counted into slots."},
                 {"chunks_closed_total", "chunks_closed", "Chunks that every rank sent."},
                 {"results_resent_total", "results_resent", "Results sent again."},
                 {"chunks_requested_total", "chunks_requested", "Chunks asked for again."}});
}

std::string of_ports(Switch& managed) {
  Subjects ports;
  for (const Json& port : describe_ports(managed)) {
    ports.push_back({label("port", port.at("name").get<std::string>()), port});
  }
  return expose(
      ports, {{"port_up", "link_up", "Whether the link is up."},
              {"port_members_down", "members_down", "Members of a bond that have no link."},
              {"port_started", "started", "Whether the port is not stopped by an operator."},
              {"port_rx_packets_total", "rx_packets", "Packets received."},
              {"port_rx_bytes_total", "rx_bytes", "Bytes received."},
              {"port_rx_missed_total", "rx_missed", "Packets lost in the device."},
              {"port_rx_dropped_total", "rx_dropped", "Received packets that the switch dropped."},
              {"port_tx_packets_total", "tx_packets", "Packets sent."},
              {"port_tx_bytes_total", "tx_bytes", "Bytes sent."},
              {"port_tx_dropped_total", "tx_dropped", "Packets dropped on the way out."},
              {"queue_depth_bytes", "depth_bytes", "Bytes waiting in the egress queue."},
              {"queue_peak_bytes", "peak_bytes", "The most that the queue has held."},
              {"queue_limit_bytes", "limit_bytes", "The most that the queue may hold."},
              {"queue_marked_total", "marked", "Packets marked with ECN."},
              {"queue_dropped_total", "dropped", "Packets that found the queue full."}});
}

std::string of_devices(Switch& managed) {
  Subjects ports;
  Subjects counters;
  for (const PortView& port : managed.ports().views()) {
    const std::string own = label("port", port.config.name);
    const std::string kind = describe(port).at("kind");
    ports.push_back(
        {fmt::format("{},{},{}", own, label("kind", kind), label("driver", port.driver)),
         {{"one", 1}}});
    // A driver may repeat a name, and Prometheus refuses a repeated sample.
    std::set<std::string> seen;
    for (const auto& [name, count] : managed.statistics().driver_counters(port.id)) {
      if (seen.insert(name).second)
        counters.push_back({own + ',' + label("counter", name), {{"count", count}}});
    }
  }
  return expose(ports, {{"port_info", "one", "The port's kind and driver."}}) +
         expose(counters,
                {{"port_xstats_total", "count", "The NIC's and its driver's own counters."}});
}

Subjects by_name(std::string_view name, const std::vector<NamedCount>& counts) {
  Subjects subjects;
  for (const NamedCount& entry : counts) {
    subjects.push_back({label(name, entry.name), {{"count", entry.count}}});
  }
  return subjects;
}

std::string of_packets(Switch& managed) {
  return expose(by_name("reason", managed.statistics().drops()),
                {{"drops_total", "count", "Packets dropped, by reason."}}) +
         expose(by_name("event", managed.statistics().events()),
                {{"events_total", "count", "What else happened to packets."}});
}

std::string of_cores(Switch& managed) {
  Subjects cores;
  for (const CoreView& core : managed.statistics().cores()) {
    cores.push_back({label("core", std::to_string(core.id)), describe(core)});
  }
  return expose(cores, {{"core_busy_seconds_total", "busy_seconds", "Time spent on packets."},
                        {"core_idle_seconds_total", "idle_seconds", "Time with nothing to do."},
                        {"core_sleeps_total", "sleeps", "Times that the core went to sleep."},
                        {"core_packets_total", "packets", "Packets read from ports."},
                        {"core_steered_total", "steered", "Packets passed to another core."}});
}

std::string of_memory(Switch& managed) {
  const Json memory = describe(managed.statistics().memory());
  Subjects pools;
  for (const Json& pool : memory.at("pools")) {
    pools.push_back({label("pool", pool.at("name").get<std::string>()), pool});
  }
  return expose({{"", memory}},
                {{"hugepages", "hugepages", "Whether memory is on hugepages."},
                 {"slot_memory_bytes", "slot_bytes", "All slot memory."},
                 {"slot_memory_reserved_bytes", "slot_bytes_reserved", "Reserved by jobs."},
                 {"slot_memory_in_use_bytes", "slot_bytes_in_use", "Holding a sum now."}}) +
         expose(pools, {{"pool_buffers", "buffers", "Buffers in the pool."},
                        {"pool_buffers_in_use", "in_use", "Buffers taken from the pool."}});
}

// The labels avoid the name "job", which Prometheus reserves.
std::string of_jobs(Switch& managed) {
  const Ports ports = managed.ports().settings();
  Subjects running;
  Subjects ranks;
  for (const jobs::JobView& job : managed.jobs().views()) {
    if (job.state != jobs::JobView::State::kRunning) continue;
    running.push_back({fmt::format("{},{},{}", label("job_id", std::to_string(job.id)),
                                   label("job_name", job.name), label("tenant", job.tenant)),
                       describe(job)});
    for (const jobs::RankView& rank : job.ranks) {
      ranks.push_back({running.back().labels + ',' + label("rank", std::to_string(rank.rank)),
                       describe(rank, ports)});
      ranks.back().values["slow_compute"] = rank.lateness.cause == wire::Lateness::Cause::kCompute;
      ranks.back().values["slow_path"] = rank.lateness.cause == wire::Lateness::Cause::kPath;
    }
  }
  return expose(running,
                {{"job_ranks", "world", "The job's ranks."},
                 {"job_ranks_awaited", "waiting_for", "Ranks that a stuck collective waits for."},
                 {"job_memory_bytes", "memory_bytes", "Slot memory reserved for the job."},
                 {"job_borrowed_bytes", "borrowed_bytes", "Slot memory that the job has borrowed."},
                 {"job_slots_open", "slots_open", "Slots waiting for contributions."},
                 {"job_aggregated_bytes_total", "bytes_in", "Payload counted into slots."},
                 {"job_chunks_closed_total", "chunks_closed", "Chunks that every rank sent."},
                 {"job_results_resent_total", "results_resent", "Results sent again."},
                 {"job_chunks_requested_total", "chunks_requested", "Chunks asked for again."}}) +
         expose(ranks,
                {{"rank_lateness_seconds", "lateness_seconds",
                  "How long the others usually wait for the rank."},
                 {"rank_slow_compute", "slow_compute",
                  "Whether it straggles because it makes its calls late."},
                 {"rank_slow_path", "slow_path", "Whether it straggles because of its path."}});
}

}  // namespace

std::string metrics(Switch& managed) {
  return of_switch(managed) + of_ports(managed) + of_devices(managed) + of_packets(managed) +
         of_cores(managed) + of_memory(managed) + of_jobs(managed);
}

}  // namespace weir::api
