#include "ctrl/switch/api/summary.hpp"

#include <nlohmann/json.hpp>

#include "ctrl/switch/api/switch_json.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {
namespace {

std::string listed(const std::vector<NamedCount>& counts) {
  std::string text;
  for (const auto& [name, count] : counts) {
    if (count != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, count);
  }
  return text.empty() ? "none" : text;
}

template <typename... Cells>
std::string row(const Cells&... cells) {
  return fmt::format("{:<12} {:>13} {:>13} {:>13} {:>13} {:>13}\n", cells...);
}

}  // namespace

std::string summary_text(Switch& running) {
  std::string text = row("port", "rx packets", "rx bytes", "tx packets", "tx bytes", "dropped");
  for (const PortView& port : running.ports().views()) {
    const PortStats stats = running.statistics().port(port.id);
    const uint64_t dropped = stats.rx_missed + stats.rx_dropped + stats.tx_dropped;
    if (stats.rx_packets + stats.tx_packets + dropped == 0) continue;
    text += row(port.config.name, stats.rx_packets, stats.rx_bytes, stats.tx_packets,
                stats.tx_bytes, dropped);
  }
  const jobs::Totals totals = running.jobs().totals();
  return text +
         fmt::format(
             "jobs: {} admitted, {} refused, {} failed\n"
             "slots: {} bytes in, {} closed, {} results sent again, {} chunks asked for again\n"
             "drops: {}\n",
             totals.jobs_admitted, totals.jobs_refused, totals.jobs_failed, totals.bytes_in,
             totals.chunks_closed, totals.results_resent, totals.chunks_requested,
             listed(running.statistics().drops()));
}

std::string summary_json(Switch& running) {
  Json ports = Json::array();
  for (const PortView& port : running.ports().views()) {
    ports.push_back({{"name", port.config.name}});
    ports.back().update(describe(running.statistics().port(port.id)));
  }
  Json cores = Json::array();
  for (const CoreView& core : running.statistics().cores()) {
    cores.push_back(
        {{"packets", core.packets}, {"busy_seconds", core.busy_seconds}, {"sleeps", core.sleeps}});
  }
  Json totals = describe(running.jobs().totals());
  totals.erase("jobs_running");
  totals.erase("memory_bytes");
  const Json summary = {{"ports", ports},
                        {"cores", cores},
                        {"totals", totals},
                        {"drops", describe(running.statistics().drops())},
                        {"events", describe(running.statistics().events())}};
  return summary.dump() + '\n';
}

}  // namespace weir::api
