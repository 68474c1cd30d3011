// The latest report of each path, congested queue and kind of drop, in tables of bounded size.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <utility>

#include "tools/weir/collect/parsed_report.hpp"

namespace weir::collect {

// A map that evicts its least recently used entry when it is full.
template <typename Value>
class LruMap {
 public:
  static constexpr size_t kCapacity = 1024;
  using Entries = std::list<std::pair<std::string, Value>>;

  Value& touch(const std::string& key) {
    if (const auto known = index_.find(key); known != index_.end()) {
      entries_.splice(entries_.begin(), entries_, known->second);
    } else {
      if (entries_.size() == kCapacity) {
        index_.erase(entries_.back().first);
        entries_.pop_back();
      }
      entries_.emplace_front(key, Value{});
      index_[key] = entries_.begin();
    }
    return entries_.front().second;
  }

  // The latest first.
  const Entries& entries() const { return entries_; }

 private:
  Entries entries_;
  std::map<std::string, typename Entries::iterator> index_;
};

class Summary {
 public:
  explicit Summary(Names names) : names_(std::move(names)) {}

  void note_sequence(const wire::ReportGroup& group);
  void add(const ParsedReport& parsed);
  void add_malformed() { ++malformed_; }

  uint64_t reports() const { return reports_; }
  std::string totals() const;
  // Renders the latest `rows` entries of each table.
  std::string text(size_t rows) const;

 private:
  struct Row {
    uint64_t reports = 0;
    std::vector<wire::IntHop> hops;
  };

  std::string name_of(const wire::IntHop& hop) const;
  std::string text_of(const LruMap<Row>& table, size_t rows) const;

  Names names_;
  LruMap<Row> paths_;
  LruMap<Row> events_;
  LruMap<std::optional<uint32_t>> next_sequences_;  // By sender.
  uint64_t reports_ = 0;
  uint64_t lost_ = 0;
  uint64_t malformed_ = 0;
};

}  // namespace weir::collect
