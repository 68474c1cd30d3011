// One rank's steps through its host's shared memory. It has no sockets, clocks or threads.
#pragma once

#include <cstdint>
#include <deque>

#include "dataplane/base/time.hpp"
#include "nic/host/meter.hpp"
#include "nic/host/mover.hpp"
#include "nic/host/trees.hpp"

namespace weir::host::shm {

// Every member takes every piece through these steps, and the pieces through each step in order.
//
//   post      once its slots are free              copies in
//   combine   once all have posted the same call   reduces a slice
//   exchange  once all have combined               with other hosts, if any; only the first member
//   take      after that                           copies out, and frees the slots
class Stage {
 public:
  // Only the first member of one of several hosts has an uplink.
  Stage(const Hosts& hosts, const Region& region, Uplink* uplink)
      : hosts_(hosts), region_(region), uplink_(uplink), meter_(hosts) {}

  // The call has the user's number, and no unfinished one uses its buffers.
  void submit(const Operation& operation, Time made_at);
  // Takes one step with one piece, if it can. The other members may then have work.
  bool step(Time now);
  // Takes the pieces that are under way as far as they go with no wait. No member posts another.
  void drain(Time now);

  // In calls.
  uint64_t submitted() const { return take_.call + calls_.size(); }
  uint64_t posted() const { return post_.call; }
  uint64_t combined() const { return combine_.call; }
  uint64_t finished() const { return take_.call; }
  const Meter& meter() const { return meter_; }

  // These are about the oldest piece, so some call must be unfinished.
  const Operation& oldest() const { return calls_.front().operation; }
  bool waits_for(uint16_t member) const;
  bool waits_for_posts() const {
    return take_.number == combine_.number && take_.number != post_.number;
  }
  bool is_between_hosts() const;
  // None until the member has posted it.
  std::optional<Signature> signature_from(uint16_t member) const;

 private:
  struct Entry {
    Operation operation;
    Pieces pieces;
    Signature signature;
    Time made_at;
  };

  // The next piece for a step.
  struct Cursor {
    uint64_t call = 0;
    uint64_t index = 0;   // In that call.
    uint64_t number = 0;  // In the job.
  };

  // Whether all members' counters have reached a value. It reads them only when it must.
  class Least {
   public:
    explicit Least(std::atomic<uint64_t> Member::*counter) : counter_(counter) {}
    bool reaches(uint64_t value, const Region& region, uint16_t members);

   private:
    std::atomic<uint64_t> Member::*counter_;
    uint64_t least_ = 0;
  };

  bool post();
  bool combine(Time now);
  bool send();
  bool receive();
  bool take(Time now);

  const Entry& entry_at(const Cursor& cursor) const { return calls_[cursor.call - take_.call]; }
  Mover::Task task_at(const Cursor& cursor) const;
  void advance(Cursor& cursor) const;
  bool has_posted_alike(uint16_t member) const;
  bool all_combined(uint64_t pieces) {
    return combined_.reaches(pieces, region_, hosts_.members());
  }
  Member& own() const { return region_.member(hosts_.member()); }

  const Hosts& hosts_;
  const Region& region_;
  Uplink* const uplink_;
  const Mover mover_{hosts_, region_};
  Meter meter_;

  std::deque<Entry> calls_;  // The unfinished ones.
  Cursor post_;
  Cursor combine_;
  Cursor send_;
  Cursor take_;
  uint64_t received_ = 0;
  uint16_t checked_ = 0;  // The members whose posts of the next piece to combine have been seen.
  Least combined_{&Member::combined};
  Least taken_{&Member::taken};
};

}  // namespace weir::host::shm
