// What the switch counts. Each thread has a set of its own, and any thread may read it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "dataplane/aggregate/counter.hpp"
#include "dataplane/aggregate/verdict.hpp"

namespace weir::pipeline {

using aggregate::Counter;

// docs/troubleshooting.md explains each reason. Those from kInjectedLossOut on are counted on the
// egress port, and the others on the ingress port.
#define WEIR_DROPS(X)                             \
  X(kTruncated, "truncated")                      \
  X(kOversize, "oversize")                        \
  X(kSuperFrame, "super_frame")                   \
  X(kBadDescriptor, "bad_descriptor")             \
  X(kBadSourceMac, "bad_source_mac")              \
  X(kWrongVlan, "wrong_vlan")                     \
  X(kLinkLocal, "link_local")                     \
  X(kSamePort, "same_port")                       \
  X(kNotForUs, "not_for_us")                      \
  X(kUnknownProtocol, "unknown_protocol")         \
  X(kBadArp, "bad_arp")                           \
  X(kBadIpHeader, "bad_ip_header")                \
  X(kBadIpChecksum, "bad_ip_checksum")            \
  X(kBadUdpHeader, "bad_udp_header")              \
  X(kBadUdpChecksum, "bad_udp_checksum")          \
  X(kFragment, "fragment")                        \
  X(kClosedUdpPort, "closed_udp_port")            \
  X(kMartian, "martian")                          \
  X(kTtlExceeded, "ttl_exceeded")                 \
  X(kNoRoute, "no_route")                         \
  X(kNoNeighbour, "no_neighbour")                 \
  X(kFragmentationNeeded, "fragmentation_needed") \
  X(kIcmpRateLimit, "icmp_rate_limit")            \
  X(kControlBusy, "control_busy")                 \
  X(kCoreBusy, "core_busy")                       \
  X(kNoBuffer, "no_buffer")                       \
  X(kBadRoceHeader, "bad_roce_header")            \
  X(kUnknownQueuePair, "unknown_queue_pair")      \
  X(kBadIcrc, "bad_icrc")                         \
  X(kRoceFailed, "roce_failed")                   \
  X(kRoceDuplicate, "roce_duplicate")             \
  X(kRoceOutOfSequence, "roce_out_of_sequence")   \
  X(kRoceNotReady, "roce_not_ready")              \
  X(kRoceInvalidRequest, "roce_invalid_request")  \
  X(kRoceAccessError, "roce_access_error")        \
  X(kInjectedLossIn, "injected_loss_in")          \
  X(kInjectedLossOut, "injected_loss_out")        \
  X(kRoceRingFull, "roce_ring_full")              \
  X(kTooBig, "too_big")                           \
  X(kBadInt, "bad_int")                           \
  X(kIntProbe, "int_probe")                       \
  X(kQueueFull, "queue_full")                     \
  X(kLinkDown, "link_down")                       \
  X(kPortStalled, "port_stalled")                 \
  X(kSendFailed, "send_failed")

#define WEIR_EVENTS(X)                        \
  X(kSteered, "steered")                      \
  X(kBacklogMarked, "backlog_marked")         \
  X(kFlooded, "flooded")                      \
  X(kRouted, "routed")                        \
  X(kFragmented, "fragmented")                \
  X(kChecksumFinished, "checksum_finished")   \
  X(kMacTableFull, "mac_table_full")          \
  X(kArpAnswered, "arp_answered")             \
  X(kIcmpSent, "icmp_sent")                   \
  X(kIntBegun, "int_begun")                   \
  X(kIntPushed, "int_pushed")                 \
  X(kIntEnded, "int_ended")                   \
  X(kIntNoRoom, "int_no_room")                \
  X(kIntHopsExceeded, "int_hops_exceeded")    \
  X(kIntMalformed, "int_malformed")           \
  X(kReportSent, "report_sent")               \
  X(kReportSuppressed, "report_suppressed")   \
  X(kRoceMessageIn, "roce_message_in")        \
  X(kRoceMessageOut, "roce_message_out")      \
  X(kRocePacketCopied, "roce_packet_copied")  \
  X(kRoceResent, "roce_resent")               \
  X(kCnpSent, "cnp_sent")                     \
  X(kCnpReceived, "cnp_received")             \
  X(kInjectedDuplicate, "injected_duplicate") \
  X(kInjectedReorder, "injected_reorder")

#define WEIR_CONSTANT(constant, name) constant,
#define WEIR_NAME(constant, name) name,
enum class Drop : uint8_t { WEIR_DROPS(WEIR_CONSTANT) };
enum class Event : uint8_t { WEIR_EVENTS(WEIR_CONSTANT) };
inline constexpr auto kDropNames = std::to_array<std::string_view>({WEIR_DROPS(WEIR_NAME)});
inline constexpr auto kEventNames = std::to_array<std::string_view>({WEIR_EVENTS(WEIR_NAME)});

constexpr bool is_outbound(Drop drop) { return drop >= Drop::kInjectedLossOut; }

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
