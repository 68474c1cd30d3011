// The ranks of a job that has not started yet.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::jobs {

struct Claim {
  wire::Join join;
  wire::Path path;
  Time heard_at;
  bool confirmed = false;  // It has answered the current roll call.
};

// Every new claim starts a new roll call, and only the claims that answer it count. So what a dead
// run left behind neither joins a new run of the same name nor conflicts with it.
class Gathering {
 public:
  struct Decision {
    enum class Kind : uint8_t { kWait, kComplete, kConflict };
    Kind kind = Kind::kWait;
    std::string conflict;
  };

  Gathering(uint32_t id, wire::Ipv4 opener, Time now)
      : id_(id), opener_(opener), changed_at_(now) {}

  uint32_t id() const { return id_; }
  // Where its first claim came from.
  wire::Ipv4 opener() const { return opener_; }
  // When the last new claim came.
  Time changed_at() const { return changed_at_; }
  const std::map<uint64_t, Claim>& claims() const { return claims_; }

  void add(const wire::Join& join, const wire::Path& path, uint64_t new_roll, Time now);
  // For a claim that is here. True if it has just answered, and a decision may now be possible.
  bool refresh(const wire::Join& join, Time now);
  // Drops the claims that have gone silent, and returns their nonces.
  std::vector<uint64_t> expire(Time now);

  Decision decide(Time now) const;
  // By rank.
  std::vector<const Claim*> confirmed() const;
  // What the confirmed ranks agree on: the newest wire version and the features that all of them
  // have, the largest chunk that all of them carry, and reproducible mode.
  wire::TreeParams negotiate() const;
  std::vector<uint16_t> absent(uint16_t world, Time now) const;
  wire::Pending pending_for(const wire::Join& join, Time now) const;

 private:
  struct Tally {
    uint16_t claims = 0;
    uint16_t confirmed = 0;
  };

  void remove(uint64_t nonce);

  uint32_t id_;
  wire::Ipv4 opener_;
  Time changed_at_;
  uint64_t roll_ = 0;
  uint32_t confirmed_count_ = 0;
  std::map<uint64_t, Claim> claims_;  // By nonce.
  std::vector<Tally> by_rank_ = std::vector<Tally>(wire::kMaxRanks);
};

}  // namespace weir::jobs
