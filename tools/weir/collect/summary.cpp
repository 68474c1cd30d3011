#include "tools/weir/collect/summary.hpp"

#include "dataplane/base/text.hpp"

namespace weir::collect {
namespace {

using wire::IntHop;

constexpr IntHop kUnknown;

template <typename... Cells>
std::string line(const std::string& node, const Cells&... cells) {
  return (fmt::format("  {:<16}", node) + ... + fmt::format("{:>13}", cells)) + '\n';
}

template <typename Field>
std::string cell(const IntHop& hop, Field IntHop::*field, double divisor = 1, int decimals = 0) {
  if (hop.*field == kUnknown.*field) return "-";
  return fmt::format("{:.{}f}", hop.*field / divisor, decimals);
}

}  // namespace

void Summary::note_sequence(const wire::ReportGroup& group) {
  auto& next = next_sequences_.touch(fmt::format("{}/{}", group.node, unsigned{group.hardware}));
  const uint32_t gap = (group.sequence - next.value_or(group.sequence)) & wire::kReportSequenceMask;
  // A step back means that the switch has restarted, and is no loss.
  if (gap <= wire::kReportSequenceMask / 2) lost_ += gap;
  next = group.sequence + 1;
}

std::string Summary::name_of(const IntHop& hop) const {
  if (hop.node - 1 < names_.size()) return names_[hop.node - 1];
  return "node " + cell(hop, &IntHop::node);
}

void Summary::add(const ParsedReport& parsed) {
  ++reports_;
  const bool is_path = parsed.kind == ParsedReport::Kind::kPath;
  const auto egress = [&](const IntHop& hop) {
    return fmt::format("{}:{}", name_of(hop), cell(hop, &IntHop::egress_port));
  };
  std::string title;
  if (is_path) {
    title = wire::to_string(parsed.source.address);
    for (const IntHop& hop : parsed.hops) title += " > " + egress(hop);
    title += " > " + wire::to_string(parsed.destination.address);
    if (parsed.hops_exceeded || parsed.mtu_exceeded) title += ", with hops missing";
  } else {
    title = parsed.kind == ParsedReport::Kind::kDrop ? fmt::format("Dropped ({})", parsed.reason)
                                                     : "Congested";
    title += " at " + egress(parsed.hops.back());
  }
  Row& row = (is_path ? paths_ : events_).touch(title);
  ++row.reports;
  if (is_path) row.hops = parsed.hops;
  if (parsed.kind == ParsedReport::Kind::kQueue) row.hops = {parsed.hops.back()};
}

std::string Summary::totals() const {
  return fmt::format("{} reports, {} lost, {} malformed, {} paths\n", reports_, lost_, malformed_,
                     paths_.entries().size());
}

std::string Summary::text_of(const LruMap<Row>& table, size_t rows) const {
  std::map<std::string, const Row*> shown;  // Sorted, so that rows keep their places.
  for (const auto& [title, row] : table.entries()) {
    if (shown.size() == rows) break;
    shown[title] = &row;
  }
  std::string text;
  for (const auto& [title, row] : shown) {
    text += fmt::format("{}  [{}]\n", title, row->reports);
    for (const IntHop& hop : row->hops) {
      text += line(name_of(hop), cell(hop, &IntHop::ingress_port), cell(hop, &IntHop::egress_port),
                   cell(hop, &IntHop::latency_ns, 1000, 1), cell(hop, &IntHop::queue_bytes),
                   cell(hop, &IntHop::utilisation, IntHop::kFullUtilisation / 100.0, 1));
    }
  }
  return text;
}

std::string Summary::text(size_t rows) const {
  return totals() + line("NODE", "IN", "OUT", "LATENCY us", "QUEUE bytes", "USED %") +
         text_of(paths_, rows) + text_of(events_, rows);
}

}  // namespace weir::collect
