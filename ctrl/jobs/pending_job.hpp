// The join requests of a job that has not started yet.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/jobs/job.hpp"

namespace weir::jobs {

struct JoinRequest {
  wire::Join join;
  wire::Path path;
  Time heard_at;
  bool confirmed = false;  // The rank has echoed the current challenge.
};

// Every new request starts a new challenge, and only the requests that echo it count. That keeps a
// dead run's requests from joining a new run of the same name, and from conflicting with it. The
// challenge differs for each address, so an echo also proves the address that it comes from.
class PendingJob {
 public:
  PendingJob(uint32_t id, JobName name, wire::Ipv4 first_sender, Time now)
      : id_(id), name_(std::move(name)), first_sender_(first_sender), changed_at_(now) {}

  uint32_t id() const { return id_; }
  const JobName& name() const { return name_; }
  wire::Ipv4 first_sender() const { return first_sender_; }
  // When the last new request came.
  Time changed_at() const { return changed_at_; }
  const std::map<uint64_t, JoinRequest>& requests() const { return requests_; }

  void add(const wire::Join& join, const wire::Path& path, uint64_t new_secret, Time now);
  // Takes a repeat of a known request. Returns true if that confirms the last rank needed.
  bool refresh(const wire::Join& join, const wire::Path& path, Time now);
  // Drops the requests that have gone silent, and returns their nonces.
  std::vector<uint64_t> expire(Time now);

  // Returns nothing while the job has to wait. Then it returns how the ranks disagree, which is an
  // empty string for a complete job.
  std::optional<std::string> decide(Time now) const;
  // Sorted by rank.
  std::vector<const JoinRequest*> confirmed() const;
  // What the confirmed ranks agree on: the newest wire version and the features that all of them
  // have, the largest chunk that all of them carry, reproducible mode, and the longest lease.
  wire::TreeParams negotiate() const;
  // Makes a job of the confirmed ranks. The other requests' addresses may be forged.
  Job to_job(ControlIo& io, Time now) const;
  std::vector<uint16_t> absent(uint16_t world, Time now) const;
  wire::Pending pending_for(const wire::Join& join, const wire::Path& path, Time now) const;

 private:
  struct Tally {
    uint16_t requests = 0;
    uint16_t confirmed = 0;
  };

  void remove(uint64_t nonce);

  uint32_t id_;
  JobName name_;
  wire::Ipv4 first_sender_;
  Time changed_at_;
  uint64_t secret_ = 0;  // Of the current challenge.
  uint32_t confirmed_count_ = 0;
  std::map<uint64_t, JoinRequest> requests_;  // By nonce.
  std::vector<Tally> by_rank_ = std::vector<Tally>(wire::kMaxRanks);
};

}  // namespace weir::jobs
