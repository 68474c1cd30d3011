/* Collectives through Weir switches, or among the ranks alone. docs/api.md is the manual.
 *
 * Every rank makes the same calls in the same order. A call with a bad argument changes nothing.
 * After any other failure the communicator is broken: calls in flight and all later ones return
 * that failure, their receive buffers hold a mix of old and final values, and Weir touches those
 * buffers no more. Destroy the communicator and make another.
 *
 * Any thread may call, several at once, but not during or after weir_comm_destroy. */
#ifndef WEIR_WEIR_H
#define WEIR_WEIR_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_API __attribute__((visibility("default")))

typedef struct weir_comm weir_comm;
typedef struct weir_request weir_request;

typedef enum weir_status {
  WEIR_OK = 0,
  WEIR_ERR_ARGUMENT = 1,  /* A bad argument or environment variable. */
  WEIR_ERR_SYSTEM = 2,    /* This host lacks memory, a thread, a socket or the like. */
  WEIR_ERR_TRANSPORT = 3, /* The transport is not installed, or its device does not start. */
  WEIR_ERR_REFUSED = 4,   /* The switch is full or draining, or the token or version is wrong. */
  WEIR_ERR_MISMATCH = 5,  /* Ranks disagree. */
  WEIR_ERR_TIMEOUT = 6,   /* A rank is absent, or the path is blocked. */
  WEIR_ERR_PEER = 7,      /* Another rank died, left or aborted. */
  WEIR_ERR_SWITCH = 8,    /* The switch does not answer, stopped or restarted. */
  WEIR_ERR_ABORTED = 9    /* weir_comm_abort was called on this rank. */
} weir_status;

typedef enum weir_dtype {
  WEIR_F32 = 0,
  WEIR_F64 = 1,
  WEIR_F16 = 2,
  WEIR_BF16 = 3,
  WEIR_I8 = 4,
  WEIR_U8 = 5,
  WEIR_I32 = 6,
  WEIR_I64 = 7,
  WEIR_DTYPE_LIMIT = 0x7fffffff /* No type: it fixes the enum's range. */
} weir_dtype;

typedef enum weir_op {
  WEIR_SUM = 0,
  WEIR_AVG = 1,
  WEIR_MIN = 2,
  WEIR_MAX = 3,
  WEIR_PROD = 4,
  WEIR_OP_LIMIT = 0x7fffffff /* No operation: it fixes the enum's range. */
} weir_op;

/* How a sum or an average of floats is compressed on the wire; docs/compression.md has the errors.
 */
typedef enum weir_format {
  WEIR_FORMAT_OFF = 1,
  WEIR_FORMAT_BF16 = 2,          /* For f32 buffers. Buffers of bf16 are that already. */
  WEIR_FORMAT_INT8 = 3,          /* For f32, bf16 and f16: blocks of 32 values with one scale. */
  WEIR_FORMAT_LIMIT = 0x7fffffff /* No format: it fixes the enum's range. */
} weir_format;

/* When a sum or an average may go on without late ranks; docs/stragglers.md has the rules. Start
 * from WEIR_QUORUM_INIT. A field left at 0 is the job's, whose own come from the environment. */
typedef struct weir_quorum {
  size_t size;  /* sizeof(weir_quorum) */
  int ranks;    /* WEIR_QUORUM: the fewest that suffice, or WEIR_ALL_RANKS */
  int dynamic;  /* WEIR_QUORUM_DYNAMIC: 1 for on, -1 for off */
  int max_lag;  /* WEIR_QUORUM_MAX_LAG: how many calls in a row a rank may miss */
  int tag;      /* Of a call: a late input joins the next call of its tag, count, type and op */
  double grace; /* WEIR_QUORUM_GRACE: the seconds that a quorum waits for the other ranks */
} weir_quorum;

#define WEIR_QUORUM_INIT \
  { sizeof(weir_quorum), 0, 0, 0, 0, 0 }
#define WEIR_ALL_RANKS (-1)

/* Start from WEIR_OPTIONS_INIT. A field left at 0 is read from its environment variable. */
typedef struct weir_options {
  size_t size;               /* sizeof(weir_options) */
  const char* switches;      /* WEIR_SWITCH: HOST[:PORT], or several with commas between */
  const char* token;         /* WEIR_TOKEN */
  const char* transport;     /* WEIR_TRANSPORT */
  double timeout;            /* WEIR_TIMEOUT: the seconds that a call may go without progress */
  long reproducible;         /* WEIR_REPRODUCIBLE: 1 for on, -1 for off */
  const weir_quorum* quorum; /* With one, every allreduce that can be a quorum call is one */
  long threads;              /* WEIR_THREADS: how many threads move the data */
  const char* rank_trees;    /* WEIR_RANK_TREES: "auto" or "off" */
  const char* rendezvous; /* WEIR_RENDEZVOUS: HOST:PORT of rank 0. Set here, it means no switch */
  const char* compress;   /* WEIR_COMPRESS: "off", "bf16" or "int8", for calls of 64 KiB or more */
} weir_options;

