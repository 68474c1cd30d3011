#include "dataplane/runtime/dataplane.hpp"

#include <thread>
#include <utility>

#include "dataplane/roce/table.hpp"

namespace weir::pipeline {
namespace {

constexpr uint32_t kCoreMail = 8192;
constexpr uint32_t kJobMail = 2048;
constexpr uint32_t kNetworkMail = 512;
constexpr uint32_t kReportMail = 256;

}  // namespace

CoreDoor::CoreDoor(uint16_t senders) : mailbox(senders, kCoreMail) {}

Dataplane::Dataplane(Settings fixed, const Pools& memory, std::vector<std::unique_ptr<Port>> opened,
                     forward::Topology layout)
    : settings(std::move(fixed)),
      pools(memory),
      ports(std::move(opened)),
      topology(std::move(layout)),
      rcu(settings.cores),
      queue_pairs(std::make_shared<roce::Table>()),
      macs(settings.max_macs, settings.mac_ageing, rcu),
      neighbours(rcu),
      job_mail(settings.cores, kJobMail),
      network_mail(settings.cores, kNetworkMail),
      report_mail(settings.cores + 1, kReportMail),
      counters(settings.cores + 1),
      owned_queues_(std::make_unique<const std::vector<QueueSettings>>(settings.queues)) {
  if (!topology.interfaces().empty()) routes.emplace(rcu);
  queues = owned_queues_.get();
  for (uint16_t core = 0; core < settings.cores; ++core) {
    cores.push_back(std::make_unique<CoreDoor>(settings.cores + 1));
  }
  for (ThreadCounters& thread : counters) thread.ports = std::vector<PortCounters>(ports.size());
}

std::unique_ptr<const std::vector<QueueSettings>> Dataplane::set_queue(uint16_t port,
                                                                       const QueueSettings& queue) {
  auto changed = std::make_unique<std::vector<QueueSettings>>(*owned_queues_);
  changed->at(port) = queue;
  queues = changed.get();
  ++queues_version;
  await_round();
  return std::exchange(owned_queues_, std::move(changed));
}

void Dataplane::wake_cores() {
  for (const auto& core : cores) core->doorbell.ring();
}

void Dataplane::await_round() {
  // A count of rounds may lag behind its core, so it cannot show that the core has seen the
  // caller's changes. A grace period does.
  rcu.synchronize();
  // The round that ends next may have begun before the call, so it takes two.
  std::vector<uint64_t> goals;
  for (const auto& core : cores) goals.push_back(core->rounds + 2);
  for (size_t core = 0; core < cores.size(); ++core) {
    while (cores[core]->rounds < goals[core]) {
      wake_cores();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

void Dataplane::post(uint16_t core, const Note& note, Packet packet) {
  const std::lock_guard lock(post_mutex_);
  PortCounters& port = control_counters().ports[note.path.port];
  if (!packet) {
    port.count(Drop::kNoBuffer);
    return;
  }
  note_of(*packet) = note;
  // Among the senders, the control plane comes after the cores.
  if (!cores[core]->mailbox.post(settings.cores, std::move(packet))) port.count(Drop::kCoreBusy);
  cores[core]->doorbell.ring();
}

}  // namespace weir::pipeline
