// Loads a switch, or dpdk-testpmd, through its memif ports, and prints the rate as JSON.
//
//   memif_load aggregate SOCKET SECONDS CHUNK_BYTES   four ranks, and their sums
//   memif_load rc|uc     SOCKET SECONDS CHUNK_BYTES   the same over RoCE
//   memif_load reflect   SOCKET SECONDS CHUNK_BYTES   the same frames, sent back as they are
//   memif_load forward   SOCKET SECONDS STATIONS      64-byte frames between two ports
//   memif_load int       SOCKET SECONDS FRAME_BYTES   INT frames, which must gain a record
//   memif_load plain     SOCKET SECONDS FRAME_BYTES   the same frames, which must not
//
// To stay lighter than what it measures, it rewrites only headers, and reads few payloads.
#include <array>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/memif/prefetch.hpp"
#include "nic/transport/dpdk/device.hpp"
#include "tests/ctrl/switch/int_frame.hpp"
#include "tests/ctrl/switch/scripted_nic.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;
using host::Device;

constexpr uint16_t kRanks = 4;
constexpr uint32_t kRingSlots = host::kMemifSlots;  // After so many, each buffer has held a frame.
constexpr uint32_t kWindow = kRingSlots / 2;
constexpr uint32_t kCheckEvery = 509;
constexpr Duration kWarmUp = 300ms;

// One port's frames: sent while few enough are under way, and counted as they come.
struct Stream {
  Stream(const std::string& socket, uint32_t id) : device(host::open_memif({socket, id})) {}

  template <typename Write>
  size_t send(size_t wanted, Write write) {
    std::array<std::byte*, Device::kBurst> frames;
    std::array<uint32_t, Device::kBurst> lengths;
    const size_t count = device->reserve(std::span(frames).first(std::min(wanted, frames.size())));
    for (size_t index = 0; index < count; ++index) memif::prefetch_to_write(frames[index]);
    for (size_t index = 0; index < count; ++index) lengths[index] = write(frames[index]);
    return count == 0 ? 0 : device->commit(std::span(lengths).first(count));
  }

  template <typename Read>
  size_t receive(Read read) {
    std::array<Device::Frame, Device::kBurst> frames;
    const size_t count = device->receive(frames);
    for (size_t index = 0; index < count; ++index) read(frames[index].bytes);
    device->release();
    return count;
  }

  std::unique_ptr<Device> device;
  uint32_t sent = 0;
  uint32_t received = 0;
};

// `step` returns whether it had anything to do.
template <typename Step>
void measure(const std::vector<Stream>& streams, Duration span, Step step) {
  const auto total = [&] {
    uint64_t frames = 0;
    for (const Stream& stream : streams) frames += stream.received;
    return frames;
  };
  const auto seconds = [](Duration time) { return std::chrono::duration<double>(time).count(); };
  // Each line of input asks for one more span. The load stays until its input ends, since DPDK's
  // memif server can crash when a client goes.
  Duration warm_up = kWarmUp;
  do {
    const Time warm = Clock::now() + std::exchange(warm_up, 10ms);
    while (Clock::now() < warm) step();

    const uint64_t before = total();
    const Time start = Clock::now();
    Time now = start;
    Duration idle{};
    while (now < start + span) {
      const bool worked = step();
      const Time earlier = std::exchange(now, Clock::now());
      if (!worked) idle += now - earlier;
    }
    std::cout << R"({"frames_per_second": )"
              << static_cast<double>(total() - before) / seconds(now - start)
              << R"(, "idle_share": )" << seconds(idle) / seconds(now - start) << "}\n"
              << std::flush;
  } while (std::cin.get() == '\n');
}

void join(std::vector<Stream>& streams, std::vector<ScriptedRank>& ranks) {
  const Time deadline = Clock::now() + 10s;
  for (size_t admitted = 0; admitted < kRanks; std::this_thread::sleep_for(2ms)) {
    if (Clock::now() > deadline) throw std::runtime_error("the switch admitted no job");
    admitted = 0;
    for (size_t rank = 0; rank < kRanks; ++rank) {
      streams[rank].receive(
          [&](wire::Bytes frame) { ranks[rank].hear(frame.subspan(kDatagramOffset)); });
      if (ranks[rank].admit()) {
        ++admitted;
      } else {
        streams[rank].send(1, [&](std::byte* frame) { return ranks[rank].write_join(frame); });
      }
    }
  }
}