#define WEIR_OPTIONS_INIT \
  { sizeof(weir_options), NULL, NULL, NULL, 0, 0, NULL, 0, NULL, NULL, NULL }

/* Both return once every rank has joined. `job` and `options` may be NULL. */
WEIR_API weir_status weir_comm_from_env(weir_comm** comm);
WEIR_API weir_status weir_comm_init_rank(weir_comm** comm, int size, const char* job, int rank,
                                         const weir_options* options);

/* Opens a rendezvous on a free port, for jobs in which this process is rank 0, and writes
 * "HOST:PORT" for their options. `host` is where the other ranks reach this one. Every call gives
 * the same port, which stays open until the process ends. */
WEIR_API weir_status weir_rendezvous_open(const char* host, char* address, size_t size);

#define WEIR_NEW_RANK (-1)

/* Makes a communicator of `size` ranks from an old one, which may be broken, and which stays as it
 * is. members[i] is the old rank that becomes rank i, or WEIR_NEW_RANK for a process that joins
 * with weir_comm_init_rank. Each old rank in the list makes this call, with the same list. `job`
 * and `options` may be NULL, and what they leave open is as in the old job, but for its quorum. New
 * ranks need `job`, and where there is no switch also options->rendezvous. */
WEIR_API weir_status weir_comm_regroup(weir_comm** comm, const weir_comm* old, const int* members,
                                       int size, const char* job, const weir_options* options);

/* -1, or NULL, for a null communicator. */
WEIR_API int weir_comm_rank(const weir_comm* comm);
WEIR_API int weir_comm_size(const weir_comm* comm);
WEIR_API const char* weir_comm_transport(const weir_comm* comm);

/* The options' format. WEIR_FORMAT_OFF for a null communicator. */
WEIR_API weir_format weir_comm_format(const weir_comm* comm);

/* An operation for any call that takes one. That call has this format and not the job's, whatever
 * its size, and is refused if the format does not suit it. */
WEIR_API weir_op weir_op_with_format(weir_op op, weir_format format);

/* Error feedback, before a compressed call: adds `residual` to `buffer`, rounds that as the format
 * does, and leaves in `residual` what the rounding lost, or 0 where the result is not finite. */
WEIR_API weir_status weir_round_with_feedback(void* buffer, float* residual, size_t count,
                                              weir_dtype dtype, weir_format format);

/* Replaces the options' timeout for the calls that this rank starts from now on. */
WEIR_API weir_status weir_comm_set_timeout(weir_comm* comm, double seconds);

/* Fails every call in flight, on every rank. `reason`, which may be NULL, is in their errors. */
WEIR_API void weir_comm_abort(weir_comm* comm, const char* reason);

/* Finishes the calls in flight, lingers while other ranks finish theirs, and frees the
 * communicator. Its requests can still be waited for. In a forked child it does nothing. */
WEIR_API void weir_comm_destroy(weir_comm* comm);

/* Lets the verbs transport send from this memory with no copy. Other transports accept it, and copy
 * as before. It involves no other rank. The memory must stay mapped until it is deregistered or the
 * communicator is destroyed. Registered buffers may not overlap. A failure changes nothing. */
WEIR_API weir_status weir_comm_register(weir_comm* comm, const void* buffer, size_t bytes);
/* Waits for the calls in flight first. It also works on a broken communicator. */
WEIR_API weir_status weir_comm_deregister(weir_comm* comm, const void* buffer);

/* These block. `send` may equal `recv`; for allgather and reduce_scatter, in place means that the
 * short buffer is this rank's part of the long one. Buffers need no alignment. Off the root,
 * broadcast ignores `send` and reduce ignores `recv`. */
WEIR_API weir_status weir_allreduce(weir_comm* comm, const void* send, void* recv, size_t count,
                                    weir_dtype dtype, weir_op op);
WEIR_API weir_status weir_broadcast(weir_comm* comm, const void* send, void* recv, size_t count,
                                    weir_dtype dtype, int root);
WEIR_API weir_status weir_reduce(weir_comm* comm, const void* send, void* recv, size_t count,
                                 weir_dtype dtype, weir_op op, int root);
WEIR_API weir_status weir_allgather(weir_comm* comm, const void* send, void* recv,
                                    size_t send_count, weir_dtype dtype);
WEIR_API weir_status weir_reduce_scatter(weir_comm* comm, const void* send, void* recv,
                                         size_t recv_count, weir_dtype dtype, weir_op op);
WEIR_API weir_status weir_barrier(weir_comm* comm);

/* These return at once and progress in the background. Calls finish in the order they were made,
 * and one that shares memory with an earlier one starts after it. The buffers are Weir's until the
 * request is done. Pass every request to weir_wait exactly once. */
WEIR_API weir_status weir_iallreduce(weir_comm* comm, const void* send, void* recv, size_t count,
                                     weir_dtype dtype, weir_op op, weir_request** request);
