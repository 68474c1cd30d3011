#include "dataplane/socket/udp_batch.hpp"

#include <netinet/udp.h>

#include "dataplane/wire/net/frame.hpp"

namespace weir {
namespace {

constexpr size_t kStagedBelowBytes = 4096;
constexpr size_t kReadBytes = 128 << 10;

template <typename Value>
void append_option(msghdr& message, int level, int type, const Value& value) {
  std::byte* const at = static_cast<std::byte*>(message.msg_control) + message.msg_controllen;
  wire::store(at, cmsghdr{CMSG_LEN(sizeof value), level, type});
  wire::store(at + CMSG_LEN(0), value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace

void SendBatch::add(const Flow& flow, wire::Bytes head, wire::Bytes tail) {
  const size_t bytes = head.size() + tail.size();
  if (bytes != 0 && bytes <= std::min(segment_bytes_, room_bytes_) && flow == flow_) {
    if (++messages_[message_count_ - 1].datagrams == 2) append_segment_size();
    room_bytes_ = bytes == segment_bytes_ ? room_bytes_ - bytes : 0;
  } else {
    begin_message(flow, bytes);
  }
  if (bytes < kStagedBelowBytes && bytes <= staging_.size()) {
    std::copy(tail.begin(), tail.end(), std::copy(head.begin(), head.end(), staging_.data()));
    append(staging_.first(bytes));
    staging_ = staging_.subspan(bytes);
  } else {
    append(head);
    append(tail);
  }
}

void SendBatch::add(const Flow& flow, const Train& train) {
  begin_message(flow, train.segment_bytes);
  append(train.bytes);
  messages_[message_count_ - 1].datagrams = train.datagrams;
  if (train.datagrams > 1) append_segment_size();
  room_bytes_ = 0;
}

void SendBatch::append_segment_size() {
  append_option(headers_[message_count_ - 1].msg_hdr, SOL_UDP, UDP_SEGMENT,
                static_cast<uint16_t>(segment_bytes_));
}

inline void SendBatch::append(wire::Bytes piece) {
  if (piece.empty()) return;
  msghdr& message = headers_[message_count_ - 1].msg_hdr;
  if (message.msg_iovlen != 0) {
    iovec& last = pieces_[piece_count_ - 1];
    if (static_cast<std::byte*>(last.iov_base) + last.iov_len == piece.data()) {
      last.iov_len += piece.size();
      return;
    }
  }
  pieces_[piece_count_++] = {const_cast<std::byte*>(piece.data()), piece.size()};
  ++message.msg_iovlen;
}

void SendBatch::begin_message(const Flow& flow, size_t segment_bytes) {
  flow_ = flow;
  segment_bytes_ = segment_bytes;
  room_bytes_ = uses_gso_ ? Train::kMaxBytes - std::min(segment_bytes, Train::kMaxBytes) : 0;
  Message& message = messages_[message_count_] = {.to = socket_address(flow.to), .datagrams = 1};
  msghdr& header = headers_[message_count_++].msg_hdr;
  header = {&message.to, sizeof message.to, &pieces_[piece_count_], 0, &message.ancillary};
  if (flow.traffic_class != 0) append_option(header, IPPROTO_IP, IP_TOS, int{flow.traffic_class});
  if (flow.from.value != 0) {
    append_option(header, IPPROTO_IP, IP_PKTINFO,
                  in_pktinfo{.ipi_spec_dst = {htonl(flow.from.value)}});
  }
}

size_t SendBatch::send(const Descriptor& socket) {
  const auto try_sending = [&] {
    return sendmmsg(socket.get(), headers_.data(), message_count_, 0);
  };
  int sent = try_sending();
  has_failed_ = sent != static_cast<int>(message_count_) && (sent >= 0 || errno != EAGAIN);
  // The error may be an ICMP message about an earlier datagram, even to another peer.
  if (sent < 0 && errno != EAGAIN && errno != ENOBUFS) sent = try_sending();
  size_t taken = 0;
  for (int index = 0; index < sent; ++index) taken += messages_[index].datagrams;
  return taken;
}

ReceiveBatch::ReceiveBatch(size_t messages)
    : messages_(std::make_unique_for_overwrite<Message[]>(messages)),
      headers_(messages),
      wanted_(messages) {
  for (size_t index = 0; index < messages; ++index) prepare(index);
}

size_t ReceiveBatch::read(const Descriptor& socket) {
  const int received = recvmmsg(socket.get(), headers_.data(), wanted_, 0, nullptr);
  has_failed_ = received < 0 && errno != EAGAIN;
  const auto count = static_cast<size_t>(std::max(received, 0));
  was_full_ = count == wanted_;
  size_t longest = 0;
  for (size_t index = 0; index < count; ++index) {
    longest = std::max<size_t>(longest, headers_[index].msg_len);
  }
  if (longest != 0) wanted_ = std::min(kReadBytes / longest, headers_.size());
  return count;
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
