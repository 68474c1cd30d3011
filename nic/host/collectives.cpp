#include "nic/host/collectives.hpp"

#include "nic/host/stage_setup.hpp"
#include "nic/host/staged_communicator.hpp"

namespace weir::host {
namespace {

class Unstaged final : public Collectives {
 public:
  explicit Unstaged(std::shared_ptr<Communicator> job) : job_(std::move(job)) {}

  Communicator& job() override { return *job_; }
  void run(const Operation& operation) override { job_->run(operation); }
  uint64_t start(const Operation& operation) override { return job_->start(operation); }
  void wait(uint64_t ticket) override { job_->wait(ticket); }
  bool is_done(uint64_t ticket) override { return job_->is_done(ticket); }
  bool poll(uint64_t ticket) override { return job_->poll(ticket); }
  Observations observe() override { return job_->observe(); }
  void deregister_buffer(const std::byte* start) override { job_->deregister_buffer(start); }
  void abort(std::string_view reason, weir_status status) override { job_->abort(reason, status); }
  void close() override { job_->close(); }

 private:
  const std::shared_ptr<Communicator> job_;
};

}  // namespace

std::shared_ptr<Collectives> open_collectives(Setup setup) {
  setup.settings.setup_calls = shm::kSetupCalls;
  const auto job = std::make_shared<Communicator>(std::move(setup));
  try {
    if (auto parts = shm::set_up_stage(job))
      return std::make_shared<shm::StagedCommunicator>(*parts);
    return std::make_shared<Unstaged>(job);
  } catch (const Error& error) {
    // This rank's own trouble ends the job. Any other failure after the join, however soon, is the
    // first call's to report.
    job->abort(error.what(), error.status());
    if (error.status() == WEIR_ERR_SYSTEM) throw;
    return std::make_shared<Unstaged>(job);
  } catch (const std::bad_alloc&) {
    job->abort(kOutOfMemory, WEIR_ERR_SYSTEM);
    throw;
  }
}

}  // namespace weir::host
