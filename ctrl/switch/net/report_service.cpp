#include "ctrl/switch/net/report_service.hpp"

#include "dataplane/forward/ipv4.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "dataplane/wire/int/report.hpp"

namespace weir::control {

ReportService::ReportService(pipeline::Dataplane& dataplane, Neighbours& neighbours)
    : dataplane_(dataplane),
      neighbours_(neighbours),
      collector_(dataplane.settings.telemetry.collector.value_or(wire::Endpoint{})) {
  if (dataplane.settings.telemetry.collector) socket_ = open_udp_socket();
}

void ReportService::poll(Time now) {
  const bool may_route = dataplane_.routes && forward::is_unicast(collector_.address);
  dataplane_.report_ring.drain([&](pipeline::Packet report) {
    wire::set_report_sequence(pipeline::bytes_of(*report).data(), sequence_++);
    bool is_sent = true;
    if (const auto hop =
            may_route ? dataplane_.routes->find(collector_.address, 0) : std::nullopt) {
      route(std::move(report), *hop, now);
    } else {
      is_sent = send_through_kernel(pipeline::bytes_of(*report));
    }
    dataplane_.control_counters().count(is_sent ? pipeline::Event::kReportSent
                                                : pipeline::Event::kReportSuppressed);
  });
}

void ReportService::route(pipeline::Packet report, const forward::NextHop& hop, Time now) {
  const forward::Interface& interface = dataplane_.topology.interfaces()[hop.interface];
  const wire::Bytes datagram = pipeline::bytes_of(*report);
  rte_pktmbuf_prepend(report.get(), wire::udp_headers_bytes(0));
  const std::span<std::byte> frame = pipeline::bytes_of(*report);
  wire::write_udp_headers(frame.data(),
                          {.local_address = interface.address.address, .remote = collector_},
                          collector_.port, datagram.size(), wire::sum_bytes(datagram));
  Punt punt{.frame = std::move(report),
            .port = interface.port,
            .link = wire::parse_link(frame).value(),
            .is_own = true};
  wire::parse_ipv4_packet(frame.subspan(punt.link.bytes), punt.packet);
  neighbours_.deliver(std::move(punt), hop, now);
}

bool ReportService::send_through_kernel(wire::Bytes report) const {
  const sockaddr_in to = socket_address(collector_);
  return sendto(socket_.get(), report.data(), report.size(), 0,
                reinterpret_cast<const sockaddr*>(&to), sizeof to) >= 0;
}

}  // namespace weir::control
