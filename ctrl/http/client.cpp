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

bool is_timeout(const ErrorCode& error) {
  return error == asio::error::timed_out || error == asio::error::operation_aborted;
}

void connect_to(const Peer& peer, asio::io_context& io, Connection& connection) {
  const auto timeout = std::min(kConnectTimeout, peer.timeout);
  connection.expire_after(timeout);
  const std::string failure = "cannot connect to " + peer.address + ": ";
  ErrorCode error;
  if (peer.port) {
    const auto addresses = asio::ip::basic_resolver<asio::ip::tcp, Executor>(io).resolve(
        peer.host, std::to_string(*peer.port), error);
    if (error) throw std::runtime_error(failure + "cannot resolve its name: " + error.message());
    for (const auto& found : addresses) {
      connection.socket().close();
      error = connection.connect(found.endpoint());
      if (!error) return;
    }
  } else {
    const sockaddr_un address = unix_address(peer.host);
    error = connection.connect({&address, sizeof address});
    if (!error) return;
  }
  if (is_timeout(error)) throw NoAnswer(failure + "nothing came back in " + in_seconds(timeout));
  if (error == asio::error::access_denied && !peer.port) {
    throw std::runtime_error(failure + "only its owner and root may");
  }
  if (error == asio::error::no_descriptors) throw std::runtime_error(failure + error.message());
  const bool is_absent = error == asio::error::connection_refused || error.value() == ENOENT;
  throw NoAnswer(failure + error.message() + (is_absent ? "; is it running?" : ""));
}

void check_read(const Peer& peer, const ErrorCode& error) {
  if (!error) return;
  if (is_timeout(error)) {
    throw NoAnswer(fmt::format("no answer from {}: it was silent for {}", peer.address,
                               in_seconds(peer.timeout)));
  }
  if (error == http::error::end_of_stream || error == http::error::partial_message ||
      error == asio::error::connection_reset) {
    throw NoAnswer(fmt::format("no answer from {}: it closed the connection", peer.address));
  }
  throw std::runtime_error(
      fmt::format("{} is not Weir's management API: {}", peer.address, error.message()));
}

// The header must show that the body is worth its memory.
void check_header(const Peer& peer, const http::response_parser<http::string_body>& parser) {
  const std::string version(parser.get()[kVersionHeader]);
  if (version.empty() || !parser.content_length()) {
    throw std::runtime_error(peer.address + " is not Weir's management API");
  }
  if (version != std::to_string(kVersion)) {
    throw std::runtime_error(
        fmt::format("{} speaks version {} of the management API, and this program version {}",
                    peer.address, as_text(version), kVersion));
  }
  if (parser.content_length().value_or(0) > kMaxAnswerBytes) {
    throw std::runtime_error(fmt::format("the answer of {} is over the limit of {} bytes",
                                         peer.address, kMaxAnswerBytes));
  }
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
  parser.body_limit(UINT64_MAX);
  check_read(peer, connection.read_header(parser));
  check_header(peer, parser);
  check_read(peer, connection.read_body(parser));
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
