// The C API's structs start with their own size, which differs in a program built for another
// release. These throw Error.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/bytes.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {

template <typename Struct>
void check_size(const Struct& given, std::string_view field, std::string_view advice,
                size_t least = sizeof(Struct)) {
  constexpr size_t kMostBytes = 4096;
  if (given.size < least || given.size > kMostBytes) {
    throw Error(WEIR_ERR_ARGUMENT, fmt::format("{} is {}; {}", field, given.size, advice));
  }
}

// All zeros for null, and for the fields that were added after the first `least` bytes, if the
// caller's struct lacks them.
template <typename Struct>
Struct read_sized(const Struct* given, std::string_view name, std::string_view initialiser,
                  size_t least = sizeof(Struct)) {
  Struct known{};
  if (given == nullptr) return known;
  check_size(*given, fmt::format("{}->size", name),
             fmt::format("start from {}, which sets it", initialiser), least);
  const wire::Bytes all(reinterpret_cast<const std::byte*>(given), given->size);
  const size_t known_bytes = std::min(all.size(), sizeof known);
  const auto is_set = [](std::byte each) { return each != std::byte{0}; };
  if (std::ranges::any_of(all.subspan(known_bytes), is_set)) {
    throw Error(WEIR_ERR_ARGUMENT, "an option is set that is newer than libweir " WEIR_VERSION);
  }
  std::memcpy(&known, given, known_bytes);
  return known;
}

// Into `size` bytes, which have been checked. A struct shorter than ours gets the first `least`.
template <typename Struct>
void write_sized(void* to, size_t size, Struct value, size_t least = sizeof(Struct)) {
  value.size = size;
  std::memset(to, 0, size);
  std::memcpy(to, &value, size < sizeof value ? least : sizeof value);
}

}  // namespace weir::host
