/* How the library treats its caller and its process. */
#define _GNU_SOURCE
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

#define FAILS(call, status, words) \
  EXPECT((call) == (status) && strstr(weir_last_error(), words) != NULL)

static void sum_indexes(weir_comm* group, int count) {
  int32_t* data = calloc(count, sizeof *data);
  for (int i = 0; i < count; ++i) data[i] = i;
  OK(weir_allreduce(group, data, data, count, WEIR_I32, WEIR_SUM));
  for (int i = 0; i < count; ++i) EXPECT(data[i] == i * weir_comm_size(group));
  free(data);
}

static void bad_arguments(void) {
  float data[8] = {0};
  weir_comm* other = comm;
  weir_options options = WEIR_OPTIONS_INIT;
  FAILS(weir_allreduce(NULL, data, data, 1, WEIR_F32, WEIR_SUM), WEIR_ERR_ARGUMENT, "comm is null");
  FAILS(weir_allreduce(comm, NULL, data, 1, WEIR_F32, WEIR_SUM), WEIR_ERR_ARGUMENT, "send is null");
  FAILS(weir_allreduce(comm, data, NULL, 1, WEIR_F32, WEIR_SUM), WEIR_ERR_ARGUMENT, "recv is null");
  FAILS(weir_allreduce(comm, data, data, 1, (weir_dtype)8, WEIR_SUM), WEIR_ERR_ARGUMENT,
        "8 is not a weir_dtype");
  FAILS(weir_allreduce(comm, data, data, 1, WEIR_F32, (weir_op)-1), WEIR_ERR_ARGUMENT,
        "not a weir_op");
  FAILS(weir_allreduce(comm, data, data + 1, 4, WEIR_F32, WEIR_SUM), WEIR_ERR_ARGUMENT, "overlap");
  FAILS(weir_allreduce(comm, data, data, SIZE_MAX, WEIR_F32, WEIR_SUM), WEIR_ERR_ARGUMENT,
        "too many");
  FAILS(weir_broadcast(comm, data, data, 1, WEIR_F32, world), WEIR_ERR_ARGUMENT, "root is");
  FAILS(weir_ibarrier(comm, NULL), WEIR_ERR_ARGUMENT, "request is null");
  FAILS(weir_wait(NULL), WEIR_ERR_ARGUMENT, "request is null");
  FAILS(weir_comm_from_env(NULL), WEIR_ERR_ARGUMENT, "comm is null");
  FAILS(weir_comm_init_rank(&other, 2, "x", 2, NULL), WEIR_ERR_ARGUMENT, "rank is 2");
  FAILS(weir_comm_set_timeout(comm, 0), WEIR_ERR_ARGUMENT, "above 0 seconds");
  OK(weir_comm_set_timeout(comm, 1e300));
  options.size = 4;
  FAILS(weir_comm_init_rank(&other, 1, "x", 0, &options), WEIR_ERR_ARGUMENT, "WEIR_OPTIONS_INIT");
  EXPECT(other == NULL && weir_comm_rank(NULL) == -1);
  weir_comm_destroy(NULL);
  sum_indexes(comm, 1000);
}

static void registration(void) {
  enum { kCount = 1 << 18, kMost = 1024 };
  static int32_t data[kCount];
  static char small[kMost];
  FAILS(weir_comm_register(NULL, data, 4), WEIR_ERR_ARGUMENT, "comm is null");
  FAILS(weir_comm_register(comm, NULL, 4), WEIR_ERR_ARGUMENT, "buffer is null");
  FAILS(weir_comm_register(comm, data, 0), WEIR_ERR_ARGUMENT, "0 bytes");
  FAILS(weir_comm_register(comm, data, SIZE_MAX), WEIR_ERR_ARGUMENT, "no buffer has");
  FAILS(weir_comm_deregister(comm, data), WEIR_ERR_ARGUMENT, "no registered buffer");
  OK(weir_comm_register(comm, data, sizeof data));
  FAILS(weir_comm_register(comm, data + kCount - 1, 4), WEIR_ERR_ARGUMENT, "overlaps");
  FAILS(weir_comm_deregister(comm, data + 1), WEIR_ERR_ARGUMENT, "no registered buffer");

  weir_request* request = NULL;
  for (int i = 0; i < kCount; ++i) data[i] = i;
  OK(weir_iallreduce(comm, data, data, kCount, WEIR_I32, WEIR_SUM, &request));
  OK(weir_comm_deregister(comm, data));
  EXPECT(weir_test(request));
  OK(weir_wait(request));
  for (int i = 0; i < kCount; ++i) EXPECT(data[i] == i * world);

  for (int i = 0; i < kMost; ++i) OK(weir_comm_register(comm, small + i, 1));
  FAILS(weir_comm_register(comm, data, 4), WEIR_ERR_ARGUMENT, "which is the most");
  weir_comm_abort(comm, "the test says so");
  OK(weir_comm_deregister(comm, small));
  FAILS(weir_comm_register(comm, small, 1), WEIR_ERR_ABORTED, "the test says so");
}

