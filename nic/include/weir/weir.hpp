// Weir for C++11 and later: ownership and exceptions over <weir/weir.h>, which has the rules.
#ifndef WEIR_WEIR_HPP
#define WEIR_WEIR_HPP

#include <weir/weir.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace weir {

class Error : public std::runtime_error {
 public:
  explicit Error(weir_status status) : std::runtime_error(weir_last_error()), status_(status) {}
  weir_status status() const noexcept { return status_; }

 private:
  weir_status status_;
};

inline void check(weir_status status) {
  if (status != WEIR_OK) throw Error(status);
}

// Specialise it for your own half-precision types.
template <typename T>
struct DtypeOf;
template <>
struct DtypeOf<float> : std::integral_constant<weir_dtype, WEIR_F32> {};
template <>
struct DtypeOf<double> : std::integral_constant<weir_dtype, WEIR_F64> {};
template <>
struct DtypeOf<std::int8_t> : std::integral_constant<weir_dtype, WEIR_I8> {};
template <>
struct DtypeOf<std::uint8_t> : std::integral_constant<weir_dtype, WEIR_U8> {};
template <>
struct DtypeOf<std::int32_t> : std::integral_constant<weir_dtype, WEIR_I32> {};
template <>
struct DtypeOf<std::int64_t> : std::integral_constant<weir_dtype, WEIR_I64> {};

// A call in flight. One that is destroyed first waits, and drops any failure.
class Request {
 public:
  Request() = default;
  explicit Request(weir_request* request) : request_(request) {}

  bool is_done() const { return !request_ || weir_test(request_.get()) != 0; }
  bool poll() const { return !request_ || weir_poll(request_.get()) != 0; }
  void wait() {
    if (request_) check(weir_wait(request_.release()));
  }

 private:
  struct Wait {
    void operator()(weir_request* request) const { weir_wait(request); }
  };
  std::unique_ptr<weir_request, Wait> request_;
};

// A registered buffer. Destroy it before its communicator, and before its memory is freed.
class Registration {
 public:
  Registration(weir_comm* comm, const void* buffer, std::size_t bytes) {
    check(weir_comm_register(comm, buffer, bytes));
    buffer_ = Owner(buffer, Deregister{comm});
  }

 private:
  struct Deregister {
    weir_comm* comm;
    void operator()(const void* buffer) const { weir_comm_deregister(comm, buffer); }
  };
  using Owner = std::unique_ptr<const void, Deregister>;
  Owner buffer_;
};

class Comm {
 public:
  static Comm from_env() {
    weir_comm* comm = nullptr;
    check(weir_comm_from_env(&comm));
    return Comm(comm);
  }

  Comm(int size, const char* job, int rank, const weir_options* options = nullptr) {
    weir_comm* comm = nullptr;
    check(weir_comm_init_rank(&comm, size, job, rank, options));
    comm_.reset(comm);
  }

  // See weir_comm_regroup.
  Comm regroup(const std::vector<int>& members, const char* job = nullptr,
               const weir_options* options = nullptr) const {
    weir_comm* comm = nullptr;
    check(weir_comm_regroup(&comm, get(), members.data(), static_cast<int>(members.size()), job,
                            options));
    return Comm(comm);
  }

  weir_comm* get() const noexcept { return comm_.get(); }
  int rank() const noexcept { return weir_comm_rank(get()); }
  int size() const noexcept { return weir_comm_size(get()); }
  const char* transport() const noexcept { return weir_comm_transport(get()); }
  weir_format format() const noexcept { return weir_comm_format(get()); }
  void set_timeout(double seconds) const { check(weir_comm_set_timeout(get(), seconds)); }
  void abort(const char* reason = nullptr) const noexcept { weir_comm_abort(get(), reason); }

  template <typename T>
  Registration register_buffer(const T* buffer, std::size_t count) const {
    return Registration(get(), buffer, count * sizeof(T));
  }

  std::vector<weir_tree_signals> signals() const {
    std::vector<weir_tree_signals> trees(WEIR_MAX_TREES);
    trees[0].size = sizeof trees[0];
    int count = 0;
    check(weir_comm_signals(get(), trees.data(), WEIR_MAX_TREES, &count));
    trees.resize(static_cast<std::size_t>(count));
    return trees;
  }

  bool has_lost_switches() const noexcept { return weir_comm_lost_switches(get()) != 0; }

  weir_lateness lateness() const {
    weir_lateness found = {};
    found.size = sizeof found;
    check(weir_comm_lateness(get(), &found));
    return found;
  }

  template <typename T>
  weir_turnout allreduce_quorum(const T* send, T* recv, std::size_t count, weir_op op = WEIR_SUM,
                                const weir_quorum* quorum = nullptr) const {
    weir_turnout turnout = {};
    turnout.size = sizeof turnout;
    check(weir_allreduce_quorum(get(), send, recv, count, DtypeOf<T>::value, op, quorum, &turnout));
    return turnout;
  }

  template <typename T>
  void allreduce(const T* send, T* recv, std::size_t count, weir_op op = WEIR_SUM) const {
    check(weir_allreduce(get(), send, recv, count, DtypeOf<T>::value, op));
  }
  template <typename T>
  void broadcast(const T* send, T* recv, std::size_t count, int root) const {
    check(weir_broadcast(get(), send, recv, count, DtypeOf<T>::value, root));
  }
  template <typename T>
  void reduce(const T* send, T* recv, std::size_t count, weir_op op, int root) const {
    check(weir_reduce(get(), send, recv, count, DtypeOf<T>::value, op, root));
  }
  template <typename T>
  void allgather(const T* send, T* recv, std::size_t send_count) const {
    check(weir_allgather(get(), send, recv, send_count, DtypeOf<T>::value));
  }
  template <typename T>
  void reduce_scatter(const T* send, T* recv, std::size_t recv_count, weir_op op = WEIR_SUM) const {
    check(weir_reduce_scatter(get(), send, recv, recv_count, DtypeOf<T>::value, op));
  }
  void barrier() const { check(weir_barrier(get())); }

  template <typename T>
  Request iallreduce(const T* send, T* recv, std::size_t count, weir_op op = WEIR_SUM) const {
    return start(weir_iallreduce, send, recv, count, DtypeOf<T>::value, op);
  }
  template <typename T>
  Request ibroadcast(const T* send, T* recv, std::size_t count, int root) const {
    return start(weir_ibroadcast, send, recv, count, DtypeOf<T>::value, root);
  }
  template <typename T>
  Request ireduce(const T* send, T* recv, std::size_t count, weir_op op, int root) const {
    return start(weir_ireduce, send, recv, count, DtypeOf<T>::value, op, root);
  }
  template <typename T>
  Request iallgather(const T* send, T* recv, std::size_t send_count) const {
    return start(weir_iallgather, send, recv, send_count, DtypeOf<T>::value);
  }
  template <typename T>
  Request ireduce_scatter(const T* send, T* recv, std::size_t recv_count,
                          weir_op op = WEIR_SUM) const {
    return start(weir_ireduce_scatter, send, recv, recv_count, DtypeOf<T>::value, op);
  }
  Request ibarrier() const { return start(weir_ibarrier); }

 private:
  struct Destroy {
    void operator()(weir_comm* comm) const { weir_comm_destroy(comm); }
  };

  explicit Comm(weir_comm* comm) : comm_(comm) {}

  template <typename Function, typename... Arguments>
  Request start(Function function, Arguments... arguments) const {
    weir_request* request = nullptr;
    check(function(get(), arguments..., &request));
    return Request(request);
  }

  std::unique_ptr<weir_comm, Destroy> comm_;
};

}  // namespace weir

#endif