WEIR_API weir_status weir_ibroadcast(weir_comm* comm, const void* send, void* recv, size_t count,
                                     weir_dtype dtype, int root, weir_request** request);
WEIR_API weir_status weir_ireduce(weir_comm* comm, const void* send, void* recv, size_t count,
                                  weir_dtype dtype, weir_op op, int root, weir_request** request);
WEIR_API weir_status weir_iallgather(weir_comm* comm, const void* send, void* recv,
                                     size_t send_count, weir_dtype dtype, weir_request** request);
WEIR_API weir_status weir_ireduce_scatter(weir_comm* comm, const void* send, void* recv,
                                          size_t recv_count, weir_dtype dtype, weir_op op,
                                          weir_request** request);
WEIR_API weir_status weir_ibarrier(weir_comm* comm, weir_request** request);

/* 1 if weir_wait would return at once, else 0. */
WEIR_API int weir_test(const weir_request* request);
/* The same for a thread that spins. It also moves the communicator's calls on, without blocking,
 * and Weir's own thread leaves that to it until 50 ms after its last poll. */
WEIR_API int weir_poll(const weir_request* request);
/* Blocks until the call is done, returns how it went, and frees the request. */
WEIR_API weir_status weir_wait(weir_request* request);

/* What this rank has seen of one of the job's trees. Means are over its last few hundred results.
 * The bottleneck is the Weir switch port at which those waited longest, on any rank's way up or on
 * this rank's way down. An ordinary switch shows only in the round trip, the marks and the rate. */
typedef struct weir_tree_signals {
  size_t size;                  /* sizeof(weir_tree_signals) */
  char aggregator[24];          /* ADDRESS:PORT of this rank's parent in the tree */
  double share;                 /* Of the next large call, the same on every rank; 0 if unused */
  double bytes_per_second;      /* While it carries large calls */
  double round_trip_seconds;    /* 0 until this rank has been the last to send some chunk */
  double ecn_fraction;          /* Of results, those that met a mark */
  unsigned long long stalls;    /* In all: results that were lost, or far later than usual */
  unsigned long long failovers; /* In all: how often this rank found the tree dead */
  unsigned node;                /* The bottleneck's telemetry.node, or 0 if there are no stamps */
  unsigned port;                /* Its egress port, from 0 */
  double queue_bytes;
  double queue_seconds;     /* How long results waited there */
  double utilisation;       /* From 0 to 1 */
  unsigned long long bytes; /* In all: how much of this rank's calls it has carried */
  long rank;                /* The rank in which the tree is rooted, or -1 for a switch */
} weir_tree_signals;

#define WEIR_MAX_TREES 56

/* Sets *count to the number of trees, and fills the first `capacity` of them. Set trees[0].size
 * first. It involves no other rank, and works with calls in flight and after a failure. */
WEIR_API weir_status weir_comm_signals(weir_comm* comm, weir_tree_signals* trees, int capacity,
                                       int* count);

/* 1 while a job that has switches can use none, and runs on its ranks' own trees; else 0. It is
 * cheap enough to ask after every call. */
WEIR_API int weir_comm_lost_switches(const weir_comm* comm);

/* How a quorum call went. Set `size` first. It is the same on every rank, but for `counted`. */
typedef struct weir_turnout {
  size_t size;
  int contributors;
  int counted; /* If not, this rank is behind, and its input joins a later call */
  int quorum;
  double grace;
} weir_turnout;

/* A sum, or an average of floats, that goes on without late ranks. They get the same result when
 * they make the call. `send` may be NULL for no new input, and `quorum` and `turnout` may be NULL.
 * The second form fills `turnout` in weir_wait. */
WEIR_API weir_status weir_allreduce_quorum(weir_comm* comm, const void* send, void* recv,
                                           size_t count, weir_dtype dtype, weir_op op,
                                           const weir_quorum* quorum, weir_turnout* turnout);
WEIR_API weir_status weir_iallreduce_quorum(weir_comm* comm, const void* send, void* recv,
                                            size_t count, weir_dtype dtype, weir_op op,
                                            const weir_quorum* quorum, weir_turnout* turnout,
                                            weir_request** request);

enum { WEIR_ON_TIME = 0, WEIR_SLOW_COMPUTE = 1, WEIR_SLOW_PATH = 2 };

/* How long the other ranks usually wait at the aggregators: for this rank, and for the latest. */
typedef struct weir_lateness {
  size_t size;
  double seconds;
  int cause;       /* WEIR_ON_TIME unless it is a straggler */
  int latest_rank; /* -1 until the first heartbeat is answered */
  double latest_seconds;
  int latest_cause;
} weir_lateness;

/* Set lateness->size first. It involves no other rank. */
WEIR_API weir_status weir_comm_lateness(weir_comm* comm, weir_lateness* lateness);

/* This thread's last failure, in words. Valid until its next failure. */
WEIR_API const char* weir_last_error(void);
WEIR_API const char* weir_version(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
