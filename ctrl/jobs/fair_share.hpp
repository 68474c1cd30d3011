// Shares a bounded table among its users, so that no flood fills it for the others.
#pragma once

#include <compare>
#include <cstddef>
#include <map>

#include "ctrl/jobs/policy.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::jobs {

// Who asks for an entry. An address can be forged, but a tenant cannot.
struct Source {
  const Tenant* tenant = nullptr;
  wire::Ipv4 address;

  auto operator<=>(const Source&) const = default;
};

// A source may take an entry only while more entries are free than it holds. With several tenants,
// its tenant's entries count as well, so that forged addresses leave room for the other tenants.
class FairShareLimiter {
 public:
  explicit FairShareLimiter(size_t capacity) : free_(capacity) {}

  void set_several_tenants(bool has_several) { has_several_tenants_ = has_several; }

  bool has_room_for(const Source& source) const {
    const size_t of_tenant = has_several_tenants_ ? held_by(source.tenant, by_tenant_) : 0;
    return held_by(source, by_source_) + of_tenant < free_;
  }

  void take(const Source& source) {
    --free_;
    ++by_tenant_[source.tenant];
    ++by_source_[source];
  }

  void release(const Source& source) {
    ++free_;
    --by_tenant_.at(source.tenant);
    if (--by_source_.at(source) == 0) by_source_.erase(source);
  }

 private:
  template <typename Key>
  static size_t held_by(const Key& key, const std::map<Key, size_t>& counts) {
    return counts.contains(key) ? counts.at(key) : 0;
  }

  size_t free_;
  bool has_several_tenants_ = false;
  std::map<const Tenant*, size_t> by_tenant_;
  std::map<Source, size_t> by_source_;  // Only the sources that hold entries.
};

}  // namespace weir::jobs
