// A controller for one job that installs whatever trees it is given, and hands out their plans.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ctrl/jobs/rendezvous.hpp"
#include "tests/sim/layout.hpp"
#include "tests/sim/switch.hpp"

namespace weir::sim {

class Controller final : jobs::Rendezvous::Owner, jobs::ControlIo {
 public:
  Controller(Network& network, Node node, uint32_t chunk_bytes, Layout first, Random random);

  const wire::Endpoint& endpoint() const { return endpoint_; }
  // Installs the trees as the job's next plan. Before the job forms, they replace its first.
  void replan(Layout layout);
  // It forgets the job. Once the ranks have told it of that, they get a new plan.
  void restart();
  bool knows_the_job() const { return !joiners_.empty(); }
  uint32_t version() const { return version_; }

  bool is_silent = false;

 private:
  struct Joiner {
    uint16_t rank = 0;
    wire::Path path;
    uint16_t aggregator_port = 0;
    std::vector<wire::PlanPage> pages;
  };

  // What the aggregators of one tree share while it is being installed.
  struct TreeInstall {
    const Layout::Tree& tree;
    uint16_t index;
    jobs::Installation common;
    std::vector<wire::RankPlan>& plans;  // By rank.
  };

  void receive(const Datagram& datagram);
  void tick();
  void admit(uint64_t nonce);
  void install(TreeInstall& shared, const Branch& branch, uint16_t first_member,
               std::optional<jobs::Installation::Parent> parent);
  jobs::Installed hand_to_rank(TreeInstall& shared, uint16_t rank,
                               const jobs::Installation& own) const;
  wire::Endpoint endpoint_of(const Branch& branch) const;
  Time now() const { return network_.scheduler().now(); }

  bool on_complete(const jobs::PendingJob& pending, Time now) override;
  void on_refusal(const jobs::PendingJob& pending, const wire::Failure& failure, Time now) override;
  bool is_rank_taken(const jobs::JobName& /*name*/, uint16_t /*rank*/) override { return false; }
  void send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) override;
  uint64_t random() override { return random_.next() | 1; }
  void log(std::string_view /*line*/) override {}

  Network& network_;
  const wire::Endpoint endpoint_;
  const uint32_t chunk_bytes_;
  Layout layout_;
  Random random_;
  const std::vector<jobs::Tenant> no_tenants_;
  jobs::Rendezvous rendezvous_{no_tenants_, *this, *this};
  std::map<uint64_t, Joiner> joiners_;  // By nonce.
  uint32_t asked_lease_ms_ = 0;
  bool reproducible_ = false;
  uint32_t version_ = 0;
  bool is_ticking_ = false;
};

}  // namespace weir::sim
