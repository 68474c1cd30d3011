// Views of packet bytes, and access to them at any alignment.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

namespace weir::wire {

static_assert(std::endian::native == std::endian::little,
              "Weir's headers and payloads are little-endian, and are used in place");

using Bytes = std::span<const std::byte>;

template <typename T>
T load(const void* from) {
  static_assert(std::is_trivially_copyable_v<T>);
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void store(void* to, const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::memcpy(to, &value, sizeof value);
}

template <typename T>
Bytes bytes_of(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would leak memory");
  return {reinterpret_cast<const std::byte*>(&value), sizeof value};
}

}  // namespace weir::wire
