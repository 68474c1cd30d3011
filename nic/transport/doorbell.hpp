// Sleeping on descriptors in a way that another thread can cut short.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <vector>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/time.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {

class Doorbell {
 public:
  Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!event_) throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot make an eventfd");
  }

  int descriptor() const { return event_.get(); }
  void ring() const { eventfd_write(event_.get(), 1); }
  void silence() const {
    eventfd_t rings = 0;
    eventfd_read(event_.get(), &rings);
  }

  // Returns when it is rung or has been since the last sleep, when one of `others` is ready, or
  // after `span`. It adds itself to `others`.
  void sleep(std::vector<pollfd>& others, Duration span) const {
    others.push_back({event_.get(), POLLIN, 0});
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(span);
    const timespec limit{seconds.count(), (span - seconds).count()};
    ppoll(others.data(), others.size(), &limit, nullptr);
    if (others.back().revents != 0) silence();
  }

 private:
  Descriptor event_;
};

}  // namespace weir::host
