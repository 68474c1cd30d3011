// An owner's leases. Nobody else grants its resources, and it never grants more than it has.
//
// A lease ends when its term is over, when its origin says that the attempt is over, or when a user
// releases its job. The origin's term starts before this one, so it ends first.
#pragma once

#include <map>

#include "ctrl/place/auction/board.hpp"

namespace weir::place {

struct Lease {
  AgentId origin = 0;
  Attempt attempt = 0;
  JobId job = 0;
  std::string name;
  Time until{};
  // None once a user has released it. It stays until its origin knows, so that no repeat revives
  // it.
  std::vector<Claim> claims;
};

class Ledger {
 public:
  // It keeps its resources' readings on the board up to date.
  Ledger(const Cluster& cluster, AgentId self, Board& board, std::vector<Lease> saved, Time now);

  const std::vector<Lease>& leases() const { return leases_; }
  // Whether the leases have changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }

  Answer answer(AgentId origin, const Ask& ask, Time now);
  void end(AgentId origin, Attempt attempt, Time now);
  void revoke(JobId job, Time now);
  // What a switch says is in use or lost, whether by leases or not.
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
  Resource first_lacking(const std::vector<Claim>& claims) const;
  void add(Lease lease, Time now);
  void give_back(Lease& lease, Time now);

  const Cluster& cluster_;
  Board& board_;
  std::map<Resource, Account> accounts_;
  std::vector<Lease> leases_;
  Time next_expiry_ = kNever;  // None is earlier.
  bool has_changed_ = false;
};

}  // namespace weir::place
