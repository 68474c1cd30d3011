// The caller's buffers that one device may read.
#pragma once

#include <map>
#include <optional>

#include "dataplane/wire/bytes.hpp"
#include "nic/transport/verbs/owned.hpp"

namespace weir::host::verbs {

// After a fork, an old kernel may leave the device with the child's copy of a buffer or of the
// driver's own queues. This has libibverbs prevent that, and returns whether a fork is safe. It can
// do so only before the process has registered any memory.
bool guard_against_fork();

// The regions give no remote access, so no peer can read or write the caller's memory.
class Regions {
 public:
  // The buffer overlaps no other. Throws Error.
  void add(ibv_pd& domain, wire::Bytes buffer);
  // Does nothing if no region starts there.
  void remove(const std::byte* start) { by_start_.erase(start); }
  // The local key of the region that holds all these bytes, if one does.
  std::optional<uint32_t> key_for(wire::Bytes bytes) const;

 private:
  // In descending order, so that lower_bound() finds the last that starts at or before an address.
  std::map<const std::byte*, Owned<ibv_mr, ibv_dereg_mr>, std::greater<>> by_start_;
};

}  // namespace weir::host::verbs
