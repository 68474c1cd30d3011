// Which of a job's ranks share a host, as one of them sees it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace weir::host::shm {

// Hosts are numbered in the order of their first ranks, and a host's members in that of their
// ranks.
class Hosts {
 public:
  // `ids` has a value for each rank, which is equal for the ranks of one host.
  Hosts(std::span<const uint64_t> ids, uint16_t rank) : rank_(rank) {
    std::map<uint64_t, uint16_t> numbers;
    for (const uint64_t id : ids) {
      const uint16_t host = numbers.try_emplace(id, numbers.size()).first->second;
      ranks_.resize(numbers.size());
      if (host_of_.size() == rank) member_ = ranks_[host].size();
      ranks_[host].push_back(host_of_.size());
      host_of_.push_back(host);
      most_members_ = std::max<uint16_t>(most_members_, ranks_[host].size());
    }
  }

  uint16_t world() const { return host_of_.size(); }
  uint16_t count() const { return ranks_.size(); }
  bool is_single() const { return count() == 1; }
  uint16_t most_members() const { return most_members_; }
  bool are_equal() const { return most_members_ * count() == world(); }
  uint16_t host_of(uint16_t rank) const { return host_of_[rank]; }
  const std::vector<uint16_t>& ranks_on(uint16_t host) const { return ranks_[host]; }

  uint16_t rank() const { return rank_; }
  uint16_t own() const { return host_of(rank_); }
  // This rank's number on its host. Member 0 is the host's first rank.
  uint16_t member() const { return member_; }
  uint16_t members() const { return ranks_[own()].size(); }
  uint16_t rank_of(uint16_t member) const { return ranks_[own()][member]; }

 private:
  uint16_t rank_;
  uint16_t member_ = 0;
  uint16_t most_members_ = 0;
  std::vector<uint16_t> host_of_;             // By rank.
  std::vector<std::vector<uint16_t>> ranks_;  // By host.
};

}  // namespace weir::host::shm
