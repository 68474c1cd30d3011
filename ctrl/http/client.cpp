#include "ctrl/http/client.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <csignal>
#include <optional>

#include "ctrl/http/connection.hpp"
#include "ctrl/http/listener.hpp"
#include "dataplane/base/text.hpp"

#include <boost/asio/ip/tcp.hpp>

namespace weir::api {
namespace {

constexpr std::string_view kScheme = "http://";
constexpr auto kConnectTimeout = std::chrono::seconds(5);
constexpr size_t kMaxAnswerBytes = size_t{1} << 30;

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

void connect_to(const Peer& peer, asio::io_context& io, Connection& connection) {
  connection.expire_after(std::min(kConnectTimeout, peer.timeout));
  ErrorCode error;
  if (peer.port) {
    for (const auto& found : asio::ip::basic_resolver<asio::ip::tcp, Executor>(io).resolve(
             peer.host, std::to_string(*peer.port), error)) {
      connection.socket().close();
      error = connection.connect(found.endpoint());
      if (!error) return;
    }
    throw std::runtime_error("cannot connect to " + peer.address + "; is it running?");
  }
  const sockaddr_un address = unix_address(peer.host);
  error = connection.connect({&address, sizeof address});
  if (!error) return;
  throw std::runtime_error(fmt::format("cannot connect to {}: {}", peer.address,
                                       error == asio::error::access_denied
                                           ? "only its owner and root may"
                                           : error.message() + "; is it running?"));
}

Response call_peer(const Peer& peer, const Request& request) {
  // `weir cli | head` must run its whole script.
  std::signal(SIGPIPE, SIG_IGN);
  asio::io_context io;
  Connection connection(io);
  connect_to(peer, io, connection);

  http::request<http::string_body> sent(http::string_to_verb(request.method), request.path, 11,
                                        request.body);
  sent.set("Host", peer.port ? fmt::format("{}:{}", peer.host, *peer.port) : "localhost");
  if (!request.body.empty()) sent.set("Content-Type", kJsonType);
  if (!peer.token.empty()) sent.set("Authorization", "Bearer " + peer.token);
  sent.keep_alive(false);
  sent.prepare_payload();
  connection.expire_after_silence(peer.timeout);
  // Even if writing fails, the server may have sent a refusal.
  std::ignore = connection.write(sent);

  http::response_parser<http::string_body> parser;
  parser.body_limit(kMaxAnswerBytes);
  if (connection.read_header(parser) || connection.read_body(parser)) {
    throw std::runtime_error(
        fmt::format("no answer from {}: it closed the connection, or was silent for {}",
                    peer.address, in_seconds(peer.timeout)));
  }

  const std::string version(parser.get()[kVersionHeader]);
  if (version.empty()) throw std::runtime_error(peer.address + " is not Weir's management API");
  if (version != std::to_string(kVersion)) {
    throw std::runtime_error(
        fmt::format("{} speaks version {} of the management API, and this program version {}",
                    peer.address, as_text(version), kVersion));
  }
  return {static_cast<Status>(parser.get().result_int()), std::move(parser.get().body())};
}

}  // namespace

Client::Client(const std::string& address, const std::string& token, std::chrono::seconds timeout) {
  Peer peer = parse_peer(address, token);
  peer.timeout = timeout;
  send_ = [peer](const Request& request) { return call_peer(peer, request); };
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
