// A client of the management API.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ctrl/http/message.hpp"
#include "ctrl/http/router.hpp"

namespace weir::api {

// The server cannot be reached, has closed the connection, or was silent for too long.
class NoAnswer : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Client {
 public:
  // `address` is the path of a Unix socket, or http://HOST:PORT, which alone gets the token.
  // Throws std::invalid_argument if it is neither. Each call connects anew, and leaves SIGPIPE
  // ignored.
  explicit Client(const std::string& address, const std::string& token = "",
                  std::chrono::seconds timeout = std::chrono::seconds(15));
  // Calls routes in this process.
  explicit Client(const Router& router)
      : send_([&router](const Request& request) { return router.handle(request); }) {}

  // Returns the answer's body. Throws Error if the server refused, NoAnswer, or for any other
  // cause std::runtime_error.
  std::string call(const Request& request) const;

  // Shapes a switch's port, given by name or number. A rate of 0 ends the shaping.
  void set_queue_rate(std::string_view port, uint64_t rate_bps) const;

 private:
  std::function<Response(const Request&)> send_;
};

}  // namespace weir::api
