// The C API: no exception passes it.
#include <pthread.h>
#include <weir/weir.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <memory>
#include <string_view>

#include "nic/host/collectives.hpp"
#include "nic/library/arguments.hpp"
#include "nic/library/compression.hpp"
#include "nic/library/regroup.hpp"
#include "nic/library/sized.hpp"

using weir::host::Arguments;
using weir::host::Collectives;
using weir::host::Communicator;
using weir::host::Error;
using weir::host::Operation;
using weir::host::QuorumCall;
using weir::wire::Collective;
using weir::wire::load;

struct weir_comm {
  Communicator& job() const { return collectives->job(); }
  Operation operation_for(const Arguments& arguments) const {
    return make_operation(arguments, job(), timeout.load(std::memory_order_relaxed));
  }

  std::shared_ptr<Collectives> collectives;
  std::atomic<weir::Duration> timeout{};  // Zero stands for the job's.
};

struct weir_request {
  std::shared_ptr<Collectives> collectives;
  uint64_t ticket = 0;
  std::shared_ptr<const QuorumCall> quorum;
  weir_turnout* turnout = nullptr;
};

namespace {

// Fixed, so that reporting a failure cannot fail.
thread_local std::array<char, 1024> last_error{};

weir_status remember(weir_status status, std::string_view text) {
  last_error[text.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

// Cancelling a thread unwinds its stack, which would end the process while the thread drives a job.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

template <typename Work>
weir_status guarded(Work work) {
  const Uncancellable uncancellable;
  // A thread's first use of its own variables may allocate, so do not leave that until a failure.
  [[maybe_unused]] const void* const volatile text = last_error.data();
  weir::host::prepare_for_exceptions();
  try {
    work();
    return WEIR_OK;
  } catch (const Error& error) {
    return remember(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return remember(WEIR_ERR_SYSTEM, weir::host::kAllocationFailed);
  } catch (const std::exception& error) {
    return remember(WEIR_ERR_SYSTEM, error.what());
  }
}

// The other ranks would wait for a collective that this one could not make, or take its next for
// that one. So it ends the job.
template <typename Work>
weir_status guarded_collective(weir_comm* comm, Work work) {
  return guarded([&] {
    try {
      work();
    } catch (const std::bad_alloc&) {
      if (comm != nullptr) comm->collectives->abort(weir::host::kOutOfMemory, WEIR_ERR_SYSTEM);
      throw;
    }
  });
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Error(WEIR_ERR_ARGUMENT, std::string(name) + " is null");
  return *pointer;
}

// Nothing may fail after the job has formed, since the other ranks would not learn why.
weir_comm* open_comm(weir::host::Setup setup) {
  auto comm = std::make_unique<weir_comm>();
  comm->collectives = open_collectives(std::move(setup));
  return comm.release();
}

template <typename Identify>
weir_status create(weir_comm** comm, Identify identify, const char* job,
                   const weir_options* options) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    *comm = open_comm(weir::host::make_setup(identify(), job, options));
  });
}

void tell(const QuorumCall* call, weir_turnout* turnout) {
  if (turnout == nullptr) return;
  weir::host::write_sized(
      turnout, turnout->size,
      weir_turnout{.contributors = call->result.contributors,
                   .counted = call->result.is_counted ? 1 : 0,
                   .quorum = call->result.needed,
                   .grace = std::chrono::duration<double>(call->result.grace).count()});
}

weir_status run(weir_comm* comm, const Arguments& arguments) {
  return guarded_collective(comm, [&] {
    const Operation operation = required(comm, "comm").operation_for(arguments);
    comm->collectives->run(operation);
    tell(operation.quorum.get(), arguments.turnout);
  });
}

weir_status start(weir_comm* comm, const Arguments& arguments, weir_request** request) {
  return guarded_collective(comm, [&] {
    required(request, "request") = nullptr;
    auto made = std::make_unique<weir_request>(weir_request{required(comm, "comm").collectives});
    const Operation operation = comm->operation_for(arguments);
    made->ticket = made->collectives->start(operation);
    made->quorum = operation.quorum;
    made->turnout = arguments.turnout;
    *request = made.release();
  });
}

// A request that cannot be tested counts as done, so that weir_wait gives the error.
int ask(const weir_request* request, bool (Collectives::*question)(uint64_t)) {
  bool is_done = true;
  guarded([&] {
    Collectives& collectives = *required(request, "request").collectives;
    is_done = (collectives.*question)(request->ticket);
  });
  return is_done ? 1 : 0;
}

}  // namespace

