#include "dataplane/base/printable.hpp"

#include <array>
#include <bit>
#include <cstdint>

namespace weir {
namespace {

// The length of the UTF-8 sequence at the start, or 0 if it is malformed or a control character.
size_t printable_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const unsigned char next : bytes.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 3> kLeast = {0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length - 2] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::string in_hex(unsigned char byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  return {kDigits[byte / 16], kDigits[byte % 16]};
}

std::string as_text(std::string_view bytes, Charset charset) {
  std::string text;
  while (!bytes.empty()) {
    const size_t length = printable_length(bytes);
    const bool is_kept = length == 1 || (length > 1 && charset == Charset::kUtf8);
    text += is_kept ? std::string(bytes.substr(0, length)) : "\\x" + in_hex(bytes[0]);
    bytes.remove_prefix(is_kept ? length : 1);
  }
  return text;
}

}  // namespace weir
