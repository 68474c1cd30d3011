// An HTTP connection for one thread, on Boost.Beast. Only this folder includes it.
#pragma once

#include <optional>
#include <tuple>
#include <utility>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "dataplane/base/time.hpp"

namespace weir::api {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using ErrorCode = boost::system::error_code;
using Stream = asio::generic::stream_protocol;  // Unix or TCP.
// Naming the executor avoids Asio's type-erased default, which is slow to compile.
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<Stream, Executor>;

inline constexpr size_t kMaxHeaderBytes = 64 << 10;

// Each call blocks until it is done or the deadline has passed.
class Connection {
 public:
  explicit Connection(asio::io_context& io) : io_(io), socket_(io) {
    buffer_.reserve(kMaxHeaderBytes);
  }

  Socket& socket() { return socket_; }
  void expire_after(Duration timeout) { deadline_ = Clock::now() + timeout; }
  // From now on, each read or write that makes progress starts the timeout again.
  void expire_after_silence(Duration timeout) { expire_after(*(silence_ = timeout)); }
  // From now on a call does only what needs no waiting.
  void stop_waiting() { may_wait_ = false; }

  ErrorCode connect(const Stream::endpoint& peer) {
    return wait([&](Done done) { socket_.async_connect(peer, done); });
  }

  template <bool IsRequest>
  ErrorCode read_header(http::basic_parser<IsRequest>& parser) {
    parser.header_limit(kMaxHeaderBytes);
    return repeat([&] { return parser.is_header_done(); },
                  [&](Done done) { http::async_read_some(socket_, buffer_, parser, done); });
  }

  template <bool IsRequest>
  ErrorCode read_body(http::basic_parser<IsRequest>& parser) {
    return repeat([&] { return parser.is_done(); },
                  [&](Done done) { http::async_read_some(socket_, buffer_, parser, done); });
  }

  template <bool IsRequest>
  ErrorCode write(http::message<IsRequest, http::string_body>& message) {
    http::serializer<IsRequest, http::string_body> serializer(message);
    return repeat([&] { return serializer.is_done(); },
                  [&](Done done) { http::async_write_some(socket_, serializer, done); });
  }

  // Drops what the peer still sends. Closing with bytes unread would reset the connection, and the
  // peer could lose the answer.
  void drain() {
    ErrorCode ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    buffer_.clear();
    std::ignore = repeat([] { return false; },
                         [&](Done done) { socket_.async_read_some(buffer_.prepare(4096), done); });
  }

 private:
  struct Done {
    std::optional<ErrorCode>* result;
    void operator()(const ErrorCode& error, size_t /*bytes*/ = 0) const { *result = error; }
  };

  template <typename Start>
  ErrorCode wait(Start start) {
    std::optional<ErrorCode> result;
    start(Done{&result});
    for (io_.restart(); !result;) {
      if (may_wait_ && io_.run_one_until(deadline_) != 0) continue;
      ErrorCode ignored;
      std::ignore = socket_.cancel(ignored);
      io_.run_one();
    }
    return *result;
  }

  template <typename IsFinished, typename Start>
  ErrorCode repeat(IsFinished is_finished, Start start) {
    ErrorCode error;
    while (!error && !is_finished()) {
      error = Clock::now() < deadline_ ? wait(start) : asio::error::timed_out;
      if (!error && silence_) expire_after(*silence_);
    }
    return error;
  }

  asio::io_context& io_;
  Socket socket_;
  boost::beast::flat_buffer buffer_{kMaxHeaderBytes};
  Time deadline_;
  std::optional<Duration> silence_;
  bool may_wait_ = true;
};

}  // namespace weir::api
