// A switch's views as the API shows them. docs/management.md lists the keys.
#pragma once

#include <vector>

#include "ctrl/http/json.hpp"
#include "ctrl/switch/switch.hpp"

namespace weir::api {

using Ports = std::vector<config::Port>;

double seconds(Duration span);

Json describe(const std::vector<NamedCount>& counts);
Json describe(const PortView& port);
Json describe(const RxQueueView& queue);
Json describe(const PortStats& stats);
Json describe(const QueueView& queue);
Json describe(const CoreView& core);
Json describe(const MemoryView& memory);
Json describe(const RouteView& route);
Json describe(const NeighbourView& neighbour);
Json describe(const CaptureView& capture);
Json describe(const jobs::Totals& totals);
Json describe(const MacView& mac, const Ports& ports);
// Leaves out the job's ranks.
Json describe(const jobs::JobView& job);
Json describe(const jobs::RankView& rank, const Ports& ports);
// Lists each port with its settings, counters and queue.
Json describe_ports(Switch& managed);

}  // namespace weir::api
