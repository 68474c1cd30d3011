// A rank server and a reconciler between scripted ranks and modelled switches, in virtual time.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "ctrl/api/tree_json.hpp"
#include "ctrl/controller/reconciler.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {

inline constexpr NodeId kLeaf0 = 0;
inline constexpr NodeId kLeaf1 = 1;
inline constexpr NodeId kSpine0 = 2;
inline constexpr NodeId kSpine1 = 3;
inline constexpr NodeId kServer = 7;

// Two leaves with two hosts each, on two spines that together are as fast as one host.
inline std::string leaf_spine(const std::string& more = "",
                              const std::string& leaf = "memory: 4MiB") {
  return fmt::format(
      "version: 1\nnodes:\n  leaf0: {{role: switch, management: a, address: 10.0.0.1, {}}}\n  "
      "leaf1: {{role: switch, management: b, address: 10.0.1.1, {}}}\n{}{}",
      leaf, leaf, R"(
  spine0: {role: switch, management: c, address: 10.1.0.1}
  spine1: {role: switch, management: d, address: 10.1.1.1}
  h0: {role: host, address: 10.0.0.2}
  h1: {role: host, address: 10.0.0.3}
  h2: {role: host, address: 10.0.1.2}
  h3: {role: host, address: 10.0.1.3, management: e, memory: 64MiB}
links:
  - {ends: [h0, leaf0], rate: 100G}
  - {ends: [h1, leaf0], rate: 100G}
  - {ends: [h2, leaf1], rate: 100G}
  - {ends: [h3, leaf1], rate: 100G}
  - {ends: [leaf0, spine0], rate: 50G}
  - {ends: [leaf0, spine1], rate: 50G}
  - {ends: [leaf1, spine0], rate: 50G}
  - {ends: [leaf1, spine1], rate: 50G}
)",
      more);
}

inline const wire::Join kOldJoin{.preamble = {.version = 1, .type = wire::Type::kJoin}};

// Each tree passes through the API's JSON, and must then meet the registry's own rules.
class ModelSwitches final : public Switches {
 public:
  explicit ModelSwitches(const Fabric& fabric) : fabric_(fabric) {}

  FabricState state() override {
    const std::lock_guard lock(mutex_);
    std::vector<SwitchReport> reports(fabric_.nodes.size());
    for (NodeId node = 0; node < reports.size(); ++node) {
      if (fabric_.nodes[node].management.empty() || silent.contains(node)) continue;
      AggregatorView view{.is_forwarding = true,
                          .routes = true,
                          .udp_port = wire::kDefaultUdpPort,
                          .lanes = 2,
                          .max_chunk_bytes = 1024,
                          .max_window = 512,
                          .free_trees = 64,
                          .free_bytes = fabric_.nodes[node].memory_bytes,
                          .job_memory_bytes = UINT64_MAX,
                          .trees = held[node]};
      if (old.contains(node)) view.newest_wire_version = 1;
      for (const TreeView& tree : view.trees) view.free_bytes -= tree.memory_bytes;
      for (const auto& [key, each] : pins[node]) view.pinned.push_back(key);
      reports[node].view =
          std::make_shared<AggregatorView>(api::parse_aggregator(api::to_body(view)));
    }
    return {fabric_, reports};
  }

  FabricState fresh_state() override {
    while_asked();
    return state();
  }

  std::vector<TreeView> trees(NodeId node) override {
    return api::parse_trees(api::to_body(held[node]));
  }

  jobs::Installed install(NodeId node, const jobs::Installation& sent) override {
    const std::lock_guard lock(mutex_);
    if (node == refusing) throw std::runtime_error("it will not");
    const jobs::Installation tree = api::parse_installation(api::to_body(sent));
    EXPECT_TRUE(tree.params.version == 1 || !old.contains(node));
    last_installed = tree.params;
    EXPECT_EQ(jobs::find_fault(tree, 1024, 2), "");
    const aggregate::TreeSpec spec{.params = tree.params,
                                   .memory = tree.memory,
                                   .is_elastic = tree.is_elastic,
                                   .part_chunks = tree.part_chunks,
                                   .children = std::vector<aggregate::Child>(tree.children.size())};
    ++installs;
    const jobs::Installed installed{installs, static_cast<uint16_t>(installs), 10'000};
    held[node].push_back({tree.params.key, installed, tree.job, !tree.parent,
                          spec.reserved_buffers() * wire::slot_bytes(1024), tree.note});
    EXPECT_LE(bytes_at(node), fabric_.nodes[node].memory_bytes);
    return installed;
  }

  void remove(NodeId node, uint64_t key) override {
    const std::lock_guard lock(mutex_);
    std::erase_if(held[node], [&](const TreeView& tree) { return tree.key == key; });
  }

  void set_pins(NodeId node, uint64_t key, const std::vector<Pin>& given) override {
    const std::lock_guard lock(mutex_);
    pins[node][key] = api::parse_pins(api::to_body(given));
    if (given.empty()) pins[node].erase(key);
  }

  uint64_t bytes_at(NodeId node) {
    uint64_t bytes = 0;
    for (const TreeView& tree : held[node]) bytes += tree.memory_bytes;
    return bytes;
  }

  size_t things_held() const {
    size_t count = 0;
    for (const auto& [node, all] : held) count += all.size();
    for (const auto& [node, all] : pins) count += all.size();
    return count;
  }

  std::map<NodeId, std::vector<TreeView>> held;
  std::map<NodeId, std::map<uint64_t, std::vector<Pin>>> pins;
  std::set<NodeId> silent;
  std::set<NodeId> old;  // These serve only wire version 1.
  wire::TreeParams last_installed;
  std::optional<NodeId> refusing;
  uint32_t installs = 0;
  std::function<void()> while_asked = [] {};  // What other threads do while the reconciler waits.

 private:
  const Fabric& fabric_;
  std::mutex mutex_;
};

// A rank that takes up each plan as soon as it is offered.
struct ScriptedRank {
  wire::Join join;
  wire::Ipv4 address;
  bool is_admitted = false;
  bool is_silent = false;
  uint32_t plan = 0;
  uint32_t lost_trees = 0;
  bool is_forgotten = false;  // The controller offers it no plan.
  wire::TreeParams params;
  std::string failure;
  std::vector<wire::PlanPage> pages;
};

class Cluster {
 public:
  using Ranks = std::vector<ScriptedRank*>;