static void signals(void) {
  struct {
    weir_tree_signals known;
    long newer;
  } trees[2] = {{{.size = 4}, 7}, {{0}, 7}};
  int count = 0;
  FAILS(weir_comm_signals(comm, &trees[0].known, 2, &count), WEIR_ERR_ARGUMENT, "size is 4");
  FAILS(weir_comm_signals(comm, NULL, 1, &count), WEIR_ERR_ARGUMENT, "trees is null");
  FAILS(weir_comm_signals(comm, NULL, -1, &count), WEIR_ERR_ARGUMENT, "capacity is -1");
  FAILS(weir_comm_signals(comm, NULL, 0, NULL), WEIR_ERR_ARGUMENT, "count is null");
  OK(weir_comm_signals(comm, NULL, 0, &count));
  EXPECT(count == 1);

  static float data[1 << 20];
  weir_request* request = NULL;
  const weir_tree_signals* const tree = &trees[0].known;
  trees[0].known.size = sizeof trees[0];
  OK(weir_iallreduce(comm, data, data, COUNT_OF(data), WEIR_F32, WEIR_SUM, &request));
  while (!weir_test(request)) OK(weir_comm_signals(comm, &trees[0].known, 2, &count));
  OK(weir_wait(request));
  weir_comm_abort(comm, NULL);
  OK(weir_comm_signals(comm, &trees[0].known, 2, &count));
  EXPECT(tree->share == 1 && tree->node == 1 && tree->bytes_per_second > 0);
  EXPECT(strchr(tree->aggregator, ':') != NULL && trees[0].newer == 0 && trees[1].newer == 7);
}

static int count_entries(const char* path) {
  int count = 0;
  DIR* folder = opendir(path);
  while (readdir(folder) != NULL) ++count;
  closedir(folder);
  return count;
}

static void cycles(void) {
  int descriptors = 0;
  size_t heap = 0;
  for (int cycle = 0; cycle <= 200; ++cycle) {
    weir_comm_destroy(comm);
    if (cycle == 20) {
      descriptors = count_entries("/proc/self/fd");
      heap = mallinfo2().uordblks;
    } else if (cycle == 200) {
      EXPECT(count_entries("/proc/self/fd") == descriptors);
      EXPECT(mallinfo2().uordblks < heap + 16384);
    }
    OK(weir_comm_from_env(&comm));
    sum_indexes(comm, 3000);
  }
}

static void* keep_summing(void* group) {
  for (int i = 0; i < 30; ++i) sum_indexes(group, 100000);
  return NULL;
}

/* On 4 ranks: pairs sum in threads of their own, beside the whole job. */
static void several_communicators(void) {
  weir_comm* groups[2];
  pthread_t threads[2];
  OK(weir_comm_init_rank(&groups[0], 2, rank < 2 ? "low" : "high", rank % 2, NULL));
  OK(weir_comm_init_rank(&groups[1], 2, rank % 2 ? "odd" : "even", rank / 2, NULL));
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, keep_summing, groups[i]);
  keep_summing(comm);
  for (int i = 0; i < 2; ++i) {
    pthread_join(threads[i], NULL);
    weir_comm_destroy(groups[i]);
  }
}

static void forked_child(void) {
  const pid_t child = fork();
  if (child == 0) {
    FAILS(weir_barrier(comm), WEIR_ERR_ARGUMENT, "forked");
    weir_comm_destroy(comm);
    exit(0);
  }
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
  sum_indexes(comm, 1000);
}

static void process_is_untouched(void) {
  cpu_set_t own;
  cpu_set_t parents;
  sigset_t blocked;
  sum_indexes(comm, 1000);
  EXPECT(sched_getaffinity(0, sizeof own, &own) == 0);
  EXPECT(sched_getaffinity(getppid(), sizeof parents, &parents) == 0 && CPU_EQUAL(&own, &parents));
  EXPECT(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGINT));
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action;
    EXPECT(sigaction(number, NULL, &action) == 0);
    EXPECT(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
}

