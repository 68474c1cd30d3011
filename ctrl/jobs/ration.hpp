// Shares a table among those who ask for room in it, so that no flood fills it for the others.
#pragma once

#include <compare>
#include <cstddef>
#include <map>

#include "ctrl/jobs/policy.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::jobs {

// An address can be forged, but a tenant cannot.
struct Source {
  const Tenant* tenant = nullptr;
  wire::Ipv4 address;

  auto operator<=>(const Source&) const = default;
};

// Nobody takes more than it leaves: a tenant of the whole, and an address of its tenant's room.
class Ration {
 public:
  Ration(size_t capacity, bool has_several_tenants)
      : free_(capacity), has_several_tenants_(has_several_tenants) {}

  bool has_room_for(const Source& source) const;
  void take(const Source& source);
  void give_back(const Source& source);

 private:
  size_t free_;
  const bool has_several_tenants_;
  std::map<const Tenant*, size_t> by_tenant_;
  std::map<Source, size_t> by_source_;  // Only those that hold some.
};

}  // namespace weir::jobs
