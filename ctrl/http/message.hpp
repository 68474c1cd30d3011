// What the servers and clients of the management API exchange.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "dataplane/base/printable.hpp"

namespace weir::api {

inline constexpr int kVersion = 1;
inline constexpr const char* kVersionHeader = "Weir-Api-Version";
inline constexpr const char* kJsonType = "application/json";

enum class Status : int {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kWrongMethod = 405,
  kConflict = 409,
  kTooLarge = 413,
  kWrongType = 415,
  kInternal = 500,
};

struct Request {
  std::string method;
  std::string path;  // With its segments escaped.
  std::string body;
};

struct Response {
  Status status = Status::kOk;
  std::string body;
  std::string content_type = kJsonType;
};

// A request that was refused, and why.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& cause) : std::runtime_error(cause), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

Response error_response(Status status, std::string_view cause);
// The cause in an error response.
std::string cause_of(const Response& response);

// Percent-encoding of one segment of a path.
std::string escape(std::string_view segment);
std::string unescape(std::string_view segment);

}  // namespace weir::api
