// An aggregator's membership at its parent.
#pragma once

#include <optional>

#include "ctrl/jobs/environment.hpp"
#include "ctrl/jobs/installation.hpp"
#include "dataplane/wire/weir/mtu_probe.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir::jobs {

class ParentLink {
 public:
  ParentLink(Environment& environment, const Installation& installation, Time now);

  const Installation::Parent& parent() const { return parent_; }
  // Finds the path to the parent and probes it. Returns nothing until both are done.
  std::optional<aggregate::Parent> prepare(Time now);
  // The parent's silence counts from here.
  void attach(Time now) { heard_at_ = now; }

  // What a message from the parent asks of the job.
  enum class News : uint8_t { kNone, kMalformed, kMustAnswer, kStatus };
  News receive(wire::Bytes datagram, Time now);
  void on_refusal(Time now) { refusals_.on_refusal(now); }
  void skip_pause(Duration pause, Time now);
  // A failure, if the parent is dead or has been silent for the lease.
  std::optional<wire::Failure> check(Duration lease, Time now) const;

  void send(wire::Heartbeat heartbeat) const;
  void send(const wire::Failure& failure) const;
  // The parent needs no more messages.
  void release() { is_released_ = true; }
  bool is_released() const { return is_released_; }
  bool has_path() const { return path_.has_value(); }

  const wire::Status& status() const { return status_; }  // The parent's latest.
  wire::Status status_for_children(Time now) const;

 private:
  Environment& environment_;
  Installation::Parent parent_;
  wire::TreeParams params_;
  std::optional<wire::Path> path_;
  std::optional<wire::MtuProbe> probe_;  // Once there is a path, unless the tree has version 1.
  Time heard_at_;
  wire::Status status_;
  uint64_t challenge_ = 0;
  wire::RefusalRecord refusals_;
  bool is_released_ = false;
};

}  // namespace weir::jobs
