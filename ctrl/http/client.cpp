#include "ctrl/http/client.hpp"

#include <httplib.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <csignal>
#include <optional>
#include <system_error>

#include "ctrl/http/listener.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {
namespace {

constexpr std::string_view kScheme = "http://";
constexpr auto kConnectTimeout = std::chrono::seconds(5);

struct Peer {
  std::string address;
  std::string host;         // Or the socket's path.
  std::optional<int> port;  // None for a Unix socket.
  std::string token;
  std::chrono::seconds timeout{};
};

Peer parse_peer(const std::string& address, const std::string& token) {
  if (address.find("://") == std::string::npos) return {.address = address, .host = address};
  std::string_view rest = address;
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t colon = rest.rfind(':');
  const char* const end = rest.data() + rest.size();
  uint16_t port = 0;
  if (!rest.starts_with(kScheme) || colon <= kScheme.size() ||
      std::from_chars(rest.data() + colon + 1, end, port).ptr != end || port == 0) {
    throw std::invalid_argument(fmt::format("'{}' is not like http://HOST:PORT", as_text(address)));
  }
  if (as_text(token) != token) throw std::invalid_argument("the token has unprintable characters");
  return {address, address.substr(kScheme.size(), colon - kScheme.size()), port, token};
}

std::string explain(const Peer& peer, httplib::Error error) {
  if (error != httplib::Error::Connection && error != httplib::Error::ConnectionTimeout) {
    return fmt::format("no answer from {}: it closed the connection, or was silent for {}",
                       peer.address, in_seconds(peer.timeout));
  }
  const std::error_code cause = peer.port ? std::error_code() : try_connect(peer.host);
  const std::string start = "cannot connect to " + peer.address + (cause ? ": " : "");
  if (cause == std::errc::permission_denied) return start + "only its owner and root may";
  return start + (cause ? cause.message() : "") + "; is it running?";
}

Response exchange(const Peer& peer, const Request& request) {
  httplib::Client connection(peer.host, peer.port.value_or(80));
  connection.set_connection_timeout(std::min(kConnectTimeout, peer.timeout));
  connection.set_read_timeout(peer.timeout);
  connection.set_write_timeout(peer.timeout);

  httplib::Request sent;
  sent.method = request.method;
  sent.path = request.path;
  sent.body = request.body;
  if (!request.body.empty()) sent.set_header("Content-Type", kJsonType);
  if (!peer.token.empty()) sent.set_header("Authorization", "Bearer " + peer.token);
  if (!peer.port) {
    connection.set_address_family(AF_UNIX);
    sent.set_header("Host", "localhost");
  }

  // A server that hangs up must be an error, not the end of this process.
  std::signal(SIGPIPE, SIG_IGN);
  const httplib::Result result = connection.send(sent);
  if (!result) throw std::runtime_error(explain(peer, result.error()));

  const std::string version = result->get_header_value(kVersionHeader);
  if (version.empty()) throw std::runtime_error(peer.address + " is not Weir's management API");
  if (version != std::to_string(kVersion)) {
    throw std::runtime_error(
        fmt::format("{} speaks version {} of the management API, and this program version {}",
                    peer.address, as_text(version), kVersion));
  }
  return {static_cast<Status>(result->status), result->body};
}

}  // namespace

Client::Client(const std::string& address, const std::string& token, std::chrono::seconds timeout) {
  Peer peer = parse_peer(address, token);
  peer.timeout = timeout;
  send_ = [peer](const Request& request) { return exchange(peer, request); };
}

std::string Client::call(const Request& request) const {
  Response response = send_(request);
  if (response.status != Status::kOk) throw Error(response.status, cause_of(response));
  return std::move(response.body);
}

void Client::set_queue_rate(std::string_view port, uint64_t rate_bps) const {
  call({"PATCH", "/v1/ports/" + escape(port) + "/queue",
        fmt::format("{{\"rate_bps\":{}}}", rate_bps)});
}

}  // namespace weir::api
