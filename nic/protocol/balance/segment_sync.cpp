#include "nic/protocol/balance/segment_sync.hpp"

#include <algorithm>

#include "nic/protocol/balance/backlogs.hpp"

namespace weir::host {
namespace {

enum Field : uint8_t { kIsWanted, kIsAlone, kLength, kFirstTree };

int32_t to_field(uint32_t chunks) { return static_cast<int32_t>(std::min(chunks, kMostBacklog)); }
uint32_t to_chunks(int32_t field) { return std::clamp<int32_t>(field, 0, kMostBacklog); }

}  // namespace

SegmentSync::SegmentSync(const State& proposal, uint32_t call_number)
    : proposal_{proposal.is_wanted ? 1 : 0, proposal.is_alone ? 1 : 0, to_field(proposal.length)},
      call_number_(call_number) {
  for (size_t tree = 0; tree < proposal.costs.size(); ++tree) {
    proposal_.push_back(proposal.costs[tree]);
    proposal_.push_back(to_field(proposal.backlogs[tree]));
  }
}

Transfer& SegmentSync::add_copy() {
  Copy& copy = copies_.emplace_back(Copy{proposal_});
  copy.transfer = sync_transfer(std::as_writable_bytes(std::span(copy.fields)));
  copy.transfer.operation.call.number = call_number_;
  return copy.transfer;
}

bool SegmentSync::has_outcome() const { return std::ranges::any_of(copies_, &Copy::is_done); }

bool SegmentSync::is_over() const { return std::ranges::all_of(copies_, &Copy::is_done); }

SegmentSync::State SegmentSync::outcome() const {
  const std::vector<int32_t>& fields = std::ranges::find_if(copies_, &Copy::is_done)->fields;
  State state{fields[kIsWanted] != 0, fields[kIsAlone] != 0, to_chunks(fields[kLength])};
  for (size_t at = kFirstTree; at < fields.size(); at += 2) {
    state.costs.push_back(fields[at]);
    state.backlogs.push_back(to_chunks(fields[at + 1]));
  }
  return state;
}

}  // namespace weir::host
