#include "ctrl/http/message.hpp"

#include <nlohmann/json.hpp>

#include <cctype>
#include <charconv>

#include "dataplane/base/text.hpp"

namespace weir::api {

Response error_response(Status status, std::string_view cause) {
  return {status, nlohmann::json{{"error", as_text(cause)}}.dump() + "\n"};
}

std::string cause_of(const Response& response) {
  // A cause is short, and a longer body is not worth the memory that parsing it takes.
  constexpr size_t kMaxCauseBytes = 256 << 10;
  const auto body = nlohmann::json::parse(response.body.substr(0, kMaxCauseBytes), nullptr, false);
  const auto cause = body.find("error");
  if (cause != body.end() && cause->is_string()) return as_text(cause->get<std::string>());
  return fmt::format("HTTP status {}", static_cast<int>(response.status));
}

std::string escape(std::string_view segment) {
  std::string escaped;
  for (const unsigned char c : segment) {
    const bool is_plain = std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
    escaped += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

std::string unescape(std::string_view segment) {
  std::string bytes;
  for (size_t at = 0; at < segment.size(); ++at) {
    auto byte = static_cast<unsigned char>(segment[at]);
    if (byte == '%') {
      const std::string_view digits = segment.substr(at + 1, 2);
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      if (end - digits.data() != 2) {
        throw Error(Status::kBadRequest, "a % in the path needs two hexadecimal digits");
      }
      at += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace weir::api
