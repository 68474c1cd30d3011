// cpp-httplib parses requests and writes responses. The sockets and threads are ours, because its
// own limit neither the size nor the duration of a whole request, and poll while they wait.
#include "ctrl/http/server.hpp"

#include <httplib.h>
#include <poll.h>
#include <sodium.h>
#include <sys/eventfd.h>

#include <array>
#include <chrono>
#include <optional>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/base/time.hpp"

namespace weir::api {
namespace {

using namespace std::chrono_literals;

constexpr int kThreadsPerListener = 8;
constexpr size_t kMaxHeadBytes = 64 << 10;
constexpr auto kTimeout = 5s;  // To read a request, and again to write its answer.
constexpr auto kLinger = 1s;

// One request and its answer. Which methods are virtual differs between releases of the library.
// NOLINTBEGIN(modernize-use-override)
class Connection final : public httplib::Stream {
 public:
  Connection(int socket, int stop) : socket_(socket), stop_(stop) {}

  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  time_t duration() const { return 0; }
  socket_t socket() const { return socket_.get(); }

  void allow_body_of(size_t bytes) { max_body_bytes_ = bytes; }

  ssize_t read(char* to, size_t size) {
    if (unread_.empty()) {
      const ssize_t count = received_ < kMaxHeadBytes + max_body_bytes_ ? receive() : -1;
      if (count <= 0) return count;
    }
    const size_t count = unread_.copy(to, size);
    unread_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* from, size_t size) {
    if (!std::exchange(has_written_, true)) deadline_ = Clock::now() + kTimeout;
    size_t sent = 0;
    while (sent < size) {
      const ssize_t count = send(socket_.get(), from + sent, size - sent, MSG_NOSIGNAL);
      if (count < 0 && (errno != EAGAIN || !wait_for(POLLOUT))) return -1;
      if (count > 0) sent += static_cast<size_t>(count);
    }
    return static_cast<ssize_t>(sent);
  }

  // Closing with bytes unread would reset the connection, and the answer could be lost.
  void linger() {
    shutdown(socket_.get(), SHUT_WR);
    deadline_ = Clock::now() + kLinger;
    while (has_written_ && receive() > 0) {
    }
  }

 private:
  ssize_t receive() {
    if (!wait_for(POLLIN)) return -1;
    const ssize_t count = recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
    unread_ = {buffer_.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
    received_ += unread_.size();
    return count;
  }

  bool wait_for(short event) const {
    std::array<pollfd, 2> waits = {{{socket_.get(), event}, {stop_, POLLIN}}};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    return left > 0ms && poll(waits.data(), waits.size(), static_cast<int>(left.count())) > 0 &&
           waits[0].revents != 0;
  }

  Descriptor socket_;
  int stop_;
  Clock::time_point deadline_ = Clock::now() + kTimeout;
  bool has_written_ = false;
  size_t received_ = 0;
  size_t max_body_bytes_ = kMaxBodyBytes;
  std::array<char, 4096> buffer_{};
  std::string_view unread_;
};
// NOLINTEND(modernize-use-override)

// Hashing first hides the token's length too.
bool is_same_secret(std::string_view one, std::string_view other) {
  const auto hash = [](std::string_view text) {
    std::array<uint8_t, crypto_hash_sha256_BYTES> digest{};
    crypto_hash_sha256(digest.data(), reinterpret_cast<const uint8_t*>(text.data()), text.size());
    return digest;
  };
  return crypto_verify_32(hash(one).data(), hash(other).data()) == 0;
}

std::optional<Response> check_token(const httplib::Request& request, const std::string& token) {
  constexpr std::string_view kBearer = "bearer ";
  const std::string given = request.get_header_value("Authorization");
  if (!config::lower(given).starts_with(kBearer)) {
    return error_response(Status::kUnauthorized, "a management token is needed, as a bearer token");
  }
  if (is_same_secret(std::string_view(given).substr(kBearer.size()), token)) return std::nullopt;
  return error_response(Status::kUnauthorized, "the management token is wrong");
}

// With no token, this is what keeps out the web pages in a local browser.
std::optional<Response> check_origin(const httplib::Request& request) {
  const std::string host = config::lower(request.get_header_value("Host"));
  const std::string name = host.substr(0, host.rfind(':'));
  const auto address = wire::parse_ipv4(name);
  if (name != "localhost" && name != "[::1]" && !(address && address->value >> 24 == 127)) {
    return error_response(Status::kForbidden,
                          "with no token, the Host must be loopback, not " + config::quote(host));
  }
  const std::string origin = config::lower(request.get_header_value("Origin"));
  if (!request.has_header("Origin") || origin == "http://" + host) return std::nullopt;
  return error_response(Status::kForbidden,
                        "with no token, requests from " + config::quote(origin) + " are refused");
}

void fill(httplib::Response& out, const Response& response) {
  out.status = static_cast<int>(response.status);
  out.set_content(response.body, response.content_type);
  if (response.status == Status::kUnauthorized) out.set_header("WWW-Authenticate", "Bearer");
}

class Responder final : httplib::Server {
 public:
  // `token` is null on the Unix socket, whose mode is its guard.
  Responder(const Router& router, const std::string* token) : router_(router), token_(token) {
    set_default_headers(
        {{kVersionHeader, std::to_string(kVersion)}, {"X-Content-Type-Options", "nosniff"}});
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& out) {
      const std::optional<Response> response = answer_from_headers(request);
      if (response) fill(out, *response);
      return response ? HandlerResponse::Handled : HandlerResponse::Unhandled;
    });
    const HandlerWithContentReader with_body =
        [this](const httplib::Request& request, httplib::Response& out,
               const httplib::ContentReader& read) { fill(out, answer_with_body(request, read)); };
    Post("/", with_body).Put("/", with_body).Patch("/", with_body).Delete("/", with_body);
    set_error_handler(HandlerWithResponse([](const httplib::Request&, httplib::Response& out) {
      if (!out.body.empty()) return HandlerResponse::Unhandled;
      fill(out, error_response(static_cast<Status>(out.status),
                               "the request is malformed, too long, or came too slowly"));
      return HandlerResponse::Handled;
    }));
  }

