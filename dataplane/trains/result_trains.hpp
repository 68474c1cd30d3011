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
// So a batch's payloads are laid out once, with gaps, and each child's headers fill the gaps in
// turn.
class ResultTrains {
 public:
  // Call it before the first make() of each batch.
  void begin_batch() { is_laid_out_ = false; }

  // The trains last until the next call. `hop` is the sender's own stamp, or null.
  std::span<const Train> make(aggregate::ResultBatch& batch, uint16_t child,
                              const wire::Telemetry* hop) {
    if (!std::exchange(is_laid_out_, true)) lay_out(batch);
    size_t train_count = 0;
    datagrams_ = longest_ = 0;
    batch.for_child(child, [&](size_t index, wire::Header& header, uint32_t payload_bytes) {
      if (hop != nullptr && wire::is_worse(*hop, header.telemetry)) header.telemetry = *hop;
      wire::encode(header, places_[index]);
      const wire::Bytes datagram(places_[index], wire::kHeaderBytes + payload_bytes);
      if (train_count == 0 || !extend(trains_[train_count - 1], datagram)) {
        trains_[train_count++] = {datagram, 1};
        longest_ = std::max(longest_, datagram.size());
      }
      indices_[datagrams_++] = static_cast<uint16_t>(index);
    });
    return std::span(trains_).first(train_count);
  }

  // These describe the last make().
  size_t datagrams() const { return datagrams_; }
  size_t longest_datagram() const { return longest_; }
  size_t result_in(size_t datagram) const { return indices_[datagram]; }

 private:
  static constexpr size_t kMaxResults = aggregate::ResultBatch::kMaxResults;
  static_assert(wire::kHeaderBytes + wire::kMaxChunkBytes <= Train::kMaxBytes);
  struct alignas(64) Layout {
    std::array<std::byte, aggregate::ResultBatch::kMaxBytes> bytes;
  };

  static bool extend(Train& train, wire::Bytes datagram) {
    const size_t bytes = train.bytes.size();
    if (train.bytes.data() + bytes != datagram.data() ||
        datagram.size() * train.datagrams != bytes || train.datagrams == Train::kMaxDatagrams ||
        bytes + datagram.size() > Train::kMaxBytes) {
      return false;
    }
    train = {{train.bytes.data(), bytes + datagram.size()}, train.datagrams + 1};
    return true;
  }

  void lay_out(const aggregate::ResultBatch& batch) {
    std::byte* to = layout_->bytes.data();
    for (size_t index = 0; index < batch.size(); ++index) {
      const wire::Bytes payload = batch.payload(index);
      places_[index] = to;
      to = std::copy(payload.begin(), payload.end(), to + wire::kHeaderBytes);
    }
  }

  bool is_laid_out_ = false;
  size_t datagrams_ = 0;
  size_t longest_ = 0;
  std::array<std::byte*, kMaxResults> places_{};  // Of the headers, by result.
  std::array<uint16_t, kMaxResults> indices_{};   // Of the results, by datagram.
  std::array<Train, kMaxResults> trains_;         // One child's.
  std::unique_ptr<Layout> layout_ = std::make_unique_for_overwrite<Layout>();
};

}  // namespace weir
