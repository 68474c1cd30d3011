#include "nic/transport/verbs/regions.hpp"

#include <dlfcn.h>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"

namespace weir::host::verbs {

bool guard_against_fork() {
  static const bool is_safe = [] {
    // rdma-core 35 added this function. It returns 0 if a fork is unsafe so far.
    const auto ask = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "ibv_is_fork_initialized"));
    return (ask != nullptr && ask() != 0) || ibv_fork_init() == 0;
  }();
  return is_safe;
}

void Regions::add(ibv_pd& domain, wire::Bytes buffer) {
  if (!guard_against_fork()) {
    throw Error(WEIR_ERR_TRANSPORT,
                "on this system a fork would corrupt a registered buffer; set RDMAV_FORK_SAFE=1");
  }
  Owned<ibv_mr, ibv_dereg_mr> region(
      ibv_reg_mr(&domain, const_cast<std::byte*>(buffer.data()), buffer.size(), 0));
  if (!region) {
    throw Error::from_errno(
        WEIR_ERR_TRANSPORT,
        fmt::format("cannot lock a buffer of {} KiB (see `ulimit -l`)", buffer.size() >> 10));
  }
  by_start_.emplace(buffer.data(), std::move(region));
}

std::optional<uint32_t> Regions::key_for(wire::Bytes bytes) const {
  const auto found = by_start_.lower_bound(bytes.data());
  if (found == by_start_.end()) return std::nullopt;
  const ibv_mr& region = *found->second;
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(region.addr);
  return offset + bytes.size() <= region.length ? std::optional(region.lkey) : std::nullopt;
}

}  // namespace weir::host::verbs