weir_status weir_comm_from_env(weir_comm** comm) {
  return create(comm, weir::host::identity_from_environment, nullptr, nullptr);
}

weir_status weir_comm_init_rank(weir_comm** comm, int size, const char* job, int rank,
                                const weir_options* options) {
  return create(
      comm,
      [&] {
        return weir::host::Identity{size, rank};
      },
      job, options);
}

weir_status weir_rendezvous_open(const char* host, char* address, size_t size) {
  return guarded([&] {
    const std::string_view name = &required(host, "host");
    char& out = required(address, "address");
    if (name.empty() || name.find_first_of(":, ") != name.npos)
      throw Error(WEIR_ERR_ARGUMENT, "host should be one IPv4 address or name, with no port");
    const std::string text = fmt::format("{}:{}", name, weir::host::Listeners::open_rendezvous());
    if (text.size() >= size) {
      throw Error(WEIR_ERR_ARGUMENT,
                  fmt::format("size is {}, and the address needs {} bytes", size, text.size() + 1));
    }
    std::copy_n(text.c_str(), text.size() + 1, &out);
  });
}

weir_status weir_comm_regroup(weir_comm** comm, const weir_comm* old, const int* members, int size,
                              const char* job, const weir_options* options) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    if (size < 1) throw Error(WEIR_ERR_ARGUMENT, fmt::format("size is {}, below 1", size));
    const std::span list(&required(members, "members"), static_cast<size_t>(size));
    const Communicator& before = required(old, "old").job();
    *comm = open_comm(setup_for_members(before, list, job, options));
  });
}

int weir_comm_lost_switches(const weir_comm* comm) {
  return comm != nullptr && comm->job().has_lost_switches() ? 1 : 0;
}

int weir_comm_rank(const weir_comm* comm) { return comm != nullptr ? comm->job().rank() : -1; }

int weir_comm_size(const weir_comm* comm) { return comm != nullptr ? comm->job().world() : -1; }

const char* weir_comm_transport(const weir_comm* comm) {
  return comm != nullptr ? comm->job().transport_name() : nullptr;
}

weir_format weir_comm_format(const weir_comm* comm) {
  return comm != nullptr ? weir::host::format_of(comm->job().setup().compression) : WEIR_FORMAT_OFF;
}

weir_op weir_op_with_format(weir_op op, weir_format format) {
  return std::bit_cast<weir_op>(
      weir::host::OpWithFormat{load<int>(&op), load<int>(&format)}.pack());
}

weir_status weir_round_with_feedback(void* buffer, float* residual, size_t count, weir_dtype dtype,
                                     weir_format format) {
  return guarded([&] {
    weir::host::round_with_feedback(buffer, residual, count, load<int>(&dtype), load<int>(&format));
  });
}

weir_status weir_comm_register(weir_comm* comm, const void* buffer, size_t bytes) {
  return guarded([&] {
    Communicator& communicator = required(comm, "comm").job();
    const std::byte& start = required(static_cast<const std::byte*>(buffer), "buffer");
    if (bytes == 0 || bytes > UINTPTR_MAX - reinterpret_cast<uintptr_t>(buffer)) {
      throw Error(WEIR_ERR_ARGUMENT, "no buffer has " + std::to_string(bytes) + " bytes");
    }
    communicator.register_buffer({&start, bytes});
  });
}

weir_status weir_comm_deregister(weir_comm* comm, const void* buffer) {
  return guarded([&] {
    required(comm, "comm").collectives->deregister_buffer(static_cast<const std::byte*>(buffer));
  });
}

weir_status weir_comm_set_timeout(weir_comm* comm, double seconds) {
  return guarded([&] {
    if (!(seconds > 0)) throw Error(WEIR_ERR_ARGUMENT, "a timeout must be above 0 seconds");
    required(comm, "comm").timeout = weir::host::to_timeout(seconds);
  });
}

void weir_comm_abort(weir_comm* comm, const char* reason) {
  if (comm == nullptr) return;
  guarded([&] {
    comm->collectives->abort(reason != nullptr ? reason : "no reason was given", WEIR_ERR_ABORTED);
  });
}

void weir_comm_destroy(weir_comm* comm) {
  if (comm == nullptr || comm->job().is_inherited()) return;
  const Uncancellable uncancellable;
  guarded([&] { comm->collectives->close(); });
  delete comm;
}

weir_status weir_allreduce(weir_comm* comm, const void* send, void* recv, size_t count,
                           weir_dtype dtype, weir_op op) {
  return run(comm, {Collective::kAllreduce, send, recv, count, dtype, op});
}

