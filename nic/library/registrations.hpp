// The buffers that a caller has registered with one communicator.
#pragma once

#include <algorithm>
#include <vector>

#include "dataplane/base/text.hpp"
#include "nic/library/driver.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {

// The rules are the same on every transport. Only the thread that drives may call. These throw
// Error.
class Registrations {
 public:
  static constexpr size_t kMaxBuffers = 1024;

  void add(wire::Bytes buffer, Driver& driver) {
    if (std::ranges::any_of(buffers_, [&](wire::Bytes other) { return overlap(buffer, other); })) {
      throw Error(WEIR_ERR_ARGUMENT, "the buffer overlaps one that is already registered");
    }
    if (buffers_.size() == kMaxBuffers) {
      throw Error(WEIR_ERR_ARGUMENT,
                  fmt::format("{} buffers are registered, which is the most", kMaxBuffers));
    }
    buffers_.reserve(kMaxBuffers);
    driver.register_buffer(buffer);
    buffers_.push_back(buffer);
  }

  void remove(const std::byte* start, Driver& driver) {
    const auto found = std::ranges::find(buffers_, start, &wire::Bytes::data);
    if (found == buffers_.end()) {
      throw Error(WEIR_ERR_ARGUMENT, "no registered buffer starts at that address");
    }
    driver.deregister_buffer(*found);
    buffers_.erase(found);
  }

  // After a failure the caller may change its buffers, while chunks of them still wait in a device.
  // Other ranks must not get sums of those.
  void take_from_devices(Driver& driver) const {
    for (const wire::Bytes buffer : buffers_) driver.deregister_buffer(buffer);
  }

 private:
  std::vector<wire::Bytes> buffers_;
};

}  // namespace weir::host
