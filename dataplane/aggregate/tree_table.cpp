#include "dataplane/aggregate/tree_table.hpp"

#include "dataplane/aggregate/intake.hpp"
#include "dataplane/aggregate/tree.hpp"

namespace weir::aggregate {

void TreeTable::publish(Tree& tree) {
  trees_[tree.spec().id].store(&tree, std::memory_order_release);
  ++count_;
}

void TreeTable::withdraw(const Tree& tree) {
  trees_[tree.spec().id].store(nullptr, std::memory_order_release);
  --count_;
}

Verdict TreeTable::find(uint16_t lane, const wire::Header& header, Lane*& found) const {
  const Tree* tree =
      header.tree < kCapacity ? trees_[header.tree].load(std::memory_order_acquire) : nullptr;
  if (tree == nullptr) return Verdict::kUnknownJob;
  const wire::TreeParams& params = tree->spec().params;
  if (header.key != params.key) return Verdict::kWrongKey;
  if (header.version != params.version) return Verdict::kWrongVersion;
  if (header.lane != lane || lane >= params.lanes) return Verdict::kWrongLane;
  found = tree->lanes()[lane].get();
  return Verdict::kTaken;
}

Verdict TreeTable::receive(uint16_t lane, const wire::Path& source, wire::Bytes datagram,
                           bool marked, LaneIo& io) const {
  Intake intake(*this, lane, io);
  const Verdict verdict = intake.receive(source, datagram, marked);
  intake.flush();
  return verdict;
}

}  // namespace weir::aggregate
