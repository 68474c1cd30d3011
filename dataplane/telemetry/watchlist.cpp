#include "dataplane/telemetry/watchlist.hpp"

#include <algorithm>

namespace weir::telemetry {

bool Watchlist::picks(const Segment& segment) {
  const wire::Ipv4Header ip = segment.ip_header();
  const auto allows = [](uint16_t wanted, uint16_t found) {
    return wanted == 0 || wanted == found;
  };
  const auto watch = std::ranges::find_if(settings_.watchlist, [&](const Watch& entry) {
    return allows(entry.protocol, ip.protocol) && allows(entry.port, segment.destination_port()) &&
           allows(entry.source_port, segment.source_port()) && entry.from.contains({ip.source}) &&
           entry.to.contains({ip.destination});
  });
  const auto awaits = [&](const wire::Prefix& sink) { return sink.contains({ip.destination}); };
  if (watch == settings_.watchlist.end() || std::ranges::none_of(settings_.sinks, awaits)) {
    return false;
  }
  uint32_t& to_skip = to_skip_[static_cast<size_t>(watch - settings_.watchlist.begin())];
  const bool is_due = to_skip == 0;
  to_skip = (is_due ? watch->every : to_skip) - 1;
  return is_due;
}

}  // namespace weir::telemetry
