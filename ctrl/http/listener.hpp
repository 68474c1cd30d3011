// The sockets on which a management server listens.
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include <optional>
#include <string>
#include <system_error>

#include "ctrl/config/switch_config.hpp"
#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::api {

// A Unix socket that only its owner can use. A stale one from a crash is replaced.
class UnixListener {
 public:
  explicit UnixListener(std::string path);
  UnixListener(UnixListener&&) = default;
  ~UnixListener();

  int descriptor() const { return socket_.get(); }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Descriptor socket_;
  ino_t inode_ = 0;
};

class TcpListener {
 public:
  explicit TcpListener(wire::Endpoint endpoint);

  int descriptor() const { return socket_.get(); }
  // Shows the port that the kernel chose, if port 0 was asked for.
  std::string url() const { return "http://" + wire::to_string(endpoint_); }

 private:
  wire::Endpoint endpoint_;
  Descriptor socket_;
};

// Open these before the ports: a second switch of one name then fails without disturbing the first.
struct Listeners {
  explicit Listeners(const config::Management& management);

  // As in "/run/weir/weir.sock and http://127.0.0.1:9480". Empty if there are none.
  std::string describe() const;

  std::optional<UnixListener> local;
  std::optional<TcpListener> network;
  std::string token;  // Required of requests over TCP.
};

// Throws if the path is too long.
sockaddr_un unix_address(const std::string& path);
// Why a Unix socket takes no connection, or no error if it does.
std::error_code try_connect(const std::string& path);

}  // namespace weir::api