void connect(Stream& stream, ScriptedNic& nic) {
  for (const Time deadline = Clock::now() + 10s; !nic.is_connected();) {
    if (Clock::now() > deadline) throw std::runtime_error("the switch connected no queue pair");
    stream.send(1, [&](std::byte* frame) { return nic.write_connect(frame); });
    std::this_thread::sleep_for(2ms);
    stream.receive([&](wire::Bytes frame) { nic.hear(frame); });
  }
}

void write_gradients(const std::string& socket, Duration span, uint16_t chunk_bytes,
                     wire::Service service) {
  std::vector<Stream> streams;
  std::vector<ScriptedRank> ranks;
  std::vector<ScriptedNic> nics;
  for (uint16_t rank = 0; rank < kRanks; ++rank) {
    streams.emplace_back(socket, rank);
    ranks.emplace_back(kRanks, rank, chunk_bytes);
  }
  join(streams, ranks);
  for (uint16_t rank = 0; rank < kRanks; ++rank) {
    connect(streams[rank], nics.emplace_back(ranks[rank], service));
  }

  measure(streams, span, [&] {
    size_t work = 0;
    for (uint16_t rank = 0; rank < kRanks; ++rank) {
      Stream& stream = streams[rank];
      ScriptedNic& nic = nics[rank];
      work += stream.receive([&](wire::Bytes frame) {
        const wire::Bytes result = nic.hear(frame);
        if (result.empty() || stream.received++ % kCheckEvery != 0) return;
        if (!is_sum_of(kRanks, result) ||
            !wire::has_intact_icrc(frame.subspan(wire::link_bytes(0)))) {
          throw std::runtime_error("a sum or its ICRC is wrong");
        }
      });
      const uint32_t wanted = kWindow - (stream.sent - stream.received) + (nic.owes_ack() ? 1 : 0);
      work += stream.send(wanted, [&](std::byte* frame) {
        if (stream.sent < kRingSlots) nic.fill(frame);
        return nic.owes_ack() ? nic.write_ack(frame)
                              : nic.write_chunk(frame, stream.sent++, stream.received);
      });
    }
    return work != 0;
  });
}

void send_gradients(const std::string& socket, Duration span, uint16_t chunk_bytes,
                    bool are_summed) {
  std::vector<Stream> streams;
  std::vector<ScriptedRank> ranks;
  for (uint16_t rank = 0; rank < kRanks; ++rank) {
    streams.emplace_back(socket, rank);
    ranks.emplace_back(kRanks, rank, chunk_bytes);
  }
  if (are_summed) join(streams, ranks);

  measure(streams, span, [&] {
    size_t work = 0;
    for (uint16_t rank = 0; rank < kRanks; ++rank) {
      Stream& stream = streams[rank];
      work += stream.receive([&](wire::Bytes frame) {
        if (frame.size() != kPayloadOffset + chunk_bytes) {
          ranks[rank].hear(frame.subspan(kDatagramOffset));  // A late answer to a join.
          return;
        }
        if (are_summed && stream.received % kCheckEvery == 0 &&
            !is_sum_of(kRanks, frame.subspan(kPayloadOffset))) {
          throw std::runtime_error("a sum is wrong");
        }
        ++stream.received;
      });
      work += stream.send(kWindow - (stream.sent - stream.received), [&](std::byte* frame) {
        if (stream.sent >= kRingSlots) {
          return ranks[rank].renumber(frame, stream.sent++, stream.received);
        }
        fill_payload(frame + kPayloadOffset, chunk_bytes, rank);
        return ranks[rank].write_chunk(frame, 0, stream.sent++, stream.received);
      });
    }
    return work != 0;
  });
}

