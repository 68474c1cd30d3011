// What a fuzz target is, and how it reads its input.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "dataplane/base/secret.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::fuzz {

using Buffer = std::vector<std::byte>;

struct Target {
  std::string_view name;
  // True if the input got past the first checks, as every seed must.
  bool (*run)(wire::Bytes input);
  std::vector<Buffer> (*seeds)();
};

extern const Target kFrames;
extern const Target kPackets;
extern const Target kInt;
extern const Target kRoce;
extern const Target kControl;
extern const Target kAuction;
extern const Target kShell;
extern const Target kConfig;
extern const Target kTraces;
extern const Target kReleased;
extern const Target kHost;

// Ends the program, which makes libFuzzer save the input.
[[noreturn]] inline void fail(std::string_view broken_rule) {
  std::fprintf(stderr, "fuzz: %.*s\n", static_cast<int>(broken_rule.size()), broken_rule.data());
  std::abort();
}

inline void require(bool holds, std::string_view otherwise) {
  if (!holds) fail(otherwise);
}

// Makes random_secret() start again, as it does for each input. So seeds can hold real keys.
void restart_secrets();

inline std::string as_string(wire::Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline wire::Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

// After its end it gives zeros.
class Input {
 public:
  explicit Input(wire::Bytes bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  template <typename T>
  T take() {
    std::array<std::byte, sizeof(T)> padded{};
    std::ranges::copy(next(sizeof(T)), padded.begin());
    return wire::load<T>(padded.data());
  }

  uint8_t byte() { return take<uint8_t>(); }
  uint32_t below(size_t limit) { return byte() % limit; }

  // It has an allocation of its own, so that ASan sees a read past its end.
  Buffer piece() {
    const wire::Bytes bytes = next(take<uint16_t>());
    return {bytes.begin(), bytes.end()};
  }

  wire::Bytes rest() { return next(rest_.size()); }

 private:
  wire::Bytes next(size_t size) {
    const wire::Bytes taken = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  wire::Bytes rest_;
};

// Writes what Input reads.
struct Seed : Buffer {
  template <typename... Numbers>
  Seed& bytes(Numbers... numbers) {
    (push_back(static_cast<std::byte>(numbers)), ...);
    return *this;
  }

  Seed& piece(wire::Bytes part) { return bytes(part.size(), part.size() >> 8).rest(part); }

  Seed& rest(wire::Bytes part) {
    insert(end(), part.begin(), part.end());
    return *this;
  }
};

}  // namespace weir::fuzz
