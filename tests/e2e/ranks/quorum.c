// Three ranks, of which the last is late. A second communicator orders them, so no test of time is
// needed to know who was.
#include <fenv.h>
#include <math.h>
#include <stdint.h>

#include "cases.h"

enum { kCount = 5000, kLate = 2, kLag = 3 };

static weir_comm* lenient;
static int64_t input[kCount];
static int64_t output[kCount];

static void fill(int64_t factor) {
  for (int i = 0; i < kCount; ++i) input[i] = factor * (i + 1);
}

static void expect_output(int64_t factor) {
  for (int i = 0; i < kCount; ++i) EXPECT(output[i] == factor * (i + 1));
}

// The others have finished their calls before the late rank makes its first.
static void hold_back_if(int is_late) {
  if (is_late) OK(weir_barrier(comm));
}

static weir_turnout sum(const int64_t* send, int ranks, int tag) {
  weir_quorum quorum = WEIR_QUORUM_INIT;
  quorum.ranks = ranks;
  quorum.tag = tag;
  weir_turnout turnout = {.size = sizeof turnout};
  OK(weir_allreduce_quorum(lenient, send, output, kCount, WEIR_I64, WEIR_SUM, &quorum, &turnout));
  return turnout;
}

static void what_came_late_joins_the_next_call_of_its_tag(int is_late) {
  hold_back_if(is_late);
  for (int call = 1; call <= kLag; ++call) {
    fill(is_late ? 1000 * call : call);
    const weir_turnout turnout = sum(input, 0, call == 2);
    EXPECT(turnout.contributors == 2 && turnout.quorum == 2 && turnout.counted == !is_late);
    expect_output(2L * call);
  }
  hold_back_if(!is_late);
  // At the lag bound, the quorum is everyone.
  fill(1);
  const weir_turnout turnout = sum(is_late ? NULL : input, 0, 0);
  EXPECT(turnout.contributors == 3 && turnout.quorum == 3 && turnout.counted);
  expect_output(2 + 1000 + 3000);
  sum(NULL, WEIR_ALL_RANKS, 1);
  expect_output(2000);
  sum(NULL, WEIR_ALL_RANKS, 1);
  expect_output(0);
}

static void plain_calls_take_the_jobs_quorum_if_they_can(int is_late) {
  hold_back_if(is_late);
  float mean = is_late ? 30 : 3;
  weir_request* request = NULL;
  OK(weir_iallreduce(lenient, &mean, &mean, 1, WEIR_F32, WEIR_AVG, &request));
  OK(weir_wait(request));
  EXPECT(mean == 2);  // It still divides by 3.
  hold_back_if(!is_late);
  int32_t highest = rank;
  OK(weir_allreduce(lenient, &highest, &highest, 1, WEIR_I32, WEIR_MAX));
  EXPECT(highest == kLate);

  weir_quorum everyone = WEIR_QUORUM_INIT;
  everyone.ranks = WEIR_ALL_RANKS;
  weir_turnout turnout = {.size = sizeof turnout};
  OK(weir_iallreduce_quorum(lenient, NULL, &mean, 1, WEIR_F32, WEIR_AVG, &everyone, &turnout,
                            &request));
  OK(weir_wait(request));
  EXPECT(mean == 10 && turnout.contributors == 3);
}

static void expect_refusal(weir_status status, const char* words) {
  EXPECT(status == WEIR_ERR_ARGUMENT && strstr(weir_last_error(), words) != NULL);
}

static void bad_arguments_change_nothing(void) {
  const struct {
    weir_quorum quorum;
    const char* words;
  } cases[] = {
      {{.size = sizeof(weir_quorum), .ranks = 4}, "a quorum of 4 is impossible"},
      {{.size = sizeof(weir_quorum), .max_lag = 5000}, "max_lag is 5000"},
      {{.size = sizeof(weir_quorum), .grace = NAN}, "grace is nan"},
      {{.size = sizeof(weir_quorum), .grace = 3000}, "not below the timeout"},
      {{.size = 0}, "WEIR_QUORUM_INIT"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); ++i) {
    expect_refusal(weir_allreduce_quorum(lenient, input, output, 1, WEIR_I64, WEIR_SUM,
                                         &cases[i].quorum, NULL),
                   cases[i].words);
  }
  weir_turnout unsized = {0};
  expect_refusal(
      weir_allreduce_quorum(lenient, input, output, 1, WEIR_I64, WEIR_SUM, NULL, &unsized),
      "turnout->size");
  expect_refusal(weir_allreduce_quorum(lenient, input, output, 1, WEIR_I64, WEIR_AVG, NULL, NULL),
                 "average of floats");
  expect_refusal(weir_allreduce_quorum(comm, input, output, 1, WEIR_I64, WEIR_SUM, NULL, NULL),
                 "WEIR_QUORUM");
  expect_refusal(weir_allreduce(lenient, NULL, output, 1, WEIR_I64, WEIR_SUM), "send is null");
}

static void late_inputs_are_summed_whatever_the_callers_rounding(int is_late) {
  weir_quorum quorum = WEIR_QUORUM_INIT;
  hold_back_if(is_late);
  float value = is_late ? 1 : 0;
  OK(weir_allreduce_quorum(lenient, &value, &value, 1, WEIR_F32, WEIR_SUM, &quorum, NULL));
  hold_back_if(!is_late);
  quorum.ranks = WEIR_ALL_RANKS;
  value = is_late ? 1e-30F : 0;
  fesetround(FE_UPWARD);
  OK(weir_allreduce_quorum(lenient, &value, &value, 1, WEIR_F32, WEIR_SUM, &quorum, NULL));
  fesetround(FE_TONEAREST);
  EXPECT(value == 1);
}

static void a_job_with_no_quorum_still_gives_calls_its_grace(void) {
  weir_quorum quorum = WEIR_QUORUM_INIT;
  quorum.grace = 20;
  weir_options options = WEIR_OPTIONS_INIT;
  options.quorum = &quorum;
  weir_comm* patient = NULL;
  OK(weir_comm_init_rank(&patient, world, "patient", rank, &options));
  quorum = (weir_quorum){.size = sizeof quorum, .ranks = 2};
  weir_turnout turnout = {.size = sizeof turnout};
  OK(weir_allreduce_quorum(patient, input, output, 1, WEIR_I64, WEIR_SUM, &quorum, &turnout));
  EXPECT(turnout.grace == 20 && turnout.contributors == 3);
  OK(weir_comm_set_timeout(patient, 10));
  expect_refusal(
      weir_allreduce_quorum(patient, input, output, 1, WEIR_I64, WEIR_SUM, &quorum, NULL),
      "not below the timeout of 10 s");
  weir_comm_destroy(patient);
}

static void all(void) {
  weir_quorum quorum = WEIR_QUORUM_INIT;
  quorum.ranks = 2;
  quorum.max_lag = kLag;
  weir_options options = WEIR_OPTIONS_INIT;
  options.quorum = &quorum;
  OK(weir_comm_init_rank(&lenient, world, "lenient", rank, &options));

  bad_arguments_change_nothing();
  what_came_late_joins_the_next_call_of_its_tag(rank == kLate);
  plain_calls_take_the_jobs_quorum_if_they_can(rank == kLate);
  late_inputs_are_summed_whatever_the_callers_rounding(rank == kLate);
  weir_comm_destroy(lenient);
  a_job_with_no_quorum_still_gives_calls_its_grace();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {{"all", all}};
  return run_case(argc, argv, cases, COUNT_OF(cases));
}
