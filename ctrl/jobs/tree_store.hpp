// Gives a switch's trees their slot memory and their numbers, and publishes them to the cores.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "ctrl/jobs/environment.hpp"
#include "ctrl/jobs/policy.hpp"
#include "dataplane/aggregate/tree.hpp"
#include "dataplane/aggregate/tree_table.hpp"

namespace weir::jobs {

class TreeStore {
 public:
  TreeStore(const Policy& policy, aggregate::TreeTable& table, Environment& environment);

  // Sets the tree's window and id, makes it elastic if it can be, and reserves its memory.
  // Otherwise it says why not, and reserves nothing. The caller keeps within the tree table's
  // capacity.
  std::string reserve(const Tenant& tenant, aggregate::TreeSpec& spec);
  // The same for a tree whose controller has chosen the window and applied the quotas.
  std::string reserve_planned(const Tenant& tenant, aggregate::TreeSpec& spec,
                              std::optional<uint16_t> id = std::nullopt);
  // Whether the tenant's jobs have borrowed memory, which they soon repay if others need it.
  bool has_loans(const Tenant& tenant) { return account_of(tenant).pool.borrowers != 0; }
  void release(const aggregate::TreeSpec& spec);

  std::unique_ptr<aggregate::Tree> publish(const aggregate::TreeSpec& spec);
  // Returns once no core uses the tree.
  void withdraw(const aggregate::Tree& tree);

  // What the tree reserves.
  uint64_t bytes_for(const aggregate::TreeSpec& spec) const;
  uint64_t reserved_bytes() const {
    return policy_.memory_bytes - static_cast<uint64_t>(shared_pool_.unreserved_bytes) -
           stalled_bytes_;
  }
  // What can still be reserved. That includes loans, but not those of jobs that cannot repay.
  uint64_t free_bytes() const;
  // Lanes leave those loans out of their shares too.
  void set_stalled_bytes(uint64_t bytes);

 private:
  struct Account {
    explicit Account(aggregate::SharedPool& all) : pool{0, all.max_chunk_bytes, &all} {}

    aggregate::SharedPool pool;
    uint64_t quota_bytes = 0;
  };

  Account& account_of(const Tenant& tenant);
  uint64_t charge_for(const aggregate::TreeSpec& spec, uint64_t buffers) const;

  aggregate::SharedPool shared_pool_;
  const Policy& policy_;
  aggregate::TreeTable& table_;
  Environment& environment_;
  uint64_t stalled_bytes_ = 0;
  std::map<const Tenant*, Account> accounts_;
  std::array<Account*, aggregate::TreeTable::kCapacity> account_by_id_{};  // Null if it is free.
};

}  // namespace weir::jobs
