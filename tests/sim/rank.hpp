// A rank's process: the real session, and a caller that makes a workload's calls and checks them.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "nic/protocol/membership/own_aggregator.hpp"
#include "nic/protocol/session.hpp"
#include "tests/sim/switch.hpp"
#include "tests/sim/thread.hpp"
#include "tests/sim/workload.hpp"

namespace weir::sim {

struct RankModel {
  Node host = 0;
  host::Settings settings;
  SwitchModel aggregator;  // With ranks' trees. The rank sets its port and its policy.

  bool host_refuses = false;  // Its kernel answers for its ports once it has exited.
  Duration start_delay{};
  Duration first_call_delay{};  // Once it has joined.
  uint32_t threads = 1;
  uint32_t depth = 1;                        // Calls in flight.
  Duration think{};                          // The most between two calls.
  Duration latency{};                        // The most between a packet and the reaction to it.
  uint64_t transmit_queue_bytes = 1U << 20;  // With more than this queued, the link is full.
  size_t calls = SIZE_MAX;                   // It makes only so many of the workload's calls,
  bool leaves = true;                        // and then leaves, or stays and does nothing.
  std::map<size_t, wire::Call> wrong_calls;  // By step: what it calls instead.
  std::function<void(size_t step)> on_call;  // Just before each call.
  // In place of `think`: how long it computes after the end of the call before.
  std::function<Duration(size_t step)> compute;
  std::function<void(size_t step, const host::QuorumResult&, wire::Bytes result)> on_quorum;
};

class Rank final : Thread, host::OwnAggregator {
 public:
  Rank(Network& network, RankModel model, std::shared_ptr<const Workload> workload, Random random);

  // As the signals do.
  void kill();
  void stop();
  void resume();
  // As NAT does, to every thread's port.
  void remap(wire::Ipv4 address, bool old_ones_refuse);
  // As its caller does.
  void abort(const std::string& reason);

  // It was killed, or its session has closed.
  bool has_exited() const { return exited_; }
  bool has_succeeded() const { return exited_ && !killed_ && !has_failed(); }
  bool has_failed() const { return failure_.cause != wire::Cause::kNone; }
  const wire::Failure& failure() const { return failure_; }
  size_t calls_finished() const { return finished_; }
  bool is_in_a_call() const { return !exited_ && !has_failed() && submitted_ != finished_; }
  size_t calls_made() const { return submitted_; }
  Time joined_at() const { return joined_at_; }
  // When it failed, or else when its latest call finished.
  Time outcome_at() const { return outcome_at_; }
  uint32_t failovers() const { return session_ ? session_->failovers() : failovers_; }
  uint64_t segments() const { return session_ ? session_->striper().segments() : segments_; }
  const host::Session& session() const { return *session_; }
  const RankModel& model() const { return model_; }
  // Null without ranks' trees.
  Switch* aggregator() { return aggregator_ ? &*aggregator_ : nullptr; }

  std::function<bool(const Datagram&)> blocks;  // A firewall on what it sends, if set.
  Heap heap;

 private:
  void on_burst(std::span<const host::Arrival> burst) override;
  void run() override;
  std::string install(const wire::Admit& admit, const wire::RankPlan::Aggregator& part) override;
  void open_aggregator(Network& network, host::RankTreeSettings& own);
  void attempt(const std::function<void()>& work);
  void make_calls();
  void observe();
  void poison_spent_buffers();
  void exit();
  size_t call_count() const { return std::min(model_.calls, workload_->steps().size()); }

  const RankModel model_;
  const std::shared_ptr<const Workload> workload_;
  Random random_;
  std::deque<GroupThread> threads_;
  Workload::Memory memory_;
  Workload::Memory memory_at_failure_;
  Workload::Memory unpoisoned_;  // Where `memory_` has poison, what it held before.
  std::optional<Switch> aggregator_;
  std::optional<host::Session> session_;

  std::map<size_t, std::shared_ptr<host::QuorumCall>> quorum_calls_;  // By step.
  Time next_call_at_;
  size_t submitted_ = 0;
  size_t finished_ = 0;
  uint32_t failovers_ = 0;  // At its exit.
  uint64_t segments_ = 0;   // The same.
  bool killed_ = false;
  bool exited_ = false;
  wire::Failure failure_;
  Time joined_at_ = kNever;
  Time outcome_at_ = kNever;
};

}  // namespace weir::sim
