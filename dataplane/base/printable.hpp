// Names and reasons come from the network, and end up in logs, JSON and terminals.
#pragma once

#include <string>
#include <string_view>

namespace weir {

enum class Charset : bool { kUtf8, kAscii };

// Any bytes as printable text: control characters and bytes outside the charset become \xNN.
// Such text stays as it is.
std::string as_text(std::string_view bytes, Charset charset = Charset::kUtf8);

// Two digits, in upper case.
std::string in_hex(unsigned char byte);

}  // namespace weir
