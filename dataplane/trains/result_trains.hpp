// A batch of results as GSO trains, for a kernel socket.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "dataplane/aggregate/result_batch.hpp"
#include "dataplane/socket/udp_batch.hpp"

namespace weir {

// The kernel copies one contiguous train much faster than a header and a payload for each packet.
// So a child's datagrams are laid out end to end. The next child mostly gets the same payloads,
// which then stay where they are, and only its headers are written.
class ResultTrains {
 public:
  // Call it before the first make() of each batch.
  void begin_batch() { datagrams_ = 0; }

  // The trains last until the next call. `hop` is the sender's own stamp, or null.
  std::span<const Train> make(aggregate::ResultBatch& batch, uint16_t child,
                              const wire::Telemetry* hop) {
    size_t in_place = std::exchange(datagrams_, 0);
    size_t train_count = 0;
    std::byte* to = layout_->bytes.data();
    longest_ = 0;
    batch.for_child(
        child, hop, [&](size_t index, const wire::Header& header, uint32_t payload_bytes) {
          const Content content{static_cast<uint16_t>(index), header.left_out, payload_bytes};
          if (datagrams_ >= in_place || contents_[datagrams_] != content) {
            in_place = 0;
            // GCC 12 makes a slow loop of std::ranges::copy from constant bytes.
            std::copy_n(batch.payload(index).data(), payload_bytes, to + wire::kHeaderBytes);
          }
          contents_[datagrams_++] = content;
          wire::encode(header, to);
          const wire::Bytes datagram(to, wire::kHeaderBytes + payload_bytes);
          to += datagram.size();
          if (train_count == 0 || !trains_[train_count - 1].extend(datagram)) {
            trains_[train_count++] = {datagram};
            longest_ = std::max(longest_, datagram.size());
          }
        });
    return std::span(trains_).first(train_count);
  }

  // These describe the last make().
  size_t datagrams() const { return datagrams_; }
  size_t longest_datagram() const { return longest_; }
  size_t first_result_in(size_t datagram) const {
    return contents_[datagram].result - contents_[datagram].left_out;
  }

 private:
  static constexpr size_t kMaxResults = aggregate::ResultBatch::kMaxResults;
  static_assert(wire::kHeaderBytes + wire::kMaxChunkBytes <= Train::kMaxBytes);
  struct alignas(64) Layout {
    std::array<std::byte, aggregate::ResultBatch::kMaxBytes> bytes;
  };
  struct Content {
    uint16_t result;
    uint16_t left_out;
    uint32_t payload_bytes;
    bool operator==(const Content&) const = default;
  };

  size_t datagrams_ = 0;
  size_t longest_ = 0;
  std::array<Content, kMaxResults> contents_{};  // By datagram.
  std::array<Train, kMaxResults> trains_;
  std::unique_ptr<Layout> layout_ = std::make_unique_for_overwrite<Layout>();
};

}  // namespace weir
