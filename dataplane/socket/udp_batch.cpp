#include "dataplane/socket/udp_batch.hpp"

#include <netinet/udp.h>

#include "dataplane/wire/net/frame.hpp"

namespace weir {
namespace {

constexpr size_t kMaxGsoBytes = 65000;

template <typename Value>
void append_option(msghdr& message, int level, int type, const Value& value) {
  std::byte* const at = static_cast<std::byte*>(message.msg_control) + message.msg_controllen;
  wire::store(at, cmsghdr{CMSG_LEN(sizeof value), level, type});
  wire::store(at + CMSG_LEN(0), value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace

void SendBatch::add(const Flow& flow, wire::Bytes head, wire::Bytes tail) {
  iovec* const pieces = &pieces_[2 * datagram_count_++];
  pieces[0] = {const_cast<std::byte*>(head.data()), head.size()};
  pieces[1] = {const_cast<std::byte*>(tail.data()), tail.size()};
  const size_t bytes = head.size() + tail.size();
  if (bytes != 0 && bytes <= std::min(segment_bytes_, room_bytes_) && flow == flow_) {
    msghdr& last = headers_[message_count_ - 1].msg_hdr;
    if (last.msg_iovlen == 2) {
      append_option(last, SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(segment_bytes_));
    }
    last.msg_iovlen += 2;
    room_bytes_ = bytes == segment_bytes_ ? room_bytes_ - bytes : 0;
    return;
  }

  flow_ = flow;
  segment_bytes_ = bytes;
  room_bytes_ = uses_gso_ ? kMaxGsoBytes - std::min(bytes, kMaxGsoBytes) : 0;
  Message& message = messages_[message_count_] = {socket_address(flow.to)};
  msghdr& header = headers_[message_count_++].msg_hdr;
  header = {&message.to, sizeof message.to, pieces, 2, &message.ancillary};
  if (flow.traffic_class != 0) append_option(header, IPPROTO_IP, IP_TOS, int{flow.traffic_class});
  if (flow.from.value != 0) {
    append_option(header, IPPROTO_IP, IP_PKTINFO,
                  in_pktinfo{.ipi_spec_dst = {htonl(flow.from.value)}});
  }
}

size_t SendBatch::send(const Descriptor& socket) {
  const int sent = sendmmsg(socket.get(), headers_.data(), message_count_, 0);
  size_t taken = 0;
  for (int index = 0; index < sent; ++index) taken += headers_[index].msg_hdr.msg_iovlen / 2;
  return taken;
}

ReceiveBatch::ReceiveBatch(size_t messages)
    : messages_(std::make_unique_for_overwrite<Message[]>(messages)), headers_(messages) {
  for (size_t index = 0; index < messages; ++index) prepare(index);
}

void ReceiveBatch::prepare(size_t index) {
  auto& [data, ancillary, from, whole] = messages_[index];
  whole = {data.data(), data.size()};
  headers_[index].msg_hdr = {&from, sizeof from, &whole, 1, &ancillary, sizeof ancillary};
}

ReceiveBatch::Source ReceiveBatch::parse(size_t index, size_t& segment_bytes) {
  const sockaddr_in& from = messages_[index].from;
  Source source{{{ntohl(from.sin_addr.s_addr)}, ntohs(from.sin_port)}};
  msghdr* const header = &headers_[index].msg_hdr;
  for (cmsghdr* item = CMSG_FIRSTHDR(header); item != nullptr; item = CMSG_NXTHDR(header, item)) {
    if (item->cmsg_level == SOL_UDP && item->cmsg_type == UDP_GRO) {
      if (const int bytes = wire::load<int>(CMSG_DATA(item)); bytes > 0) segment_bytes = bytes;
    } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_TOS) {
      source.marked = (*CMSG_DATA(item) & wire::kEcnMask) == wire::kEcnMarked;
    } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO) {
      source.to = {ntohl(wire::load<in_pktinfo>(CMSG_DATA(item)).ipi_spec_dst.s_addr)};
    }
  }
  prepare(index);
  return source;
}

}  // namespace weir