weir_status weir_broadcast(weir_comm* comm, const void* send, void* recv, size_t count,
                           weir_dtype dtype, int root) {
  return run(comm, {Collective::kBroadcast, send, recv, count, dtype, WEIR_SUM, root});
}

weir_status weir_reduce(weir_comm* comm, const void* send, void* recv, size_t count,
                        weir_dtype dtype, weir_op op, int root) {
  return run(comm, {Collective::kReduce, send, recv, count, dtype, op, root});
}

weir_status weir_allgather(weir_comm* comm, const void* send, void* recv, size_t send_count,
                           weir_dtype dtype) {
  return run(comm, {Collective::kAllgather, send, recv, send_count, dtype});
}

weir_status weir_reduce_scatter(weir_comm* comm, const void* send, void* recv, size_t recv_count,
                                weir_dtype dtype, weir_op op) {
  return run(comm, {Collective::kReduceScatter, send, recv, recv_count, dtype, op});
}

weir_status weir_barrier(weir_comm* comm) { return run(comm, {Collective::kBarrier}); }

weir_status weir_iallreduce(weir_comm* comm, const void* send, void* recv, size_t count,
                            weir_dtype dtype, weir_op op, weir_request** request) {
  return start(comm, {Collective::kAllreduce, send, recv, count, dtype, op}, request);
}

weir_status weir_ibroadcast(weir_comm* comm, const void* send, void* recv, size_t count,
                            weir_dtype dtype, int root, weir_request** request) {
  return start(comm, {Collective::kBroadcast, send, recv, count, dtype, WEIR_SUM, root}, request);
}

weir_status weir_ireduce(weir_comm* comm, const void* send, void* recv, size_t count,
                         weir_dtype dtype, weir_op op, int root, weir_request** request) {
  return start(comm, {Collective::kReduce, send, recv, count, dtype, op, root}, request);
}

weir_status weir_iallgather(weir_comm* comm, const void* send, void* recv, size_t send_count,
                            weir_dtype dtype, weir_request** request) {
  return start(comm, {Collective::kAllgather, send, recv, send_count, dtype}, request);
}

weir_status weir_ireduce_scatter(weir_comm* comm, const void* send, void* recv, size_t recv_count,
                                 weir_dtype dtype, weir_op op, weir_request** request) {
  return start(comm, {Collective::kReduceScatter, send, recv, recv_count, dtype, op}, request);
}

weir_status weir_ibarrier(weir_comm* comm, weir_request** request) {
  return start(comm, {Collective::kBarrier}, request);
}

int weir_test(const weir_request* request) { return ask(request, &Collectives::is_done); }

int weir_poll(const weir_request* request) { return ask(request, &Collectives::poll); }

weir_status weir_wait(weir_request* request) {
  const weir_status status = guarded([&] {
    required(request, "request").collectives->wait(request->ticket);
    tell(request->quorum.get(), request->turnout);
  });
  if (request != nullptr && !request->collectives->job().is_inherited()) delete request;
  return status;
}

weir_status weir_comm_signals(weir_comm* comm, weir_tree_signals* trees, int capacity, int* count) {
  return guarded([&] {
    int& total = required(count, "count");
    const auto signals = required(comm, "comm").collectives->observe().trees;
    weir::host::copy_signals(signals, trees, capacity);
    total = static_cast<int>(signals.size());
  });
}

weir_status weir_allreduce_quorum(weir_comm* comm, const void* send, void* recv, size_t count,
                                  weir_dtype dtype, weir_op op, const weir_quorum* quorum,
                                  weir_turnout* turnout) {
  return run(comm,
             {Collective::kAllreduce, send, recv, count, dtype, op, 0, true, quorum, turnout});
}

weir_status weir_iallreduce_quorum(weir_comm* comm, const void* send, void* recv, size_t count,
                                   weir_dtype dtype, weir_op op, const weir_quorum* quorum,
                                   weir_turnout* turnout, weir_request** request) {
  return start(comm,
               {Collective::kAllreduce, send, recv, count, dtype, op, 0, true, quorum, turnout},
               request);
}

weir_status weir_comm_lateness(weir_comm* comm, weir_lateness* lateness) {
  return guarded([&] {
    weir::host::check_size(required(lateness, "lateness"), "lateness->size",
                           "set it to sizeof(weir_lateness)");
    weir::host::write_sized(lateness, lateness->size,
                            required(comm, "comm").collectives->observe().lateness);
  });
}

const char* weir_last_error(void) { return last_error.data(); }

const char* weir_version(void) { return WEIR_VERSION; }
