#include "dataplane/forward/lookup_table.hpp"

#include <rte_errno.h>
#include <rte_hash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <vector>

#include "dataplane/base/text.hpp"
#include "dataplane/forward/rcu.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::forward {
namespace {

static_assert(LookupTable::kMaxBatch <= RTE_HASH_LOOKUP_BULK_MAX);

uint32_t hash_of(uint64_t key) {
  key *= 0x9e3779b97f4a7c15;
  return static_cast<uint32_t>((key ^ key >> 32) * 0xd6e8feb86659fd93 >> 32);
}

uint32_t hash_key(const void* key, uint32_t /*bytes*/, uint32_t /*seed*/) {
  return hash_of(wire::load<uint64_t>(key));
}

// Without this comparator, rte_hash calls memcmp for a key of this size.
int compare_keys(const void* one, const void* other, size_t /*bytes*/) {
  return static_cast<int>(wire::load<uint64_t>(one) != wire::load<uint64_t>(other));
}

rte_hash* create(const char* name, uint32_t capacity) {
  // At half full, a cuckoo table does not refuse a key.
  const rte_hash_parameters parameters{.name = name,
                                       .entries = std::max(2 * capacity, 64U),
                                       .key_len = sizeof(uint64_t),
                                       .hash_func = hash_key,
                                       .socket_id = SOCKET_ID_ANY,
                                       .extra_flag = RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF};
  rte_hash* const hash = rte_hash_create(&parameters);
  if (hash == nullptr) {
    throw std::runtime_error(
        fmt::format("cannot make a table of {} {}: {}", capacity, name, rte_strerror(rte_errno)));
  }
  rte_hash_set_cmp_func(hash, compare_keys);
  return hash;
}

}  // namespace

LookupTable::LookupTable(const char* name, uint32_t capacity, Rcu& rcu)
    : hash_(create(name, capacity)), rcu_(rcu) {}

LookupTable::~LookupTable() { rte_hash_free(hash_); }

uint64_t LookupTable::find(uint64_t key) const {
  void* value = nullptr;
  if (rte_hash_lookup_with_hash_data(hash_, &key, hash_of(key), &value) < 0) return kMissing;
  return std::bit_cast<uint64_t>(value);
}

void LookupTable::find(std::span<const uint64_t> keys, uint64_t* values) const {
  if (keys.empty()) return;
  std::array<const void*, kMaxBatch> pointers;
  std::array<hash_sig_t, kMaxBatch> hashes;
  std::array<void*, kMaxBatch> found;
  for (size_t index = 0; index < keys.size(); ++index) {
    pointers[index] = &keys[index];
    hashes[index] = hash_of(keys[index]);
  }
  uint64_t hits = 0;
  rte_hash_lookup_with_hash_bulk_data(hash_, pointers.data(), hashes.data(),
                                      static_cast<uint32_t>(keys.size()), &hits, found.data());
  for (size_t index = 0; index < keys.size(); ++index) {
    values[index] = (hits >> index & 1) != 0 ? std::bit_cast<uint64_t>(found[index]) : kMissing;
  }
}

bool LookupTable::insert(uint64_t key, uint64_t value) {
  return rte_hash_add_key_data(hash_, &key, std::bit_cast<void*>(value)) == 0;
}

void LookupTable::erase(std::span<const uint64_t> keys) {
  if (keys.empty()) return;
  std::vector<int32_t> positions;
  for (const uint64_t& key : keys) positions.push_back(rte_hash_del_key(hash_, &key));
  rcu_.synchronize();
  for (const int32_t position : positions) {
    if (position >= 0) rte_hash_free_key_with_position(hash_, position);
  }
}

}  // namespace weir::forward
