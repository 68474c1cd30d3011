// The C API's structs start with their own size, which is larger in a program built for a later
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
void check_size(const Struct& given, std::string_view field, std::string_view advice) {
  constexpr size_t kMostBytes = 4096;
  if (given.size < sizeof given || given.size > kMostBytes) {
    throw Error(WEIR_ERR_ARGUMENT, fmt::format("{} is {}; {}", field, given.size, advice));
  }
}

// All zeros for null.
template <typename Struct>
Struct read_sized(const Struct* given, std::string_view name, std::string_view initialiser) {
  if (given == nullptr) return {};
  check_size(*given, fmt::format("{}->size", name),
             fmt::format("start from {}, which sets it", initialiser));
  const wire::Bytes all(reinterpret_cast<const std::byte*>(given), given->size);
  const auto is_set = [](std::byte each) { return each != std::byte{0}; };
  if (std::ranges::any_of(all.subspan(sizeof *given), is_set)) {
    throw Error(WEIR_ERR_ARGUMENT, "an option is set that is newer than libweir " WEIR_VERSION);
  }
  return *given;
}

// Into `size` bytes, which have been checked.
template <typename Struct>
void write_sized(void* to, size_t size, Struct value) {
  value.size = size;
  std::memset(to, 0, size);
  wire::store(to, value);
}

}  // namespace weir::host
