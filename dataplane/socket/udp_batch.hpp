// Turns the switch's own UDP frames into the arguments of one sendmmsg call, copying no payload.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <span>

#include "dataplane/port/port.hpp"

namespace weir::pipeline {

class SendBatch {
 public:
  // Brings each peer's frames together, in their order, so that they can leave as a train.
  static void group_by_peer(std::span<rte_mbuf*> frames);

  // Takes frames from the front while they have the same source port. If `segments`, equal frames
  // for one peer make one message, which the kernel or the NIC cuts up (UDP GSO).
  SendBatch(std::span<rte_mbuf* const> frames, bool segments, bool names_source);
  SendBatch(const SendBatch&) = delete;
  SendBatch& operator=(const SendBatch&) = delete;

  uint16_t source_port() const { return source_port_; }
  mmsghdr* messages() { return headers_.data(); }
  uint32_t size() const { return size_; }
  uint32_t frames_in(uint32_t messages) const { return messages_[messages - 1].frames_so_far; }

 private:
  struct Message {
    sockaddr_in to;
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(uint16_t)) +
                                               CMSG_SPACE(sizeof(in_pktinfo))> ancillary;
    uint32_t frames_so_far;
  };

  void add(std::span<rte_mbuf* const> train, bool names_source);

  uint16_t source_port_;
  uint32_t size_ = 0;
  size_t pieces_used_ = 0;
  std::array<mmsghdr, kTxBurst> headers_;
  std::array<Message, kTxBurst> messages_;
  std::array<iovec, size_t{2} * kTxBurst> pieces_;
};

}  // namespace weir::pipeline
