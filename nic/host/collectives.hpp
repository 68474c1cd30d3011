// What is behind a weir_comm: the job of all ranks, with or without a stage in shared memory.
#pragma once

#include <memory>

#include "nic/library/communicator.hpp"

namespace weir::host {

// Its functions are those of Communicator, and calls must go through them.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual Communicator& job() = 0;
  virtual void run(const Operation& operation) = 0;
  virtual uint64_t start(const Operation& operation) = 0;
  virtual void wait(uint64_t ticket) = 0;
  virtual bool is_done(uint64_t ticket) = 0;
  virtual bool poll(uint64_t ticket) = 0;
  virtual Observations observe() = 0;
  virtual void deregister_buffer(const std::byte* start) = 0;
  virtual void abort(std::string_view reason, weir_status status) = 0;
  virtual void close() = 0;
};

// Returns once the job has formed, and its ranks agree on whether it has a stage. Throws Error.
std::shared_ptr<Collectives> open_collectives(Setup setup);

}  // namespace weir::host
