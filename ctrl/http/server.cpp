#include "ctrl/http/server.hpp"

#include <fcntl.h>
#include <sodium.h>

#include <array>
#include <csignal>
#include <thread>

#include "ctrl/config/spelling.hpp"
#include "ctrl/http/connection.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/post.hpp>

namespace weir::api {
namespace {

using namespace std::chrono_literals;
using Incoming = http::request<http::string_body>;

constexpr int kThreadsPerListener = 8;
constexpr auto kTimeout = 5s;  // To read a request, and again to write its answer.
constexpr auto kLinger = 1s;

std::string header_of(const Incoming& request, const char* name) {
  return std::string(request[name]);
}

// Compares in constant time. Hashing first also hides the token's length.
bool is_same_secret(std::string_view one, std::string_view other) {
  const auto hash = [](std::string_view text) {
    std::array<uint8_t, crypto_hash_sha256_BYTES> digest{};
    crypto_hash_sha256(digest.data(), reinterpret_cast<const uint8_t*>(text.data()), text.size());
    return digest;
  };
  return crypto_verify_32(hash(one).data(), hash(other).data()) == 0;
}

void refuse_if(bool holds, Status status, const std::string& cause) {
  if (holds) throw Error(status, cause);
}

void check_token(const Incoming& request, const std::string& token) {
  constexpr std::string_view kBearer = "bearer ";
  const std::string given = header_of(request, "Authorization");
  refuse_if(!config::lower(given).starts_with(kBearer), Status::kUnauthorized,
            "a management token is needed, as a bearer token");
  refuse_if(!is_same_secret(std::string_view(given).substr(kBearer.size()), token),
            Status::kUnauthorized, "the management token is wrong");
}

// Without a token, this check keeps web pages in a local browser from calling the API.
void check_origin(const Incoming& request) {
  const std::string host = config::lower(header_of(request, "Host"));
  const std::string name = host.substr(0, host.rfind(':'));
  const auto address = wire::parse_ipv4(name);
  refuse_if(name != "localhost" && name != "[::1]" && !(address && address->value >> 24 == 127),
            Status::kForbidden,
            "with no token, the Host must be loopback, not " + config::quote(host));
  const std::string origin = config::lower(header_of(request, "Origin"));
  refuse_if(request.count("Origin") != 0 && origin != "http://" + host, Status::kForbidden,
            "with no token, requests from " + config::quote(origin) + " are refused");
}

void check_body_type(const Incoming& request) {
  refuse_if(header_of(request, "Content-Type").starts_with("multipart/form-data"),
            Status::kWrongType, "the body must be JSON, not a form");
  const std::string encoding = config::lower(header_of(request, "Content-Encoding"));
  refuse_if(!encoding.empty() && encoding != "identity", Status::kWrongType,
            "the body must be JSON, and not compressed");
}

void receive_body(Connection& connection, http::request_parser<http::string_body>& parser,
                  size_t limit) {
  const std::string too_large = fmt::format("the body is over the limit of {} bytes", limit);
  refuse_if(parser.content_length().value_or(0) > limit, Status::kTooLarge, too_large);
  if (config::lower(header_of(parser.get(), "Expect")) == "100-continue") {
    http::response<http::string_body> proceed(http::status::continue_, 11);
    std::ignore = connection.write(proceed);  // A failure shows when the body is read.
  }
  parser.body_limit(limit);
  const ErrorCode error = connection.read_body(parser);
  refuse_if(error == http::error::body_limit, Status::kTooLarge, too_large);
  refuse_if(error.failed(), Status::kBadRequest, "the body is incomplete");
}

void send_response(Connection& connection, Response response, bool with_body) {
  http::response<http::string_body> out(static_cast<http::status>(response.status), 11,
                                        std::move(response.body));
  out.set(kVersionHeader, std::to_string(kVersion));
  out.set("Content-Type", response.content_type);
  out.set("X-Content-Type-Options", "nosniff");
  if (response.status == Status::kUnauthorized) out.set("WWW-Authenticate", "Bearer");
  out.keep_alive(false);
  out.prepare_payload();
  if (!with_body) out.body().clear();
  connection.expire_after(kTimeout);
  if (connection.write(out)) return;
  connection.expire_after(kLinger);
  connection.drain();
}

}  // namespace

// A thread that serves one connection at a time.
class Server::Worker {
 public:
  // `token` is null on the Unix socket, which its file mode protects.
  Worker(int listener, const Router& router, const std::string* token)
      : router_(router),
        token_(token),
        acceptor_(io_, Stream(token == nullptr ? AF_UNIX : AF_INET, 0),
                  checked(fcntl(listener, F_DUPFD_CLOEXEC, 0), "share the management socket")),
        thread_([this] { run(); }) {}

  ~Worker() {
    asio::post(io_, [this] {
      acceptor_.close();
      connection_->stop_waiting();
    });
    thread_.join();
  }

 private:
  void run() {
    pthread_setname_np(pthread_self(), "weir-api");
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    while (acceptor_.is_open()) {
      Socket& socket = connection_.emplace(io_).socket();
      acceptor_.async_accept(socket, [](const ErrorCode&) {});
      io_.restart();
      io_.run();
      if (socket.is_open()) {
        serve(*connection_);
      } else if (acceptor_.is_open()) {
        std::this_thread::sleep_for(50ms);  // The process may be out of descriptors.
      }
    }
  }

  void serve(Connection& connection) const {
    http::request_parser<http::string_body> parser;
    parser.body_limit(UINT64_MAX);  // The route, and so the limit, is not known yet.
    connection.expire_after(kTimeout);
    Response response = error_response(Status::kBadRequest,
                                       "the request is malformed, too long, or came too slowly");
    try {
      if (!connection.read_header(parser)) response = answer(connection, parser);
      if (!parser.got_some()) return;
      send_response(connection, std::move(response), parser.get().method() != http::verb::head);
    } catch (const std::exception&) {
      return;  // Running out of memory must cost only this connection.
    }
  }

  // The body is read last, so that a refused caller cannot make the server hold one.
  Response answer(Connection& connection, http::request_parser<http::string_body>& parser) const {
    Incoming& request = parser.get();
    const std::string target(request.target());
    const std::string method =
        request.method() == http::verb::head ? "GET" : std::string(request.method_string());
    const bool is_anonymous = token_ != nullptr && token_->empty();
    try {
      if (token_ != nullptr && !router_.is_public(target)) {
        is_anonymous ? check_origin(request) : check_token(request, *token_);
      }
      if (method != "GET" && !parser.is_done()) {
        check_body_type(request);
        receive_body(connection, parser, router_.max_body_bytes(target));
      }
    } catch (const Error& refusal) {
      return error_response(refusal.status(), refusal.what());
    }
    return router_.handle({method, target, std::move(request.body())},
                          is_anonymous ? Caller::kAnonymous : Caller::kTrusted);
  }

  const Router& router_;
  const std::string* token_;
  asio::io_context io_;
  asio::basic_socket_acceptor<Stream, Executor> acceptor_;
  std::optional<Connection> connection_;
  std::thread thread_;
};

Server::Server(Listeners listeners, const Router& router) : listeners_(std::move(listeners)) {
  // Each listener has its own threads, so that the network cannot lock the operator out.
  for (int count = 0; count < kThreadsPerListener; ++count) {
    if (listeners_.local) workers_.emplace_back(listeners_.local->descriptor(), router, nullptr);
    if (listeners_.network) {
      workers_.emplace_back(listeners_.network->descriptor(), router, &listeners_.token);
    }
  }
}

Server::~Server() = default;

}  // namespace weir::api