void send_short_frames(const std::string& socket, Duration span, uint32_t stations) {
  constexpr uint32_t kFrameBytes = 64;
  constexpr uint32_t kUnderWay = 224;  // Fewer than a ring holds, so that none need be dropped.
  std::vector<Stream> streams;
  streams.emplace_back(socket, 0);
  streams.emplace_back(socket, 1);
  std::this_thread::sleep_for(kWarmUp);  // DPDK's driver does not announce that a link is up.
  uint64_t chance = 1;
  const auto any_station = [&](uint8_t side) {
    chance = chance * 6364136223846793005 + 1442695040888963407;
    const uint64_t number = (chance >> 32) * (stations / 2) >> 32;
    const uint64_t bits = 2U | side << 8U | number << 16;
    return wire::load<wire::Mac>(&bits);
  };

  measure(streams, span, [&] {
    size_t work = 0;
    for (const uint8_t side : {0, 1}) {
      Stream& from = streams[side];
      Stream& to = streams[1 - side];
      work += to.receive([&](wire::Bytes frame) {
        if (wire::load<uint32_t>(&frame[kDatagramOffset]) != to.received++) {
          throw std::runtime_error("a frame was lost");
        }
      });
      work += from.send(kUnderWay - (from.sent - to.received), [&](std::byte* frame) {
        if (from.sent < kRingSlots) {
          wire::write_udp_headers(frame, {}, 9, kFrameBytes - kDatagramOffset);
        }
        wire::store(frame, any_station(1 - side));
        wire::store(frame + sizeof(wire::Mac), any_station(side));
        wire::store(frame + kDatagramOffset, from.sent++);
        return kFrameBytes;
      });
    }
    return work != 0;
  });
}

void send_int_frames(const std::string& socket, Duration span, uint32_t bytes, bool gain_a_record) {
  constexpr uint32_t kUnderWay = 224;
  const std::array<wire::Mac, 2> stations = {{{{2, 0, 0, 0, 1, 0}}, {{2, 0, 0, 0, 1, 1}}}};
  const std::array models = {int_frame(stations[1], stations[0], bytes),
                             int_frame(stations[0], stations[1], bytes)};
  const size_t expected = bytes + (gain_a_record ? kIntRecordBytes : 0);
  std::vector<Stream> streams;
  streams.emplace_back(socket, 0);
  streams.emplace_back(socket, 1);
  std::this_thread::sleep_for(kWarmUp);

  measure(streams, span, [&] {
    size_t work = 0;
    for (const uint8_t side : {0, 1}) {
      Stream& from = streams[side];
      Stream& to = streams[1 - side];
      work += to.receive([&](wire::Bytes frame) {
        if (frame.size() != expected || wire::load<wire::Mac>(frame.data()) != stations[1 - side] ||
            (to.received % kCheckEvery == 0 && !has_good_checksums(frame))) {
          throw std::runtime_error("a frame is wrong");
        }
        ++to.received;
      });
      work += from.send(kUnderWay - (from.sent - to.received), [&](std::byte* frame) {
        std::memcpy(frame, models[side].data(), from.sent++ < kRingSlots ? bytes : kDatagramOffset);
        return bytes;
      });
    }
    return work != 0;
  });
}

void run(const std::vector<std::string>& words) {
  if (words.size() != 4) throw std::runtime_error("usage: memif_load MODE SOCKET SECONDS NUMBER");
  const auto span =
      std::chrono::duration_cast<Duration>(std::chrono::duration<double>(std::stod(words[2])));
  const auto number = static_cast<uint16_t>(std::stoi(words[3]));
  if (words[0] == "forward") {
    send_short_frames(words[1], span, number);
  } else if (words[0] == "int" || words[0] == "plain") {
    send_int_frames(words[1], span, number, words[0] == "int");
  } else if (words[0] == "rc" || words[0] == "uc") {
    write_gradients(words[1], span, number,
                    words[0] == "rc" ? wire::Service::kReliable : wire::Service::kUnreliable);
  } else {
    send_gradients(words[1], span, number, words[0] == "aggregate");
  }
}

}  // namespace
}  // namespace weir::test

int main(int argc, char** argv) {
  try {
    weir::test::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "memif_load: " << error.what() << '\n';
    return 1;
  }
}
