#include "ctrl/jobs/ledger.hpp"

#include <algorithm>

#include "dataplane/aggregate/tree_table.hpp"
#include "dataplane/wire/text.hpp"

namespace weir::jobs {
namespace {

constexpr uint32_t kMinWindow = 4;
// A job takes at most this fraction of what is free, so later ones get less rather than nothing.
constexpr uint64_t kShareOfFree = 4;

std::string in_kib(uint64_t bytes) { return concat(bytes / 1024, " KiB"); }

}  // namespace

uint64_t Ledger::bytes_for(const aggregate::TreeSpec& tree) const {
  return tree.max_buffers() * wire::slot_bytes(policy_.max_chunk_bytes);
}

std::string Ledger::reserve(const Tenant& tenant, aggregate::TreeSpec& tree) {
  Use& own = by_tenant_[&tenant];
  if (all_.jobs >= std::min(policy_.max_jobs, aggregate::TreeTable::kCapacity)) {
    return concat("the switch is full: it runs ", all_.jobs, " jobs, which is its max_jobs");
  }
  if (tenant.max_jobs != 0 && own.jobs >= tenant.max_jobs) {
    return concat("tenant '", tenant.name, "' is at its quota of ", tenant.max_jobs, " jobs");
  }

  const uint64_t free = policy_.memory_bytes - all_.bytes;
  const uint64_t quota = tenant.memory_bytes == 0 ? free : tenant.memory_bytes - own.bytes;
  const uint64_t allowed = std::min({free / kShareOfFree, quota, policy_.job_memory_bytes});
  tree.window = policy_.max_window;
  while (tree.window > kMinWindow && bytes_for(tree) > allowed) tree.window /= 2;

  const uint64_t bytes = bytes_for(tree);
  const std::string need = concat("the job needs at least ", in_kib(bytes), " of slot memory");
  if (bytes > policy_.job_memory_bytes) {
    return concat(need, ", and job_memory allows ", in_kib(policy_.job_memory_bytes));
  }
  if (bytes > free) {
    return concat("the switch is full: ", need, ", and ", in_kib(free), " of ",
                  in_kib(policy_.memory_bytes), " are free");
  }
  if (bytes > quota) {
    return concat(need, ", and tenant '", tenant.name, "' has ", in_kib(quota),
                  " of its quota left");
  }
  for (Use* use : {&all_, &own}) {
    use->bytes += bytes;
    ++use->jobs;
  }
  return {};
}

void Ledger::release(const Tenant& tenant, const aggregate::TreeSpec& tree) {
  for (Use* use : {&all_, &by_tenant_[&tenant]}) {
    use->bytes -= bytes_for(tree);
    --use->jobs;
  }
}

}  // namespace weir::jobs
