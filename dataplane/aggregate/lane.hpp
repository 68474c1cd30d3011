// One core's share of a tree: a ring of slots, and the exchanges that fill and empty it.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/aggregate/allowance.hpp"
#include "dataplane/aggregate/attendance.hpp"
#include "dataplane/aggregate/counter.hpp"
#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/aggregate/verdict.hpp"

namespace weir::aggregate {

struct LaneCounters {
  Counter bytes_in;
  Counter opened;
  Counter closed;
  Counter released;
  Counter passed;  // Slots that summed nothing, and left that to the parent.
  Counter results_resent;
  Counter chunks_requested;
};

// Sequence numbers before `oldest_` are forgotten: every rank below has said that it holds their
// results. Those from there to `first_open_` are settled. A rank sends chunk s only when it holds
// every result up to s - window, and says so in the chunk, so two windows of slots suffice. Ranks
// that a quorum lets go ahead stop at the end of those.
//
// A lane has no timers. Ranks ask about what they lack, and a lane passes up the questions that it
// cannot answer.
class alignas(128) Lane {
 public:
  // What all lanes of a tree share.
  struct Common {
    TreeSpec spec;
    std::vector<uint16_t> members;        // By rank.
    std::vector<std::atomic<bool>> gone;  // By child.
  };

  Lane(const Common& common, uint16_t index, SharedPool* pool);

  // For the owning core. The header has the tree's key and this lane's number.
  Verdict receive(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io);

  // Once no core can reach the lane.
  void release(SlotMemory& memory);

  // For any thread.
  const LaneCounters& counters() const { return counters_; }
  // Only lane 0 takes samples.
  const Punctuality& punctuality() const { return punctuality_; }
  // Whether a child has asked about a chunk that is still open, and which then lacked this one.
  bool is_stuck_on(uint16_t child) const;

 private:
  // The ring: lane.cpp.
  Slot& slot(uint32_t sequence) { return slots_[sequence & (2 * tree_.window - 1)]; }
  Verdict check_range(uint32_t sequence) const;
  void restart(uint32_t epoch, SlotMemory& memory);
  void release_allowance(Slot& slot);
  void note_closed(uint32_t sequence, SlotMemory& memory);
  void settle(uint32_t sequence, SlotMemory& memory);
  void release_before(uint32_t end, SlotMemory& memory);
  wire::Header header_for(wire::Type type, uint32_t sequence) const;
  void address(wire::Header& header, uint16_t child) const;
  uint16_t child_above(uint16_t member) const;
  uint32_t bytes_from(Members members, const wire::Chunk& chunk, uint8_t flags) const;
  uint32_t bytes_to(Members members, const wire::Chunk& chunk, uint8_t flags) const;

  // Towards the children: lane_children.cpp.
  Verdict contribute(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io);
  Verdict open(Slot& slot, const wire::Header& header, const wire::Chunk& chunk, wire::Bytes body,
               LaneIo& io);
  Verdict refuse(const Slot& slot, const wire::Header& header, LaneIo& io) const;
  Fault mismatch(const Slot& slot, const wire::Header& header) const;
  void note_arrival(Slot& slot, const wire::Header& header, LaneIo& io);
  void request_skipped(uint16_t child, uint32_t sequence, LaneIo& io);
  Verdict answer(const wire::Header& header, wire::Bytes body, LaneIo& io);
  bool resend_result(uint32_t sequence, uint16_t child, LaneIo& io);
  void note_parents_wait(wire::Report& report) const;
  void note_wait(uint32_t sequence, wire::Report& report, LaneIo& io);
  void summon(LaneIo& io);
  void send_results(uint32_t sequence, uint8_t for_last_child, LaneIo& io);
  void send_result(wire::Header& header, uint16_t child, uint8_t flags, LaneIo& io);
  wire::Header result_header(uint32_t sequence);
  void send_report(const wire::Report& report, uint16_t child, uint32_t base, uint8_t flags,
                   LaneIo& io) const;
  void send_receipt(wire::Header receipt, uint16_t child, bool marked, LaneIo& io) const;

  // Between the root and single ranks: lane_quorum.cpp.
  Verdict from_member(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io);
  Verdict on_probe(const wire::Header& header, LaneIo& io);
  void excuse(Slot& opened, wire::Bytes body);
  bool has_same_terms(const Slot& roll, const wire::Header& header, wire::Bytes body,
                      LaneIo& io) const;
  void note_answer(Slot& roll, const wire::Header& header, wire::Bytes body, LaneIo& io);
  bool ends_roll_call(Slot& roll, const wire::Header& header, wire::Bytes body,
                      bool is_first) const;
  void close_roll_call(const wire::Header& header, wire::Bytes body, LaneIo& io);
  Verdict to_member(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io);
  void send_direct(uint32_t sequence, uint16_t member, uint8_t flags, LaneIo& io);
  void send_hold(const wire::Report& wait, const wire::Header& asked, LaneIo& io) const;

  // Towards the parent: lane_parent.cpp.
  wire::Header upward(wire::Header header) const;
  void forward(uint32_t sequence, uint8_t flags, LaneIo& io);
  void pass_on(const wire::Header& header, wire::Bytes payload, bool marked, LaneIo& io) const;
  void ask_parent(const wire::Header& asked, const wire::ChunkSet& chunks, LaneIo& io);
  Verdict from_parent(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io);
  Verdict on_result(const wire::Header& header, wire::Bytes payload, bool marked, LaneIo& io);
  Verdict on_report(const wire::Header& header, wire::Bytes body, LaneIo& io);
  Verdict on_receipt(const wire::Header& header, bool marked, LaneIo& io);
  bool is_cut_off() const;

  const Common& common_;
  const TreeSpec& tree_;
  const Members below_;
  const uint16_t index_;
  const uint32_t roster_bytes_;
  std::vector<wire::Path> paths_;  // By child, to its port for this lane.
  wire::Path parent_path_;
  Allowance allowance_;

  uint32_t epoch_ = 0;
  uint32_t oldest_ = 0;
  uint32_t first_open_ = 0;
  uint32_t held_by_all_ = 0;  // The root's oldest_, as last heard.
  uint32_t closings_ = 0;     // Lets a child show that a result is lost, and not on its way.

  std::vector<uint64_t> member_words_;
  std::vector<Buffer> early_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> expected_;    // By child: the sequence number after its highest.
  std::vector<uint32_t> passed_end_;  // By child: and after its highest that went on unsummed.
  std::vector<bool> keeps_results_;   // By child.
  Attendance attendance_;
  Punctuality punctuality_;

  struct Uplink {
    uint32_t forwards = 0;  // Of sums, and of chunks that pass.
    uint32_t next = 0;      // The sequence number after the highest that went up.
    uint32_t closings_seen = 0;
    uint32_t unanswered = 0;  // Children's questions, since the parent was last heard.
    bool is_cut_off = false;  // Further up.
    uint16_t waiting_for = wire::kEveryRank;
    uint16_t waiting_count = 0;
  } uplink_;

  LaneCounters counters_;
  uint32_t stuck_sequence_ = 0;
  std::atomic<bool> stuck_{false};
  std::vector<std::atomic<bool>> stuck_on_;
};

}  // namespace weir::aggregate
