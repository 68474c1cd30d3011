// Makes the queue pairs that ranks ask for, hands them to the cores, and takes them back.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/roce/table.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {

class RoceService {
 public:
  explicit RoceService(pipeline::Dataplane& dataplane)
      : dataplane_(dataplane), table_(*dataplane.queue_pairs) {}

  // A repeated request gets the same answer.
  wire::Connected connect(const aggregate::TreeSpec& tree, uint16_t child, const wire::Path& path,
                          const wire::Connect& request);
  void disconnect(uint16_t tree);

 private:
  struct Entry {
    std::unique_ptr<roce::Connection> connection;
    uint32_t attempt = 0;
  };

  struct TreeEntries {
    roce::TreeConnections published;
    std::vector<Entry> entries;  // In the same order.
  };

  TreeEntries& find_or_add(const aggregate::TreeSpec& spec);
  std::unique_ptr<roce::Connection> make(const aggregate::TreeSpec& tree, const wire::Path& path,
                                         const wire::Connect& request);
  // Destroys queue pairs that the caller has unlinked from their tree.
  void destroy(std::span<Entry> entries);

  pipeline::Dataplane& dataplane_;
  roce::Table& table_;
  std::map<uint16_t, TreeEntries> trees_;
  // By lane, how many receive buffers its queue pairs may hold. Later ones copy instead.
  std::array<uint32_t, wire::kMaxLanes> held_packets_{};
  uint32_t count_ = 0;
  uint32_t serial_ = 0;
};

}  // namespace weir::control
