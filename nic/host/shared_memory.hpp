// The memory of a host's ranks, and how it gets from the first of them to the others. It has no
// name, so nothing is left of it once they have gone. All of this throws std::exception.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nic/transport/shared_file.hpp"

namespace weir::host::shm {

// A forked child does not get it.
class Mapping {
 public:
  // The file must be sealed at this size, so that nobody can take pages away.
  Mapping(const PrivateDescriptor& file, size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* start() const { return start_; }
  // Takes the pages now, since a later touch that found no memory would end the process.
  static void populate(std::byte* page, size_t bytes);

 private:
  std::byte* start_ = nullptr;
  const size_t bytes_;
};

// An abstract Unix socket, whose name follows from a rank's secret and tells nothing of it. Nobody
// waits on it: the job's own calls tell when it is there, and when the file is.
class Inbox {
 public:
  explicit Inbox(uint64_t secret);

  // Only once that rank has said that it holds the name.
  static void send(uint64_t secret, const PrivateDescriptor& file);
  // It ignores what comes without the secret.
  PrivateDescriptor receive() const;

 private:
  const uint64_t secret_;
  const PrivateDescriptor socket_;
};

// For names that only the job's ranks can foresee.
uint64_t public_name(uint64_t secret, uint64_t purpose);

}  // namespace weir::host::shm
