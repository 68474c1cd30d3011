// A rank's membership at one switch, controller or rank's aggregator: joining, renewing the lease,
// and leaving.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "dataplane/wire/weir/mtu_probe.hpp"
#include "dataplane/wire/weir/plan.hpp"
#include "dataplane/wire/weir/refusal.hpp"
#include "nic/protocol/link.hpp"
#include "nic/protocol/reliability/channel.hpp"
#include "nic/protocol/settings.hpp"

namespace weir::host {

wire::Features offered_features(const Settings& settings);
// Whether an Admit from the network is within this library's limits.
bool is_usable(const wire::Admit& admit, uint32_t least_chunk_bytes, uint32_t most_chunk_bytes);

class Membership {
 public:
  // The settings must outlive it. The first joins; the second takes a place that a controller has
  // planned.
  Membership(const Settings& settings, TreeSettings own, size_t tree, Time now);
  Membership(const Settings& settings, size_t tree, const wire::RankPlan::Tree& place, Time now);

  bool is_addressee(wire::Bytes datagram) const;
  bool has_secret(uint64_t secret) const {
    return secret == own_.nonce || (is_member() && secret == admit_.params.key);
  }
  // These two return a failure that ends the membership.
  std::optional<wire::Failure> receive(wire::Bytes datagram, Time now);
  std::optional<wire::Failure> check(Time now);
  // Sends what is due, and returns when to check and transmit again.
  Time transmit(Link& any_link, const wire::Heartbeat& heartbeat, Time now);

  // The switch's host says that its port is closed.
  void on_refusal(Time now);
  void skip_pause(Duration pause, Time now);

  // For a planned tree: it is not ready until its path has been probed.
  void probe_path() { probe_.emplace(own_.nonce, admit_.params.chunk_bytes); }
  // The largest chunk that the tree carries to this rank and back, as far as is known.
  uint32_t path_chunk_bytes() const;

  // Joins with a new nonce, for a job that is running already.
  void rejoin(uint64_t run, uint32_t chunk_bytes, Time now);
  // For a controller's. While that offers no plan, as after a restart, the rank joins it again.
  void hear_of_plan(uint32_t version) { newest_plan_ = version; }
  void linger(Time now);
  void leave(uint16_t how, Time now);
  void abort(const wire::Failure& failure, Time now);
  void close() { state_ = State::kClosed; }

  bool is_closed() const { return state_ == State::kClosed; }
  bool is_member() const { return state_ == State::kAdmitted || state_ == State::kLingering; }
  // The rank is a member, and its transport can reach the lanes.
  bool is_established() const { return is_member() && connection_ == Connection::kReady; }
  // Also, the tree is whole, and its switch answers.
  bool is_ready() const;
  // How long a job waits for this switch to admit it, once another has.
  Duration patience() const;
  // Why a job starts without this switch.
  wire::Failure absence() const;
  // The switch has not heard from the root for a while.
  bool is_cut_off() const {
    return status_.is_ready != 0 && status_.progress.slowest_rank == wire::kEveryRank;
  }
  uint8_t tree() const { return tree_; }  // Its index in its plan, or among the ranks' trees.
  Role role() const { return own_.role; }
  // Whether some of the tree's aggregators run in ranks, so that it ends when one of those leaves.
  bool needs_ranks() const { return needs_ranks_; }
  uint16_t root_rank() const { return own_.rank; }
  // As in "the switch".
  std::string far_end() const;
  const wire::Endpoint& endpoint() const { return own_.endpoint; }
  const wire::Admit& admit() const { return admit_; }
  const wire::Status& status() const { return status_; }
  Channel::Place place(size_t lane) const;
  // A failure if the switch has stopped answering, even if its lease has not run out.
  std::optional<wire::Failure> silence(Time now) const;

 private:
  enum class State : uint8_t { kJoining, kAdmitted, kLingering, kLeaving, kAborting, kClosed };
  enum class Connection : uint8_t { kNone, kConnecting, kReady };

  std::optional<wire::Failure> connect(Time now);
  void disconnect();
  void enter(State state, Time now);
  std::optional<wire::Failure> on_admit(const wire::Admit& admit, Time now);
  wire::Failure join_timeout() const;
  bool send_message(Link& link, wire::Heartbeat heartbeat) const;
  wire::Join make_join() const;
  bool send_join(Link& link, wire::Join join) const;
  void introduce_job(Link& link) const;
  Time transmit_probe(Link& link, Time now);
  bool is_probing() const { return probe_ && !probe_->is_done(); }
  bool is_closing() const { return state_ == State::kLeaving || state_ == State::kAborting; }
  Duration longest_interval() const;
  Duration overload_interval() const;
  Time answer_due(Time now) const;
  Duration first_answer_timeout() const;
  std::string_view why_no_answer() const;
  Connector* connector() const { return role() == Role::kRank ? nullptr : settings_->connector; }
  std::string where() const { return far_end() + " at " + to_string(endpoint()); }

  const Settings* settings_;
  TreeSettings own_;
  uint8_t tree_ = 0;
  bool needs_ranks_ = own_.role == Role::kRank;
  bool is_parent_a_rank_ = needs_ranks_;  // Then `own_.rank` says which.
  uint64_t run_ = 0;
  uint32_t newest_plan_ = 0;
  uint32_t least_chunk_bytes_ = wire::kMinChunkBytes;

  State state_ = State::kJoining;
  Connection connection_ = Connection::kNone;
  bool is_planned_ = false;
  Time entered_at_;
  Time heard_at_;
  Time send_at_;
  Duration interval_{};
  uint32_t unanswered_ = 0;
  Time asked_at_;            // When the first of those left.
  Duration answer_delay_{};  // The longest of late.
  wire::RefusalRecord refusals_;
  std::optional<wire::MtuProbe> probe_;
  bool is_whole_ = false;
  uint16_t leaving_ = 0;

  wire::Pending pending_;
  wire::Admit admit_;
  wire::Status status_;
  wire::Failure failure_;
};

}  // namespace weir::host