static void* abort_soon(void* unused) {
  usleep(100000);
  weir_comm_abort(comm, "out of patience");
  return unused;
}

static void meet_afterwards(int new_rank) {
  weir_comm* pair = NULL;
  OK(weir_comm_init_rank(&pair, 2, "afterwards", new_rank, NULL));
  weir_comm_destroy(pair);
}

/* The last rank makes its call only once the first has given up on it. */
static void aborted(void) {
  pthread_t thread;
  if (rank == 0) {
    pthread_create(&thread, NULL, abort_soon, NULL);
    FAILS(weir_barrier(comm), WEIR_ERR_ABORTED, "out of patience");
    pthread_join(thread, NULL);
    FAILS(weir_barrier(comm), WEIR_ERR_ABORTED, "out of patience");
    meet_afterwards(0);
    return;
  }
  if (rank == world - 1) meet_afterwards(1);
  if (rank == world - 1) weir_barrier(comm); /* It may yet outrun the news. */
  FAILS(weir_barrier(comm), WEIR_ERR_PEER, "rank 0 aborted the job: out of patience");
}

/* The first rank exits with its communicator open, and must leave the job as if it had destroyed
 * it. */
static void exit_without_destroy(void) {
  sum_indexes(comm, 1 << 20);
  if (rank == 0) {
    printf("rank 0 passed on %s\n", weir_comm_transport(comm));
    exit(0);
  }
  FAILS(weir_barrier(comm), WEIR_ERR_PEER, "rank 0 left");
}

/* These two are for a job that can fail over, and so keeps a log and copies of its calls. */
static void copies_stay_bounded(void) {
  enum { kCalls = 64, kBytes = 4 << 20 };
  char* data = calloc(kCalls, kBytes);
  weir_request* requests[kCalls];
  for (size_t i = 0; i < kCalls; ++i) {
    char* own = data + i * kBytes;
    OK(weir_iallreduce(comm, own, own, kBytes, WEIR_U8, WEIR_SUM, &requests[i]));
  }
  for (size_t i = 0; i < kCalls; ++i) OK(weir_wait(requests[i]));
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  EXPECT(usage.ru_maxrss * 1024 - (long)kCalls * kBytes < 128 << 20);
  free(data);
}

static void out_of_memory(void) {
  const size_t bytes = (size_t)1 << 42;
  void* data = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  EXPECT(data != MAP_FAILED);
  const struct rlimit limit = {bytes, bytes};
  EXPECT(setrlimit(RLIMIT_AS, &limit) == 0);
  FAILS(weir_allreduce(comm, data, data, bytes, WEIR_U8, WEIR_SUM), WEIR_ERR_SYSTEM, "memory");
}

static void await_threads(int count) {
  for (int tries = 0; count_entries("/proc/self/task") > count; ++tries) {
    EXPECT(tries < 2000);
    usleep(10000);
  }
}

static long resident_kib(void) {
  char pages[32] = "";
  FILE* statm = fopen("/proc/self/statm", "r");
  EXPECT(statm != NULL && fscanf(statm, "%*s %31s", pages) == 1);
  fclose(statm);
  return strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE) / 1024;
}

