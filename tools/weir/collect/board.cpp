#include "tools/weir/collect/board.hpp"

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

void Board::note_sequence(const wire::ReportGroup& group) {
  auto& next = next_sequences_.touch(fmt::format("{}/{}", group.node, unsigned{group.hardware}));
  const uint32_t gap = (group.sequence - next.value_or(group.sequence)) & wire::kReportSequenceMask;
  // A step back is a switch that has started again.
  if (gap <= wire::kReportSequenceMask / 2) lost_ += gap;
  next = group.sequence + 1;
}

std::string Board::name_of(const IntHop& hop) const {
  if (hop.node - 1 < names_.size()) return names_[hop.node - 1];
  return "node " + cell(hop, &IntHop::node);
}

void Board::add(const Sighting& sighting) {
  ++reports_;
  const bool is_path = sighting.kind == Sighting::Kind::kPath;
  const auto place = [&](const IntHop& hop) {
    return fmt::format("{}:{}", name_of(hop), cell(hop, &IntHop::egress_port));
  };
  std::string title;
  if (is_path) {
    title = wire::to_string(sighting.source.address);
    for (const IntHop& hop : sighting.hops) title += " > " + place(hop);
    title += " > " + wire::to_string(sighting.destination.address);
    if (sighting.hops_exceeded || sighting.mtu_exceeded) title += ", with hops missing";
  } else {
    title = sighting.kind == Sighting::Kind::kDrop ? fmt::format("Dropped ({})", sighting.reason)
                                                   : "Congested";
    title += " at " + place(sighting.hops.back());
  }
  Row& row = (is_path ? paths_ : troubles_).touch(title);
  ++row.reports;
  if (is_path) row.hops = sighting.hops;
  if (sighting.kind == Sighting::Kind::kQueue) row.hops = {sighting.hops.back()};
}

std::string Board::totals() const {
  return fmt::format("{} reports, {} lost, {} malformed, {} paths\n", reports_, lost_, malformed_,
                     paths_.entries().size());
}

std::string Board::text_of(const Recent<Row>& table, size_t rows) const {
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

std::string Board::text(size_t rows) const {
  return totals() + line("NODE", "IN", "OUT", "LATENCY us", "QUEUE bytes", "USED %") +
         text_of(paths_, rows) + text_of(troubles_, rows);
}

}  // namespace weir::collect
