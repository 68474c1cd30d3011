// A job at one switch: its tree there, and its control messages with the children and the parent.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "ctrl/jobs/installation.hpp"
#include "ctrl/jobs/job_view.hpp"
#include "ctrl/jobs/parent_link.hpp"
#include "ctrl/jobs/progress_tracker.hpp"
#include "ctrl/jobs/tree_store.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir::jobs {

class LocalJob final : public Job {
 public:
  // What all jobs of a switch share.
  struct Context {
    const Policy& policy;
    Environment& environment;
    TreeStore& trees;
    Totals history;  // Lacks the traffic of the jobs that are still running.
    std::unordered_multimap<uint64_t, LocalJob*> by_key;  // The jobs that have a tree.
  };

  LocalJob(Job job, Context& context) : Job(std::move(job)), context_(context) {}
  ~LocalJob() override { release_tree(); }

  // Starts the job with a tree that the store has reserved. Ranks that joined here are admitted.
  void run(aggregate::TreeSpec spec, Time now);
  // The same for an installed tree, which is published once all its children have attached.
  void run(aggregate::TreeSpec spec, const Installation& installation, Time now);
  void fail(const wire::Failure& failure, Time now) override;

  // Handles a message that has the nonce of `child`, or that the parent has sent.
  aggregate::Verdict from_child(Membership& child, const wire::Path& path, wire::Bytes datagram,
                                Time now);
  aggregate::Verdict from_parent(wire::Bytes datagram, Time now);
  // The host of `child`, or with null the parent's, has refused a control message.
  void on_refusal(Membership* child, Time now);
  // The host of `peer` has refused a packet with this tree's key.
  void on_refusal(const wire::Refusal& refusal, const wire::Endpoint& peer, Time now);
  // Ignores a fault of any other tree.
  void on_fault(const aggregate::Fault& fault, Time now);
  void on_port_closed(uint16_t port);
  // Checks the leases, and sends the parent its heartbeat.
  void tick(Time now);
  void skip_pause(Duration pause, Time now) override;

  // Whether the children and the parent all know that the job has ended here.
  bool can_be_forgotten() const;
  JobView view(Time now) const;
  void add_traffic_to(Totals& totals) const;
  // Returns nothing unless a controller installed the tree and it still runs.
  std::optional<InstalledTree> installed_tree() const;

 private:
  void send_admit(const Membership& child) const;
  void send_status(const Membership& child, const wire::Heartbeat& heartbeat, Time now);
  void on_heartbeat(Membership& child, const wire::Heartbeat& heartbeat, Time now);
  void announce_epoch(const Membership& child, const wire::Heartbeat& heartbeat) const;
  std::optional<wire::Failure> check_children(Time now);
  aggregate::Verdict on_connect(const Membership& child, const wire::Path& path,
                                const wire::Connect& request);
  void ping_quietest(Time now);
  Duration lease_of(const Membership& child) const;
  void mark_gone(Membership& child, Membership::State how);
  void publish_if_attached(Time now);
  void announce_ready(Time now);
  void update_parent(bool is_urgent, Time now);
  void release_tree();

  Context& context_;
  std::optional<aggregate::TreeSpec> spec_;  // Set while the tree's memory is reserved.
  std::unique_ptr<aggregate::Tree> tree_;    // Set while the tree is published.
  std::optional<std::string> note_;          // Set if a controller installed the tree.
  std::optional<ParentLink> link_;
  Time pinged_at_;
  ProgressTracker progress_{children()};
};

}  // namespace weir::jobs