/* All wake at once, and each rank goes through them in an order of its own. */
static void a_thousand_jobs(void) {
  enum { kJobs = 1000, kCount = 20000 };
  static weir_comm* groups[kJobs];
  static weir_request* requests[kJobs];
  struct rlimit files;
  EXPECT(getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max;
  EXPECT(setrlimit(RLIMIT_NOFILE, &files) == 0);
  int32_t(*data)[kCount] = malloc(kJobs * sizeof *data);
  for (int i = 0; i < kJobs * kCount; ++i) data[i / kCount][i % kCount] = i;
  const int threads_before = count_entries("/proc/self/task");
  const long kib_before = resident_kib();

  for (int job = 0; job < kJobs; ++job) {
    char name[16];
    snprintf(name, sizeof name, "many%d", job);
    OK(weir_comm_init_rank(&groups[job], world, name, rank, NULL));
  }
  EXPECT(count_entries("/proc/self/task") == threads_before);
  for (int turn = 0; turn < kJobs; ++turn) {
    const int job = rank % 2 == 0 ? turn : kJobs - 1 - turn;
    OK(weir_iallreduce(groups[job], data[job], data[job], kCount, WEIR_I32, WEIR_SUM,
                       &requests[job]));
  }
  for (int job = 0; job < kJobs; ++job) OK(weir_wait(requests[job]));
  for (int i = 0; i < kJobs * kCount; ++i) EXPECT(data[i / kCount][i % kCount] == i * world);
  await_threads(threads_before);
  EXPECT(resident_kib() - kib_before < 64 * kJobs);
  for (int job = 0; job < kJobs; ++job) weir_comm_destroy(groups[job]);
  free(data);
}

/* More calls wait for a late rank than the library has threads, and for longer than the lease. */
static void long_calls_starve_nobody(void) {
  enum { kJobs = 40 };
  weir_comm* groups[kJobs + 1];
  weir_request* requests[kJobs];
  for (int job = 0; job <= kJobs; ++job) {
    char name[16];
    snprintf(name, sizeof name, "long%d", job);
    OK(weir_comm_init_rank(&groups[job], world, name, rank, NULL));
  }
  for (int job = 0; rank == 0 && job < kJobs; ++job) OK(weir_ibarrier(groups[job], &requests[job]));
  weir_request* other = NULL;
  OK(weir_ibarrier(comm, &other));
  while (!weir_test(other)) usleep(1000);
  OK(weir_wait(other));
  sleep(4);
  for (int job = 0; job < kJobs; ++job)
    OK(rank == 0 ? weir_wait(requests[job]) : weir_barrier(groups[job]));
  sum_indexes(groups[kJobs], 1000);
  for (int job = 0; job <= kJobs; ++job) weir_comm_destroy(groups[job]);
}

static void threads(void) {
  const int before = count_entries("/proc/self/task");
  weir_comm* group = NULL;
  static int32_t large[1 << 18];
  weir_options options = WEIR_OPTIONS_INIT;
  options.threads = 65;
  FAILS(weir_comm_init_rank(&group, world, "threads", rank, &options), WEIR_ERR_ARGUMENT,
        "options->threads is 65");
  options.threads = 3;
  OK(weir_comm_init_rank(&group, world, "threads", rank, &options));
  /* The other threads run only while they have work. */
  for (int round = 0; round < 2; ++round) {
    EXPECT(count_entries("/proc/self/task") == before);
    weir_request* request = NULL;
    if (rank == 0) {
      OK(weir_iallreduce(group, large, large, COUNT_OF(large), WEIR_I32, WEIR_SUM, &request));
      for (int tries = 0; count_entries("/proc/self/task") < before + 3; ++tries) {
        EXPECT(tries < 2000);
        usleep(10000);
      }
    }
    OK(weir_barrier(comm));
    OK(rank == 0 ? weir_wait(request)
                 : weir_allreduce(group, large, large, COUNT_OF(large), WEIR_I32, WEIR_SUM));
    sum_indexes(group, 1 << 20);
    await_threads(before);
  }
  weir_comm_destroy(group);

  /* A struct of the first release ends before the field. */
  options.size = offsetof(weir_options, threads);
  options.threads = 65;
  OK(weir_comm_init_rank(&group, world, "older", rank, &options));
  weir_comm_destroy(group);
}

static void* sum_until_cancelled(void* unused) {
  pthread_cancel(pthread_self());
  int32_t one = 1;
  OK(weir_allreduce(comm, &one, &one, 1, WEIR_I32, WEIR_SUM));
  EXPECT(one == world);
  pthread_testcancel();
  return unused;
}

static void cancelled_after_the_call(void) {
  pthread_t thread;
  void* outcome = NULL;
  EXPECT(pthread_create(&thread, NULL, sum_until_cancelled, NULL) == 0);
  EXPECT(pthread_join(thread, &outcome) == 0 && outcome == PTHREAD_CANCELED);
  OK(weir_barrier(comm));
}

int main(int argc, char** argv) {
  const struct test_case cases[] = {{"bad_arguments", bad_arguments},
                                    {"signals", signals},
                                    {"registration", registration},
                                    {"cycles", cycles},
                                    {"several_communicators", several_communicators},
                                    {"forked_child", forked_child},
                                    {"cancelled_after_the_call", cancelled_after_the_call},
                                    {"process_is_untouched", process_is_untouched},
                                    {"exit_without_destroy", exit_without_destroy},
                                    {"copies_stay_bounded", copies_stay_bounded},
                                    {"out_of_memory", out_of_memory},
                                    {"a_thousand_jobs", a_thousand_jobs},
                                    {"long_calls_starve_nobody", long_calls_starve_nobody},
                                    {"threads", threads},
                                    {"aborted", aborted}};
  return run_case(argc, argv, cases, COUNT_OF(cases));
}
