// Three real ranks, two switches and a rank server, with the fuzzer on the wire between them.
// The fuzzer's input is a script: it delivers, loses, changes and replays what they send.
#pragma once

#include <list>

#include "ctrl/controller/deployment.hpp"
#include "ctrl/controller/rank_server.hpp"
#include "nic/protocol/membership/own_aggregator.hpp"
#include "nic/protocol/session.hpp"
#include "tests/fuzz/test_switch.hpp"

namespace weir::fuzz {

class Testbed {
 public:
  // Bits of a script's first byte.
  static constexpr uint8_t kPlanned = 1;  // A controller puts one switch below the other.
  static constexpr uint8_t kTwoTrees = 2;
  static constexpr uint8_t kReproducible = 4;
  static constexpr uint8_t kToken = 8;
  static constexpr uint8_t kSharedMemory = 16;
  static constexpr uint8_t kAcks = 32;
  static constexpr uint8_t kRankTrees = 64;  // A plan's first tree is then rooted in rank 0.
  // With kRankTrees and no controller, the first switch is only a rendezvous.
  static constexpr uint8_t kNoSwitch = kSharedMemory;

  enum Step : uint8_t {
    kDeliver,
    kSettle,
    kLose,
    kDelay,
    kChange,
    kReplay,
    kWait,
    kCall,
    kEvent,
    kStranger,
    kSteps,
  };
  enum Event : uint8_t { kLeave, kAbort, kRestart, kNoMemory, kReplan, kDrain, kLook, kEvents };

  // The script changes either control messages or the packets of lanes.
  Testbed(uint8_t options, bool changes_control);

  void form_job();
  void play(Input& script);
  // Checks that no call hangs and no memory stays reserved. Returns true if some call has finished.
  bool finish();

  TestSwitch& switch_at(size_t index) { return *switches_[index]; }
  const controller::FabricState& state() const { return state_; }
  const controller::Deployment& deployment() const { return *deployment_; }
  Time now() const { return now_; }

  static void add_call(Seed& script, wire::Collective collective, uint8_t count, uint8_t ranks = 7,
                       bool has_quorum = false, wire::Encoding encoding = {});

 private:
  struct Call {
    wire::Call call;
    bool has_quorum = false;
  };

  struct Rank final : host::Link, host::OwnAggregator {
    Rank(host::Settings settings, Wire& wire, const Time& clock);
    std::string install(const wire::Admit& admit, const wire::RankPlan::Aggregator& part) override;
    size_t send(const wire::Endpoint& to, std::span<const host::Packet> packets) override;
    void make(const Call& made, Time now);
    // Starts the aggregator, if the settings have ranks' trees.
    host::Settings with_aggregator(host::Settings settings);
    bool takes_calls() const {
      return session.has_joined() && !session.has_failed() && !is_leaving;
    }

    wire::Endpoint endpoint;
    Wire& out;
    const Time& present;
    std::optional<TestSwitch> aggregator;
    std::vector<std::pair<Buffer, Buffer>> buffers;  // By call: what it sends and receives.
    host::Session session;
    bool is_leaving = false;
  };

  void take_step(Input& script);
  void deliver(const Datagram& datagram);
  void deliver_next(size_t most);
  bool may_change(const Datagram& datagram) const;
  void change(Datagram& datagram, Input& script);
  void call(Input& script);
  void make_calls(uint8_t ranks);
  void inject(Event event, uint8_t whom);
  void send_as_stranger(uint8_t whom, Buffer bytes);
  void pass(Duration span);
  void expire_leases();
  bool install(controller::CompiledTree& tree, const wire::TreeParams& params);
  void reconcile(bool replans);
  void check_sums(const Rank& rank) const;

  const uint8_t options_;
  const bool changes_control_;
  const controller::FabricState state_;
  Time now_{std::chrono::hours(1)};
  Wire wire_;
  std::vector<Datagram> history_;
  std::array<std::optional<TestSwitch>, 2> switches_;
  controller::RankServer rank_server_;
  std::shared_ptr<controller::Deployment> deployment_;
  std::list<Rank> ranks_;
  std::vector<Call> calls_;
  bool is_forged_ = false;
};

}  // namespace weir::fuzz
