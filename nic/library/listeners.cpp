#include "nic/library/listeners.hpp"

#include <sys/stat.h>

#include <fstream>
#include <map>
#include <mutex>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/socket/lane_socket.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "nic/aggregator/policies.hpp"
#include "nic/library/per_process.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

// None is ever closed, since other ranks may be joining their next job while this one has none.
struct OpenRendezvous {
  std::mutex mutex;
  std::map<uint16_t, std::shared_ptr<ServedAggregator>> by_port;
  uint16_t free_port = 0;  // The one that open_rendezvous() has chosen.

  // One that has run out of memory has closed its port, which may then be opened again.
  bool serves(uint16_t port) const {
    return by_port.contains(port) && by_port.at(port)->is_served();
  }
};

// Without /proc, the rank counts as a host of its own.
uint64_t host_identity() {
  std::string boot;
  struct stat network {};
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot) ||
      stat("/proc/thread-self/ns/net", &network) != 0) {
    return random_secret();
  }
  return std::hash<std::string>()(fmt::format("{} {}", boot, network.st_ino));
}

// Loopback alone proves nothing, since other hosts may know this one by another address.
wire::Ipv4 address_to_bind(const Settings& settings) {
  const bool meets_here =
      !settings.has_switches() && settings.trees.front().endpoint.address == kLoopback;
  return meets_here && (settings.world == 1 || is_launch_local()) ? kLoopback : wire::Ipv4();
}

Descriptor bind_free_port(wire::Endpoint& own, PortRange ports) {
  for (uint32_t port = ports.first; port <= ports.last; ++port) {
    own.port = static_cast<uint16_t>(port);
    if (Descriptor socket = bind_lane(own)) return socket;
    if (errno != EADDRINUSE) break;
  }
  throw Error::from_errno(
      WEIR_ERR_SYSTEM,
      ports.last == 0
          ? "cannot open a UDP port"
          : fmt::format("cannot open any UDP port from {} to {}, as WEIR_RANK_PORTS asks",
                        ports.first, ports.last));
}

std::shared_ptr<ServedAggregator> serve_rendezvous(Descriptor socket) {
  const wire::Failure farewell{wire::Cause::kPeer, "rank 0 closed the rendezvous", true};
  return std::make_shared<ServedAggregator>(std::move(socket), rendezvous_policy(),
                                            "the rendezvous", farewell);
}

}  // namespace

Listeners::Listeners(Setup& setup) {
  if (setup.settings.trees.front().role == Role::kOwnRendezvous) host_rendezvous(setup);
  if (setup.settings.rank_trees) open_aggregator(setup);
}

uint16_t Listeners::open_rendezvous() {
  OpenRendezvous& open = PerProcess<OpenRendezvous>::get();
  const std::lock_guard lock(open.mutex);
  if (!open.serves(open.free_port)) {
    wire::Endpoint own;
    const auto opened = serve_rendezvous(bind_free_port(own, rank_ports()));
    open.by_port[own.port] = opened;
    open.free_port = own.port;
  }
  return open.free_port;
}

void Listeners::host_rendezvous(Setup& setup) {
  wire::Endpoint& meeting = setup.settings.trees.front().endpoint;
  OpenRendezvous& open = PerProcess<OpenRendezvous>::get();
  const std::lock_guard lock(open.mutex);
  if (open.serves(meeting.port)) rendezvous_ = open.by_port[meeting.port];
  if (!rendezvous_) {
    wire::Endpoint own{address_to_bind(setup.settings), meeting.port};
    Descriptor socket = bind_lane(own);
    if (!socket && errno == EADDRINUSE) {
      throw Error(
          WEIR_ERR_SYSTEM,
          fmt::format("the rendezvous cannot open UDP port {}, since another job or program "
                      "has it; give this job another port in WEIR_RENDEZVOUS or MASTER_PORT",
                      meeting.port));
    }
    if (!socket) {
      throw Error::from_errno(WEIR_ERR_SYSTEM,
                              fmt::format("the rendezvous cannot open UDP port {}", meeting.port));
    }
    rendezvous_ = serve_rendezvous(std::move(socket));
    // A job of one rank takes any port, for itself alone.
    if (meeting.port != 0) open.by_port[own.port] = rendezvous_;
    meeting.port = setup.transport.switches.front().port = own.port;
  }
  rendezvous_->add_token(setup.settings.token);
}

// The other ranks most likely reach this one where the switches do.
void Listeners::open_aggregator(Setup& setup) {
  Settings& settings = setup.settings;
  RosterEntry& own = settings.rank_trees->own;
  own.host = host_identity();
  own.secret = random_secret();
  for (const TreeSettings& tree : settings.trees) {
    if (own.address.value == 0) own.address = route_source(tree.endpoint).value_or(wire::Ipv4());
  }
  wire::Endpoint bound{address_to_bind(settings)};
  aggregator_ = std::make_unique<ServedAggregator>(
      bind_free_port(bound, setup.ports), aggregator_policy(settings.world, own),
      fmt::format("the aggregator of rank {}", settings.rank), farewell_of(settings.rank));
  own.port = bound.port;
  settings.rank_trees->aggregator = aggregator_.get();
}

}  // namespace weir::host
