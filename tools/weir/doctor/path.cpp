#include "tools/weir/doctor/path.hpp"

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "tools/weir/doctor/probe.hpp"

namespace weir::doctor {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatience = 2500ms;
constexpr Duration kSearchPatience = 750ms;
constexpr uint32_t kSizesAtOnce = 10;
constexpr uint32_t kLeastPacketBytes =
    wire::kIpUdpBytes + wire::kHeaderBytes + wire::kMinChunkBytes;
constexpr uint32_t kMaxPacketBytes = wire::kIpUdpBytes + wire::kHeaderBytes + wire::kMaxChunkBytes;

Finding explain_silence(const Probe& probe) {
  const std::string where = to_string(probe.to);
  if (probe.error == std::errc::connection_refused) {
    return {Level::kFailure, "reach",
            where + " refuses: nothing listens there, or a firewall rejects it",
            "start the switch, and compare this address and port with its 'show port info all'"};
  }
  if (probe.error == std::errc::operation_not_permitted) {
    return {Level::kFailure, "reach", "this machine's firewall blocks packets to " + where,
            "allow UDP to that port, and to one more for each further core of the switch"};
  }
  return {Level::kFailure, "reach",
          fmt::format("no answer from {} in {}{}", where, in_seconds(kPatience),
                      probe.error ? ": " + probe.error.message() : ""),
          fmt::format("allow UDP to and from port {} in each firewall on the way; on the switch, "
                      "see 'show switch' and 'show drops'",
                      probe.to.port)};
}

Finding check_lanes(const wire::Endpoint& first, uint32_t lanes) {
  std::vector<Probe> probes;
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    probes.push_back({.to = {first.address, static_cast<uint16_t>(first.port + lane)}});
  }
  send_probes(probes, kPatience);
  std::string silent;
  for (const Probe& probe : probes) {
    if (!probe.is_answered)
      silent += fmt::format("{}{}", silent.empty() ? "" : ", ", probe.to.port);
  }
  if (silent.empty()) {
    return {Level::kOk, "lanes",
            lanes == 1 ? "the one lane answers" : fmt::format("all {} lanes answer", lanes)};
  }
  return {Level::kFailure, "lanes",
          fmt::format(
              "no answer from the lane at UDP port {} of {}: ranks would join, and then time out",
              silent, to_string(first.address)),
          fmt::format("allow UDP ports {} to {} both ways", first.port, first.port + lanes - 1)};
}

// Finds the largest packet, up to `limit`, that is echoed. The smallest must have been answered.
uint32_t find_path_mtu(const wire::Endpoint& to, uint32_t limit) {
  std::vector<Probe> probes = {{.to = to, .packet_bytes = limit}};
  send_probes(probes, kPatience);
  if (probes[0].is_answered) return limit;

  uint32_t passes = Probe().packet_bytes;
  uint32_t fails = limit;
  while (passes + 1 < fails) {
    const uint32_t step = (fails - passes + kSizesAtOnce) / (kSizesAtOnce + 1);
    probes.clear();
    for (uint32_t size = passes + step; size < fails; size += step) {
      probes.push_back({.to = to, .packet_bytes = size});
    }
    send_probes(probes, kSearchPatience);
    for (const Probe& probe : probes) {
      if (probe.is_answered) passes = probe.packet_bytes;
    }
    fails = std::min(fails, passes + step);
  }
  return passes;
}

Finding check_mtu(const wire::Endpoint& to, const Egress& egress, uint32_t port_mtu) {
  const uint32_t own_mtu =
      std::min(egress.interface_mtu, egress.route_mtu != 0 ? egress.route_mtu : UINT32_MAX);
  const std::string ends = fmt::format(
      "{} has an MTU of {}{} and the switch's port {}", egress.interface, egress.interface_mtu,
      egress.route_mtu != 0 ? fmt::format(", the route {}", egress.route_mtu) : "", port_mtu);
  const uint32_t expected = std::min(own_mtu, port_mtu);
  if (expected < kLeastPacketBytes) {
    return {Level::kFailure, "mtu", ends,
            fmt::format("raise each to {} or more", kLeastPacketBytes)};
  }
  const uint32_t found = find_path_mtu(to, expected);
  const std::string passing = fmt::format("packets of up to {} bytes pass", found);
  if (found < expected) {
    // Ranks probe their paths, and use shorter chunks.
    return {found < kLeastPacketBytes ? Level::kFailure : Level::kWarning, "mtu",
            fmt::format("only {}, but {}", passing, ends),
            fmt::format(
                "raise the MTU of every hop to {}, or lower it here with: ip link set {} mtu {}",
                expected, egress.interface, found)};
  }
  const std::string message =
      fmt::format("{}, for chunks of {}; {}", passing, wire::chunk_bytes_for_mtu(found), ends);
  if (own_mtu < std::min(port_mtu, kMaxPacketBytes)) {
    return {
        Level::kWarning, "mtu", message,
        fmt::format(
            "larger chunks are faster: where every hop allows it, raise this machine's MTU to {}",
            port_mtu)};
  }
  return {Level::kOk, "mtu", message};
}

Findings check_endpoint(const wire::Endpoint& endpoint) {
  const Egress egress = egress_to(endpoint.address);
  std::vector<Probe> probes = {{.to = endpoint}};
  send_probes(probes, kPatience);
  const Probe& first = probes[0];
  if (!first.is_answered) return {explain_silence(first)};

  Findings findings = {{Level::kOk, "reach",
                        fmt::format("{} answers in {} us, through {}", to_string(endpoint),
                                    first.round_trip / 1us, egress.interface)}};
  const int theirs = first.answer.preamble.version;
  const int ours = wire::kVersion;
  if (first.answer.preamble.type == wire::Type::kWrongVersion) {
    findings.push_back(
        {Level::kFailure, "version",
         fmt::format("the switch speaks wire version {}, and this machine version {}", theirs,
                     ours),
         theirs > ours ? "upgrade Weir on this machine" : "upgrade Weir on the switch"});
    return findings;
  }
  findings.push_back({Level::kOk, "version", fmt::format("both ends speak wire version {}", ours)});
  findings.push_back(
      check_lanes(endpoint, std::clamp<uint32_t>(first.answer.lanes, 1, wire::kMaxLanes)));
  findings.push_back(check_mtu(endpoint, egress, first.answer.mtu));
  return findings;
}

}  // namespace

Findings check_path(const wire::HostPort& target) {
  wire::Endpoint endpoint;
  try {
    endpoint = wire::resolve(target);
    return check_endpoint(endpoint);
  } catch (const std::invalid_argument& error) {
    return {
        {Level::kFailure, "reach", error.what(), "give the IPv4 address of a port of the switch"}};
  } catch (const std::system_error& error) {
    return {{Level::kFailure, "reach", error.what(),
             "bring up the interface or add a route, until this works: ip route get " +
                 to_string(endpoint.address)}};
  }
}

}  // namespace weir::doctor
