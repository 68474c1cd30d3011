#include "ctrl/switch/jobs/job_service.hpp"

#include <algorithm>
#include <stdexcept>

#include "ctrl/log/log.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::control {

using pipeline::MessageType;

JobService::JobService(const jobs::Policy& policy, pipeline::Dataplane& dataplane,
                       PathFinder& paths)
    : dataplane_(dataplane),
      paths_(paths),
      registry_(policy, dataplane.settings.cores, dataplane.trees, *this) {}

void JobService::poll(Time now) {
  dataplane_.job_ring.drain([&](pipeline::Packet message) {
    const pipeline::Metadata& metadata = pipeline::metadata_of(*message);
    const wire::Bytes bytes = pipeline::bytes_of(*message);
    if (metadata.type == MessageType::kFault) {
      registry_.handle(wire::load<aggregate::Fault>(bytes.data()), now);
    } else {
      dataplane_.control_counters().ports[metadata.path.port].count(
          registry_.receive(metadata.path, metadata.lane, bytes, now));
    }
  });
}

void JobService::send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) {
  dataplane_.post(lane, {.path = path, .type = MessageType::kReply},
                  dataplane_.pools.copy(datagram));
}

jobs::Installed JobService::install(const jobs::Installation& installation, Time now) {
  if (std::ranges::count(trees(now), installation.params.key, &TreeView::key) != 0) {
    throw std::invalid_argument("a tree with this key is installed already");
  }
  return registry_.install(installation, now);
}

bool JobService::uninstall(uint64_t key, Time now) {
  for (const TreeView& tree : trees(now)) {
    if (tree.key == key) return registry_.uninstall(tree.installed.id, now);
  }
  return false;
}

std::optional<wire::Path> JobService::path_to(const wire::Endpoint& parent,
                                              std::optional<wire::Ipv4> via) {
  return paths_.find(parent, via, std::chrono::steady_clock::now());
}

uint64_t JobService::random() { return random_secret(); }

void JobService::log(std::string_view line) { log_info(line); }

}  // namespace weir::control