  explicit Cluster(const std::string& text) : fabric(config::parse_fabric("/fabric", text)) {
    restart();
  }

  void restart() {
    const Log log = [](std::string_view) {};
    reconciler.reset();
    rank_server.emplace(fabric, RankServer::Callbacks{
                                    [this](auto&, wire::Bytes bytes) { hear(bytes); }, [] {}, log});
    reconciler.emplace(
        *rank_server, switches, plan::Options{}, [this] { return now; }, log);
    reconciler->recover();
  }

  Ranks join(const std::string& job, const std::vector<std::string>& addresses,
             const wire::Join& model = {}) {
    Ranks made;
    for (const std::string& address : addresses) {
      const uint64_t nonce = ranks_.size() + 1;
      const wire::Join join{.preamble = model.preamble,
                            .world = static_cast<uint16_t>(addresses.size()),
                            .rank = static_cast<uint16_t>(made.size()),
                            .nonce = nonce,
                            .chunk_bytes = 8192,
                            .reproducible = model.reproducible,
                            .job = decltype(join.job)::from(job),
                            .aggregator_port = model.aggregator_port,
                            .features = model.features};
      made.push_back(&(ranks_[nonce] = {join, *wire::parse_ipv4(address)}));
    }
    pass(std::chrono::seconds(1));
    return made;
  }

  void pass(Duration span) {
    for (const Time end = now + span; now < end; now += std::chrono::milliseconds(100)) {
      for (auto& [nonce, rank] : ranks_) {
        if (rank.is_silent || !rank.failure.empty()) continue;
        if (rank.is_admitted) {
          if (rank.is_forgotten) introduce(rank);
          send(rank, wire::Heartbeat{.nonce = nonce,
                                     .plan = rank.plan,
                                     .lost_trees = rank.lost_trees,
                                     .challenge = rank.join.challenge});
        } else {
          send(rank, wire::Join(rank.join));
        }
      }
      rank_server->expire(now);
      reconciler->step();
    }
  }

  template <typename Message>
  void send(const ScriptedRank& rank, const Message& message) {
    rank_server->receive({.remote = {rank.address, 1}},
                         wire::encode(message, rank.join.preamble.version).bytes(), now);
  }

  std::vector<wire::PlanPage> fetch(ScriptedRank& rank) {
    rank.pages.clear();
    for (uint16_t page = 0; page == 0 || page < rank.pages.at(0).pages; ++page) {
      send(rank,
           wire::PlanPage{{.type = wire::Type::kPlanRequest}, page, 0, rank.join.nonce, rank.plan});
    }
    return rank.pages;
  }

  wire::RankPlan plan_of(ScriptedRank& rank) { return wire::from_pages(fetch(rank)).value(); }

  const Fabric fabric;
  Time now{std::chrono::hours(1)};
  ModelSwitches switches{fabric};
  std::optional<RankServer> rank_server;
  std::optional<Reconciler> reconciler;

 private:
  void introduce(const ScriptedRank& rank) {
    wire::Join join = rank.join;
    join.run = rank.params.key;
    join.chunk_bytes = static_cast<uint16_t>(rank.params.chunk_bytes);
    join.plan = rank.plan;
    send(rank, join);
  }

  void hear(wire::Bytes bytes) {
    ScriptedRank& rank = ranks_.at(wire::load<wire::Echo>(bytes.data()).nonce);
    const auto preamble = wire::load<wire::Preamble>(bytes.data());
    EXPECT_EQ(preamble.version, rank.join.preamble.version);
    if (const auto pending = wire::parse<wire::Pending>(bytes))
      rank.join.challenge = pending->challenge;
    if (const auto abort = wire::parse<wire::Abort>(bytes); abort && abort->is_of_tree == 0)
      rank.failure = abort->reason.str();
    if (const auto page = wire::parse<wire::PlanPage>(bytes)) rank.pages.push_back(*page);
    if (const auto status = wire::parse<wire::Status>(bytes)) {
      rank.plan = std::max(rank.plan, status->plan);
      rank.is_forgotten = status->plan == 0 && preamble.version != 1;
    }
    if (const auto admit = wire::parse<wire::Admit>(bytes); admit && !rank.is_admitted)
      rank.params = admit->params;
    rank.is_admitted |= preamble.type == wire::Type::kAdmit;
  }

  std::map<uint64_t, ScriptedRank> ranks_;  // By nonce.
};

}  // namespace weir::controller
