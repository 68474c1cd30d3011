// Why the stage's oldest call does not go on.
#pragma once

#include <optional>

#include "dataplane/wire/weir/control.hpp"
#include "nic/host/stage.hpp"

namespace weir::host::shm {

// The job of all ranks finds those that are dead, stopped or have aborted. This finds the rest.
class Diagnosis {
 public:
  Diagnosis(const Hosts& hosts, const Region& region, const Stage& stage, Duration job_timeout)
      : hosts_(hosts), region_(region), stage_(stage), beat_(beat_interval(job_timeout)) {}

  // How often a member must show that it is alive.
  static Duration beat_interval(Duration job_timeout);

  // A member has made another call, or has left. `number` is the call's, in all its bits.
  std::optional<wire::Failure> find_fault(uint64_t number) const;
  // For a call that has made no progress for so long.
  std::optional<wire::Failure> find_timeout(Duration waited, Time now) const;

 private:
  std::optional<wire::Failure> find_mismatch(uint16_t member, uint64_t number) const;
  Duration silence_of(uint16_t member, Time now) const;
  bool has_made_the_call(uint16_t member) const;

  const Hosts& hosts_;
  const Region& region_;
  const Stage& stage_;
  const Duration beat_;
};

}  // namespace weir::host::shm
