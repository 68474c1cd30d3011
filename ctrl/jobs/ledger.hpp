// Who has reserved how much slot memory, and how much the next job gets.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "ctrl/jobs/policy.hpp"
#include "dataplane/aggregate/buffer_quota.hpp"

namespace weir::jobs {

class Ledger {
 public:
  explicit Ledger(const Policy& policy);

  // Sets the tree's window and reserves its memory. Otherwise it says why not, and changes nothing.
  std::string reserve(const Tenant& tenant, aggregate::TreeSpec& tree);
  // The same for a tree whose window a controller has chosen, and whose quotas it keeps.
  std::string reserve_planned(const Tenant& tenant, const aggregate::TreeSpec& tree);
  void release(const Tenant& tenant, const aggregate::TreeSpec& tree);

  aggregate::SharedPool& shared_pool() { return shared_pool_; }
  uint64_t bytes_for(const aggregate::TreeSpec& tree) const;
  uint64_t reserved_bytes() const { return all_.bytes; }
  uint32_t job_count() const { return all_.jobs; }

 private:
  struct Use {
    uint64_t bytes = 0;
    uint32_t jobs = 0;
  };

  std::string refusal_for_count() const;
  std::string refusal_for_memory(uint64_t bytes) const;
  void book(const Tenant& tenant, const aggregate::TreeSpec& tree);

  const Policy& policy_;
  aggregate::SharedPool shared_pool_;
  Use all_;
  std::map<const Tenant*, Use> by_tenant_;
};

}  // namespace weir::jobs
