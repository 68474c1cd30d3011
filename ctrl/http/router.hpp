// Finds and runs the handler of a request, wherever the request came from.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "ctrl/http/message.hpp"

namespace weir::api {

inline constexpr size_t kMaxBodyBytes = 64 << 10;

struct Arguments {
  std::vector<std::string> path;  // What the route's wildcards stood for, unescaped.
  std::string body;
};

struct Route {
  std::string method;
  std::string path;  // "*" stands for one segment, and a final "**" for all the rest.
  // Returns the body. Besides Error, it may throw std::invalid_argument or config::Error for a
  // bad request, and std::runtime_error where the system refused.
  std::function<std::string(const Arguments&)> handle;
  std::string content_type = kJsonType;
  bool is_privileged = false;  // Not for anonymous callers.
  size_t max_body_bytes = kMaxBodyBytes;
  bool is_public = false;  // Served without a token.
};

// On a loopback port with no token, any user of the machine may be calling.
enum class Caller : bool { kAnonymous, kTrusted };

class Router {
 public:
  explicit Router(std::vector<Route> routes) : routes_(std::move(routes)) {}

  // Thread-safe. Requests other than GET run one at a time.
  Response handle(const Request& request, Caller caller = Caller::kTrusted) const;
  size_t max_body_bytes(std::string_view path) const;
  bool is_public(std::string_view target) const;

 private:
  Response dispatch(const Request& request, Caller caller) const;

  std::vector<Route> routes_;
  mutable std::mutex changing_;
};

}  // namespace weir::api