  template <typename Stream>
  void answer(Stream& stream) {
    // The router works from the raw target, and answers go out whole and plain.
    const auto simplify = [&](httplib::Request& request) {
      stream.allow_body_of(router_.max_body_bytes(request.target));
      request.path = "/";
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");
    };
    bool closed = false;
    if constexpr (requires { process_request(stream, true, closed, simplify); }) {
      process_request(stream, true, closed, simplify);
    } else {
      process_request(stream, "", 0, "", 0, true, closed, simplify);
    }
  }

 private:
  std::optional<Response> answer_from_headers(const httplib::Request& request) const {
    if (token_ != nullptr && !router_.is_public(request.target)) {
      auto refusal = token_->empty() ? check_origin(request) : check_token(request, *token_);
      if (refusal) return refusal;
    }
    const bool has_body =
        request.has_header("Content-Length") || request.has_header("Transfer-Encoding");
    if (!has_body || request.method == "GET" || request.method == "HEAD") return route(request, "");
    if (request.is_multipart_form_data()) {
      return error_response(Status::kWrongType, "the body must be JSON, not a form");
    }
    return std::nullopt;
  }

  Response answer_with_body(const httplib::Request& request,
                            const httplib::ContentReader& read) const {
    const size_t limit = router_.max_body_bytes(request.target);
    std::string body;
    const bool is_whole = read([&](const char* bytes, size_t count) {
      return body.append(bytes, std::min(count, limit + 1)).size() <= limit;
    });
    if (body.size() > limit) {
      return error_response(Status::kTooLarge,
                            fmt::format("the body is over the limit of {} bytes", limit));
    }
    if (!is_whole) return error_response(Status::kBadRequest, "the body is incomplete");
    return route(request, std::move(body));
  }

  Response route(const httplib::Request& request, std::string body) const {
    const bool is_anonymous = token_ != nullptr && token_->empty();
    return router_.handle(
        {request.method == "HEAD" ? "GET" : request.method, request.target, std::move(body)},
        is_anonymous ? Caller::kAnonymous : Caller::kTrusted);
  }

  const Router& router_;
  const std::string* token_;
};

}  // namespace

Server::Server(Listeners listeners, const Router& router)
    : listeners_(std::move(listeners)),
      router_(router),
      stop_(checked(eventfd(0, EFD_CLOEXEC), "create an event")) {
  // Each listener has its own threads, so that the network cannot lock the operator out.
  for (int count = 0; count < kThreadsPerListener; ++count) {
    if (listeners_.local) {
      threads_.emplace_back(&Server::serve, this, listeners_.local->descriptor(), false);
    }
    if (listeners_.network) {
      threads_.emplace_back(&Server::serve, this, listeners_.network->descriptor(), true);
    }
  }
}

Server::~Server() {
  eventfd_write(stop_.get(), 1);
  for (std::thread& thread : threads_) thread.join();
}

void Server::serve(int listener, bool is_network) const {
  pthread_setname_np(pthread_self(), "weir-api");
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  Responder responder(router_, is_network ? &listeners_.token : nullptr);
  std::array<pollfd, 2> waits = {{{listener, POLLIN}, {stop_.get(), POLLIN}}};
  while (poll(waits.data(), waits.size(), -1) < 0 || waits[1].revents == 0) {
    const int accepted = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted < 0) {
      // Out of descriptors, say. The listener stays readable.
      if (errno != EAGAIN) std::this_thread::sleep_for(50ms);
      continue;
    }
    Connection connection(accepted, stop_.get());
    try {
      responder.answer(connection);
    } catch (const std::exception&) {
      continue;  // The library's parser threw, which must cost only this connection.
    }
    connection.linger();
  }
}

}  // namespace weir::api
