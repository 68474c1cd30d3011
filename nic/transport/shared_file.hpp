// Memory that has no name, for a process to hand to others.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/fork_guard.hpp"

namespace weir::host {

// With these, nobody can take pages from under a mapping.
inline constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

// Zeros, which take memory only once they are used. It throws Error.
inline PrivateDescriptor make_shared_file(const char* name, size_t bytes) {
  // Past this limit, ftruncate() would end the process with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
    throw Error(WEIR_ERR_SYSTEM, fmt::format("`ulimit -f` allows no file of {} bytes", bytes));
  }
  Descriptor file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) {
    throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot make shared memory");
  }
  return PrivateDescriptor(std::move(file));
}

}  // namespace weir::host
