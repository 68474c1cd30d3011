// The life of a switch, and its control thread.
#include "ctrl/switch/switch.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "ctrl/switch/daemon/threads.hpp"
#include "ctrl/switch/switch_parts.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/runtime/worker.hpp"

namespace weir {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kTick = 100ms;
// For the last word to cross a shaped link, and for a memif client to read it before it is cut off.
constexpr Duration kFarewell = 100ms;

// Off the pinned cores, where there is anywhere else.
std::vector<uint32_t> control_cpus(const std::vector<uint32_t>& pinned) {
  std::vector<uint32_t> cpus = control::allowed_cpus();
  std::erase_if(cpus, [&](uint32_t cpu) { return std::count(pinned.begin(), pinned.end(), cpu); });
  return cpus;
}

}  // namespace

Switch::Parts::Parts(config::SwitchConfig resolved, const std::vector<std::string>& eal_arguments,
                     const PortMaker& make_port)
    : config(std::move(resolved)),
      assembly(config, eal_arguments, make_port),
      dataplane(*assembly.dataplane),
      started_at(now()),
      stop_event(must_open(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")),
      network(config, dataplane, started_at),
      jobs(config.aggregation, dataplane, network.paths()),
      reports(dataplane, network.neighbours()),
      memif(config, dataplane,
            [this](uint16_t closed) {
              jobs.read_mail(now());  // A rank's goodbye counts, however soon it left after it.
              jobs.registry().port_closed(closed, now());
            }),
      statistics(dataplane) {}

void Switch::Parts::start_threads() {
  for (uint16_t core = 0; core < dataplane.settings.cores; ++core) {
    std::span<const uint32_t> cpu;
    if (!config.cpus.empty()) cpu = {&config.cpus[core], 1};
    workers.push_back(
        control::start_dpdk_thread(fmt::format("weir-core-{}", core), cpu,
                                   [this, core] { pipeline::Worker(dataplane, core).run(); }));
  }
  control_thread = control::start_dpdk_thread("weir-control", control_cpus(config.cpus),
                                              [this] { run_control(); });
}

Switch::Parts::~Parts() {
  if (control_thread.joinable()) {
    control_should_end = true;
    dataplane.control_doorbell.ring();
    control_thread.join();
    end_jobs();
  }
  capture.reset();
  dataplane.is_stopping = true;
  dataplane.wake_cores();
  workers.clear();
}

void Switch::Parts::end_jobs() {
  const bool had_jobs = !jobs.registry().jobs(now()).empty();
  const bool were_running = jobs.registry().totals().jobs_running != 0;
  jobs.registry().abort_all("the switch was stopped", now());
  if (had_jobs) dataplane.await_round();
  if (were_running) std::this_thread::sleep_for(kFarewell);
}

void Switch::Parts::run_control() {
  Time next_tick = now() + kTick;
  while (true) {
    std::array<pollfd, 2> waits{
        {{dataplane.control_doorbell.arm(), POLLIN, 0}, {memif.descriptor(), POLLIN, 0}}};
    if (control_should_end) return;
    const bool has_mail = !dataplane.job_mail.empty() || !dataplane.network_mail.empty() ||
                          !dataplane.report_mail.empty();
    const auto until_tick = std::chrono::ceil<std::chrono::milliseconds>(next_tick - now());
    poll(waits.data(), waits.size(),
         has_mail ? 0 : static_cast<int>(std::clamp(until_tick, 0ms, kTick).count()));
    dataplane.control_doorbell.disarm(waits[0].revents != 0);

    const auto locked = lock();
    jobs.read_mail(now());
    network.read_mail(now());
    reports.read_mail(now());
    if (waits[1].revents != 0) memif.serve();
    if (now() < next_tick) continue;
    next_tick = now() + kTick;
    jobs.registry().expire(now());
    network.advance(now());
    if (jobs.registry().is_draining() && jobs.registry().totals().jobs_running == 0) request_stop();
  }
}

void Switch::Parts::request_stop() const noexcept { eventfd_write(stop_event.get(), 1); }

pipeline::Port& Switch::Parts::port(uint16_t id) const {
  if (id >= dataplane.ports.size()) {
    throw std::invalid_argument(
        fmt::format("there is no port {}: the last is {}", id, dataplane.ports.size() - 1));
  }
  return *dataplane.ports[id];
}

Switch::Switch(config::SwitchConfig config, const std::vector<std::string>& eal_arguments,
               const PortMaker& make_port)
    : parts_(
          std::make_unique<Parts>(config::resolve(std::move(config)), eal_arguments, make_port)) {
  parts_->start_threads();
}

Switch::~Switch() = default;

void Switch::request_stop() noexcept { parts_->request_stop(); }

void Switch::wait() const {
  pollfd stop{stop_descriptor(), POLLIN, 0};
  while (poll(&stop, 1, -1) != 1) {
  }
}

int Switch::stop_descriptor() const { return parts_->stop_event.get(); }

config::SwitchConfig Switch::config() const {
  const auto locked = parts_->lock();
  return parts_->config;
}

Duration Switch::uptime() const { return Parts::now() - parts_->started_at; }

void Switch::await_progress() const {
  const auto locked = parts_->lock();
  parts_->dataplane.await_round();
}

void Switch::set_forwarding(bool on) {
  parts_->dataplane.is_forwarding = on;
  parts_->dataplane.await_round();
}

bool Switch::is_forwarding() const { return parts_->dataplane.is_forwarding; }

std::vector<jobs::JobView> Switch::jobs() const {
  const auto locked = parts_->lock();
  return parts_->jobs.registry().jobs(Parts::now());
}

jobs::Totals Switch::totals() const {
  const auto locked = parts_->lock();
  return parts_->jobs.registry().totals();
}

void Switch::abort_job(uint32_t id, const std::string& reason) {
  const auto locked = parts_->lock();
  if (!parts_->jobs.registry().abort(id, reason, Parts::now())) {
    throw std::invalid_argument(fmt::format("there is no job {}", id));
  }
}

void Switch::drain() {
  const auto locked = parts_->lock();
  parts_->jobs.registry().drain();
}

bool Switch::is_draining() const {
  const auto locked = parts_->lock();
  return parts_->jobs.registry().is_draining();
}

}  // namespace weir
