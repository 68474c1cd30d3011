#include "nic/nccl/tcp/connection.hpp"

#include <algorithm>

#include "nic/nccl/log.hpp"

namespace weir::nccl {
namespace {

// Copying less than this takes no longer than waking a thread.
constexpr size_t kLeastPieceBytes = 128 << 10;

}  // namespace

Connection::Connection(std::vector<Descriptor> sockets, Direction direction,
                       std::shared_ptr<PumpPool> pool)
    : direction_(direction), pool_(std::move(pool)) {
  for (Request& request : requests_) request.tickets.reserve(sockets.size() + 1);
  for (Descriptor& socket : sockets) {
    streams_.push_back(std::make_shared<Stream>(std::move(socket), direction));
  }
  try {
    for (size_t index = 1; index < streams_.size(); ++index) pool_->add(streams_[index]);
  } catch (...) {
    for (const auto& stream : streams_) pool_->remove(*stream);
    throw;
  }
}

Connection::~Connection() {
  stop();
  for (size_t index = 1; index < streams_.size(); ++index) pool_->remove(*streams_[index]);
}

Connection::Request* Connection::post(std::span<std::byte> buffer) {
  Request& request = requests_[posted_ % kMaxRequests];
  if (request.connection != nullptr) return nullptr;
  request.connection = this;
  request.buffer = buffer;
  request.size = buffer.size();
  request.tickets.clear();
  request.is_laid_out = false;
  if (direction_ == Direction::kSend) {
    post_size(request);
    lay_out(request);
    first().pump();
  } else if (sizes_read_ == posted_) {
    post_size(request);
  }
  ++posted_;
  return &request;
}

void Connection::post_size(Request& request) {
  request.size_ticket = first().post(std::as_writable_bytes(std::span(&request.size, 1)));
}

// Both ends cut a message alike, so only its size need be sent.
void Connection::lay_out(Request& request) {
  std::span<std::byte> rest = request.buffer.first(request.size);
  const size_t others = streams_.size() - 1;
  for (size_t left = std::min(others, rest.size() / kLeastPieceBytes); left != 0; --left) {
    Stream& stream = *streams_[1 + pieces_++ % others];
    const size_t bytes = rest.size() / left;
    request.tickets.emplace_back(&stream, stream.post(rest.first(bytes)));
    rest = rest.subspan(bytes);
    pool_->notify(stream);
  }
  request.tickets.emplace_back(&first(), rest.empty() ? request.size_ticket : first().post(rest));
  request.is_laid_out = true;
}

// Where the next size lies on the first stream is known only once the one before has been read.
void Connection::read_sizes() {
  while (sizes_read_ < posted_) {
    Request& request = requests_[sizes_read_ % kMaxRequests];
    if (!first().has_done(request.size_ticket)) return;
    if (request.size > request.buffer.size()) {
      throw Failure(Result::kInvalidUsage,
                    "{} sent {} bytes where at most {} were expected; do the ranks make the same "
                    "calls, with the same NCCL settings?",
                    first().peer(), request.size, request.buffer.size());
    }
    lay_out(request);
    if (++sizes_read_ < posted_) post_size(requests_[sizes_read_ % kMaxRequests]);
    first().pump();
  }
}

std::optional<size_t> Connection::test(Request& request) {
  const auto is_complete = [&] {
    return request.is_laid_out && std::ranges::all_of(request.tickets, [](const auto& ticket) {
             return ticket.first->has_done(ticket.second);
           });
  };
  if (!is_complete()) {
    first().pump();
    if (direction_ == Direction::kReceive) read_sizes();
    if (!request.is_laid_out) first().check(UINT64_MAX);
    for (const auto& [stream, ticket] : request.tickets) stream->check(ticket);
    if (!is_complete()) return std::nullopt;
  }
  request.connection = nullptr;
  return request.size;
}

void Connection::release(std::span<const std::byte> memory) {
  const auto uses_it = [&](const Request& request) {
    return request.connection != nullptr && request.buffer.data() < memory.data() + memory.size() &&
           memory.data() < request.buffer.data() + request.buffer.size();
  };
  if (std::ranges::any_of(requests_, uses_it)) stop();
}

void Connection::stop() {
  for (const auto& stream : streams_) stream->stop();
}

}  // namespace weir::nccl
