// The leases on one owner's resources. Only the owner grants them, and never more than it has.
//
// A lease ends when its term is over, when its origin says that the attempt is over, or when a user
// releases its job. The origin's term starts before this one, so it ends first.
#pragma once

#include <map>

#include "ctrl/place/auction/resource_view.hpp"
#include "ctrl/place/state.hpp"

namespace weir::place {

class LeaseTable {
 public:
  // The table keeps the readings of its resources in `view` up to date.
  LeaseTable(const Cluster& cluster, AgentId self, ResourceView& view, std::vector<Lease> saved,
             Time now);

  const std::vector<Lease>& leases() const { return leases_; }
  // Whether the leases have changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }

  LeaseReply serve(AgentId origin, const LeaseRequest& request, Time now);
  void end(AgentId origin, Attempt attempt, Time now);
  void revoke(JobId job, Time now);
  // Records what a switch measured as used or lost, whether leased or not.
  void observe(Resource resource, uint64_t used, Time now);

  void expire(Time now);
  Time deadline() const { return next_expiry_; }
  // Publishes all readings, and asks the origins about all leases.
  void refresh(Time now, Outbox& out);

 private:
  struct Account {
    uint64_t leased = 0;
    uint64_t observed = 0;
  };

  std::vector<Lease>::iterator find(AgentId origin, Attempt attempt);
  uint64_t free(Resource resource) const;
  Resource first_exhausted(const std::vector<Allocation>& allocations) const;
  void add(Lease lease, Time now);
  void free_resources(Lease& lease, Time now);

  const Cluster& cluster_;
  ResourceView& view_;
  std::map<Resource, Account> accounts_;
  std::vector<Lease> leases_;
  Time next_expiry_ = kNever;  // No lease ends before this.
  bool has_changed_ = false;
};

}  // namespace weir::place
