// A CollNet communicator is a Weir job whose ranks are hosts.
#pragma once

#include <weir/weir.hpp>

#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "nic/nccl/abi.hpp"
#include "nic/nccl/log.hpp"

namespace weir::nccl {

struct Reduction {
  weir_dtype dtype;
  weir_op op;
  size_t element_bytes;
};

// Nothing if Weir cannot do it.
std::optional<Reduction> reduction_for(Type type, Op op);

// NCCL posts and tests on one thread, and does the rest on another. These throw.
class Job {
 public:
  struct Call {
    Job* job;
    Request request;
    size_t bytes;
  };

  // Returns once every host has joined.
  Job(std::string name, int hosts, int host);
  ~Job();

  void log_start() const;
  void log_end() const;
  void abort(const char* reason) { comm_.abort(reason); }

  // NCCL adds the same buffer many times.
  void add_buffer(const void* start, size_t bytes);
  // NCCL frees a buffer as soon as it has removed it once, from one of the jobs that share it.
  // So this takes it from all of them, and aborts those with open calls.
  void remove_buffer(const void* start);

  Call* post(const void* input, void* output, size_t count, const Reduction& reduction);
  // Frees the call if it has succeeded.
  bool test(Call* call);
  StickyFailure& failure() { return failure_; }  // Of posts and tests.

 private:
  void release(const void* start);

  const std::string name_;
  Comm comm_;
  std::map<const void*, std::optional<Registration>> buffers_;  // Under the mutex of all jobs.
  std::mutex mutex_;
  std::list<Call> calls_;
  uint64_t calls_done_ = 0;
  uint64_t bytes_done_ = 0;
  StickyFailure failure_;
  bool has_lost_switches_ = false;
};

}  // namespace weir::nccl
