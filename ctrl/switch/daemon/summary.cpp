#include "ctrl/switch/daemon/summary.hpp"

#include <nlohmann/json.hpp>

#include <iomanip>
#include <sstream>

#include "dataplane/base/text.hpp"

namespace weir {
namespace {

using Json = nlohmann::ordered_json;

std::string listed(const std::vector<NamedCount>& counts) {
  std::string text;
  for (const auto& [name, count] : counts) {
    if (count != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, count);
  }
  return text.empty() ? "none" : text;
}

Json by_name(const std::vector<NamedCount>& counts) {
  Json object = Json::object();
  for (const auto& [name, count] : counts) object[name] = count;
  return object;
}

template <typename... Cells>
void write_row(std::ostream& text, const std::string& name, const Cells&... cells) {
  text << std::left << std::setw(12) << name << std::right;
  ((text << ' ' << std::setw(13) << cells), ...);
  text << '\n';
}

}  // namespace

std::string summary_text(const Switch& running) {
  std::ostringstream text;
  write_row(text, "port", "rx packets", "rx bytes", "tx packets", "tx bytes", "dropped");
  for (const PortView& port : running.ports()) {
    const PortStats stats = running.port_stats(port.id);
    const uint64_t dropped = stats.rx_missed + stats.rx_dropped + stats.tx_dropped;
    if (stats.rx_packets + stats.tx_packets + dropped == 0) continue;
    write_row(text, port.config.name, stats.rx_packets, stats.rx_bytes, stats.tx_packets,
              stats.tx_bytes, dropped);
  }
  const jobs::Totals totals = running.totals();
  text << "jobs: " << totals.jobs_admitted << " admitted, " << totals.jobs_refused << " refused, "
       << totals.jobs_failed << " failed\n"
       << "slots: " << totals.bytes_in << " bytes in, " << totals.chunks_closed << " closed, "
       << totals.results_resent << " results sent again, " << totals.chunks_requested
       << " chunks asked for again\n"
       << "drops: " << listed(running.drops()) << '\n';
  return text.str();
}

std::string summary_json(const Switch& running) {
  Json ports = Json::array();
  for (const PortView& port : running.ports()) {
    const PortStats stats = running.port_stats(port.id);
    Json entry = {{"name", port.config.name}};
    entry.update(by_name({{"rx_packets", stats.rx_packets},
                          {"rx_bytes", stats.rx_bytes},
                          {"rx_missed", stats.rx_missed},
                          {"rx_dropped", stats.rx_dropped},
                          {"tx_packets", stats.tx_packets},
                          {"tx_bytes", stats.tx_bytes},
                          {"tx_dropped", stats.tx_dropped}}));
    ports.push_back(std::move(entry));
  }
  Json cores = Json::array();
  for (const CoreView& core : running.cores()) {
    const double busy = static_cast<double>(core.busy_cycles) / core.cycles_per_second;
    cores.push_back({{"packets", core.packets}, {"busy_seconds", busy}, {"sleeps", core.sleeps}});
  }
  const jobs::Totals totals = running.totals();
  const Json summary = {{"ports", ports},
                        {"cores", cores},
                        {"totals", by_name({{"jobs_admitted", totals.jobs_admitted},
                                            {"jobs_refused", totals.jobs_refused},
                                            {"jobs_failed", totals.jobs_failed},
                                            {"bytes_in", totals.bytes_in},
                                            {"chunks_closed", totals.chunks_closed},
                                            {"results_resent", totals.results_resent},
                                            {"chunks_requested", totals.chunks_requested}})},
                        {"drops", by_name(running.drops())},
                        {"events", by_name(running.events())}};
  return summary.dump() + '\n';
}

}  // namespace weir
