// Each allocation and each start of a thread fails in turn, on whichever of the last rank's threads
// it is. A call then gives the right result, or an error that says why.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "cases.h"

namespace {

std::atomic<long> allocations;
std::atomic<long> first_failure{-1};
std::atomic<long> failures;

bool may_allocate() {
  const long index = allocations++;
  const long first = first_failure;
  return first < 0 || index < first || index >= first + failures;
}

void fail_after(long successes, long count) {
  failures = count;
  first_failure = allocations + successes;
}

constexpr size_t kCount = 30000;
std::vector<int> values(kCount);
int errors = 0;

bool succeeded(weir_status status) {
  if (status == WEIR_OK) return true;
  ++errors;
  const char* const words = weir_last_error();
  EXPECT(strstr(words, "out of memory") != nullptr || strstr(words, "start a thread") != nullptr);
  EXPECT(status == (rank == world - 1 ? WEIR_ERR_SYSTEM : WEIR_ERR_PEER));
  return false;
}

template <typename Call>
bool sum(weir_comm* group, Call call) {
  for (size_t i = 0; i < kCount; ++i) values[i] = static_cast<int>(i);
  if (!succeeded(call(values.data()))) return false;
  for (size_t i = 0; i < kCount; ++i)
    EXPECT(values[i] == static_cast<int>(i) * weir_comm_size(group));
  return true;
}

void use(weir_comm* group) {
  const auto blocking = [&](int* data) {
    return weir_allreduce(group, data, data, kCount, WEIR_I32, WEIR_SUM);
  };
  const auto in_background = [&](int* data) {
    weir_request* request = nullptr;
    const weir_status status =
        weir_iallreduce(group, data, data, kCount, WEIR_I32, WEIR_SUM, &request);
    while (status == WEIR_OK && weir_test(request) == 0) std::this_thread::yield();
    return status == WEIR_OK ? weir_wait(request) : status;
  };
  const auto with_quorum = [&](int* data) {
    weir_quorum quorum{};
    quorum.size = sizeof quorum;
    quorum.ranks = WEIR_ALL_RANKS;
    return weir_allreduce_quorum(group, data, data, kCount, WEIR_I32, WEIR_SUM, &quorum, nullptr);
  };
  // These two fail without ending the job.
  int trees = 0;
  succeeded(weir_comm_signals(group, nullptr, 0, &trees));
  succeeded(weir_comm_register(group, values.data(), kCount * sizeof(int)));
  if (sum(group, blocking) && sum(group, in_background)) sum(group, with_quorum);
}

// Returns how many allocations it made. With `successes` below 0, none fails.
long run_job(bool is_alone, long successes, long count) {
  static int jobs = 0;
  const std::string name = "job" + std::to_string(++jobs);
  const bool is_victim = successes >= 0 && rank == world - 1;
  long before = allocations;
  weir_comm* group = nullptr;
  if (is_victim && is_alone) fail_after(successes, count);
  if (succeeded(weir_comm_init_rank(&group, world, name.c_str(), rank, nullptr))) {
    if (!is_alone) before = allocations;
    if (is_victim && !is_alone) fail_after(successes, count);
    use(group);
    weir_comm_destroy(group);
  }
  first_failure = -1;
  return allocations - before;
}

// A rank that fails before it has joined can tell nobody, so only one that is alone tries that.
void sweep() {
  long total = run_job(world == 1, -1, 0);
  OK(weir_allreduce(comm, &total, &total, 1, WEIR_I64, WEIR_MAX));
  EXPECT(errors == 0);
  // Without it, each job starts the process's threads anew.
  weir_comm_destroy(comm);
  for (long successes = 0; successes < total; ++successes) run_job(world == 1, successes, 1);
  for (long part = 1; part < 4; ++part) run_job(world == 1, total * part / 4, 1L << 40);
  EXPECT(errors > 10);
  OK(weir_comm_from_env(&comm));
}

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  void* const memory = may_allocate() ? malloc(bytes == 0 ? 1 : bytes) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*run)(void*), void* argument) noexcept {
  static const auto create =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return may_allocate() ? create(thread, attributes, run, argument) : EAGAIN;
}

int main(int argc, char** argv) {
  const test_case cases[] = {{"sweep", sweep}};
  return run_case(argc, argv, cases, COUNT_OF(cases));
}
