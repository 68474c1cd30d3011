#include "ctrl/switch/manage/job_manager.hpp"

#include <algorithm>
#include <stdexcept>

#include "ctrl/switch/jobs/job_service.hpp"
#include "dataplane/base/text.hpp"

namespace weir::control {

JobManager::JobManager(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
                       PathFinder& paths)
    : config_(config),
      dataplane_(dataplane),
      service_(std::make_unique<JobService>(config.aggregation, dataplane, paths)) {}

JobManager::~JobManager() = default;

void JobManager::poll() { locked()->poll(Clock::now()); }

void JobManager::expire() { locked()->registry().expire(Clock::now()); }

void JobManager::port_closed(uint16_t port) {
  const auto guard = lock();
  poll();  // A rank may have sent its leave message just before it disconnected.
  service_->registry().port_closed(port, Clock::now());
}

void JobManager::abort_all(const std::string& reason) {
  locked()->registry().abort_all(reason, Clock::now());
}

std::vector<jobs::JobView> JobManager::views() const {
  return locked()->registry().jobs(Clock::now());
}

jobs::Totals JobManager::totals() const { return locked()->registry().totals(); }

void JobManager::abort(uint32_t id, const std::string& reason) {
  if (!locked()->registry().abort(id, reason, Clock::now())) {
    throw std::invalid_argument(fmt::format("there is no job {}", id));
  }
}

jobs::Policy JobManager::policy() const { return locked()->registry().policy(); }

void JobManager::set_policy(const jobs::Policy& policy) { locked()->registry().set_policy(policy); }

void JobManager::drain() { locked()->registry().drain(); }

bool JobManager::is_draining() const { return locked()->registry().is_draining(); }

AggregatorView JobManager::aggregator() const {
  const auto guard = lock();
  const jobs::Registry& registry = service_->registry();
  const jobs::Policy& policy = registry.policy();
  const jobs::Totals totals = registry.totals();
  AggregatorView view{
      .is_forwarding = dataplane_.is_forwarding,
      .is_draining = registry.is_draining(),
      .routes = dataplane_.routes.has_value(),
      .udp_port = config_.udp_port,
      .lanes = dataplane_.settings.cores,
      .max_chunk_bytes = policy.max_chunk_bytes,
      .max_window = policy.max_window,
      .free_trees = policy.max_jobs - std::min(policy.max_jobs, totals.jobs_running),
      .free_bytes = registry.free_bytes(),
      .job_memory_bytes = policy.job_memory_bytes,
      .trees = service_->trees(Clock::now())};
  for (TreeView& tree : view.trees) tree.note.clear();
  for (const auto& port : dataplane_.ports) {
    const forward::Attachment& attachment = dataplane_.topology.port(port->id());
    view.ports.push_back({attachment.name, std::nullopt, port->traits().udp_port, port->is_up()});
    if (attachment.address) view.ports.back().address = attachment.address->address;
  }
  return view;
}

std::vector<TreeView> JobManager::trees() const { return locked()->trees(Clock::now()); }

jobs::Installed JobManager::install_tree(const jobs::Installation& installation) {
  return locked()->install(installation, Clock::now());
}

bool JobManager::remove_tree(uint64_t key) { return locked()->uninstall(key, Clock::now()); }

}  // namespace weir::control
