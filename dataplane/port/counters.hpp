// What the switch counts. Each thread has a set of its own, and any thread may read it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <vector>

#include "dataplane/aggregate/verdict.hpp"

namespace weir::pipeline {

// A counter has one writer, so it needs no locked instruction.
class Counter {
 public:
  void add(uint64_t amount = 1) { set(get() + amount); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_{0};
};

// docs/switch.md explains each.
enum class Drop : uint8_t {
  // Counted on the port that the packet came by:
  kTruncated,
  kOversize,
  kSuperFrame,
  kBadDescriptor,
  kBadSourceMac,
  kWrongVlan,
  kLinkLocal,
  kSamePort,
  kNotForUs,
  kUnknownProtocol,
  kBadArp,
  kBadIpHeader,
  kBadIpChecksum,
  kBadUdpHeader,
  kBadUdpChecksum,
  kFragment,
  kClosedUdpPort,
  kMartian,
  kTtlExceeded,
  kNoRoute,
  kNoNeighbour,
  kFragmentationNeeded,
  kIcmpRateLimit,
  kControlBusy,
  kCoreBusy,
  kNoBuffer,
  kBadRoceHeader,
  kUnknownQueuePair,
  kBadIcrc,
  kRoceFailed,
  kRoceDuplicate,
  kRoceOutOfSequence,
  kRoceNotReady,
  kRoceInvalidRequest,
  kRoceAccessError,
  kInjectedLossIn,
  // Counted on the port that it was to leave by:
  kInjectedLossOut,
  kRoceRingFull,
  kTooBig,
  kBadInt,
  kIntProbe,
  kQueueFull,
  kLinkDown,
  kPortStalled,
  kSendFailed,
};

inline constexpr auto kDropNames =
    std::to_array<std::string_view>({"truncated",         "oversize",
                                     "super_frame",       "bad_descriptor",
                                     "bad_source_mac",    "wrong_vlan",
                                     "link_local",        "same_port",
                                     "not_for_us",        "unknown_protocol",
                                     "bad_arp",           "bad_ip_header",
                                     "bad_ip_checksum",   "bad_udp_header",
                                     "bad_udp_checksum",  "fragment",
                                     "closed_udp_port",   "martian",
                                     "ttl_exceeded",      "no_route",
                                     "no_neighbour",      "fragmentation_needed",
                                     "icmp_rate_limit",   "control_busy",
                                     "core_busy",         "no_buffer",
                                     "bad_roce_header",   "unknown_queue_pair",
                                     "bad_icrc",          "roce_failed",
                                     "roce_duplicate",    "roce_out_of_sequence",
                                     "roce_not_ready",    "roce_invalid_request",
                                     "roce_access_error", "injected_loss_in",
                                     "injected_loss_out", "roce_ring_full",
                                     "too_big",           "bad_int",
                                     "int_probe",         "queue_full",
                                     "link_down",         "port_stalled",
                                     "send_failed"});
static_assert(kDropNames.size() == static_cast<size_t>(Drop::kSendFailed) + 1);

constexpr bool is_outbound(Drop drop) { return drop >= Drop::kInjectedLossOut; }

enum class Event : uint8_t {
  kSteered,
  kFlooded,
  kRouted,
  kFragmented,
  kChecksumFinished,
  kMacTableFull,
  kArpAnswered,
  kIcmpSent,
  kIntBegun,
  kIntPushed,
  kIntEnded,
  kIntNoRoom,
  kIntHopsExceeded,
  kIntMalformed,
  kReportSent,
  kReportSuppressed,
  kRoceMessageIn,
  kRoceMessageOut,
  kRoceResent,
  kCnpSent,
  kCnpReceived,
  kInjectedDuplicate,
  kInjectedReorder,
};

inline constexpr auto kEventNames = std::to_array<std::string_view>({"steered",
                                                                     "flooded",
                                                                     "routed",
                                                                     "fragmented",
                                                                     "checksum_finished",
                                                                     "mac_table_full",
                                                                     "arp_answered",
                                                                     "icmp_sent",
                                                                     "int_begun",
                                                                     "int_pushed",
                                                                     "int_ended",
                                                                     "int_no_room",
                                                                     "int_hops_exceeded",
                                                                     "int_malformed",
                                                                     "report_sent",
                                                                     "report_suppressed",
                                                                     "roce_message_in",
                                                                     "roce_message_out",
                                                                     "roce_resent",
                                                                     "cnp_sent",
                                                                     "cnp_received",
                                                                     "injected_duplicate",
                                                                     "injected_reorder"});
static_assert(kEventNames.size() == static_cast<size_t>(Event::kInjectedReorder) + 1);

// Aligned for the longest cache line, so that two threads never write to one.
struct alignas(128) PortCounters {
  Counter rx_packets;
  Counter rx_bytes;
  Counter tx_packets;
  Counter tx_bytes;
  Counter queue_bytes;
  Counter queue_peak_bytes;  // Management resets it.
  Counter marked;
  std::array<Counter, aggregate::kVerdictNames.size()> verdicts;
  std::array<Counter, kDropNames.size()> drops;

  void count(Drop drop, uint64_t amount = 1) { drops[static_cast<size_t>(drop)].add(amount); }
  void count(aggregate::Verdict verdict) { verdicts[static_cast<size_t>(verdict)].add(); }
};

struct alignas(128) ThreadCounters {
  std::vector<PortCounters> ports;
  std::array<Counter, kEventNames.size()> events;
  Counter busy_cycles;
  Counter sleeps;

  void count(Event event, uint64_t amount = 1) { events[static_cast<size_t>(event)].add(amount); }
};

}  // namespace weir::pipeline
