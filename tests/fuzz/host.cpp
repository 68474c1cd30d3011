// What a rank reads besides datagrams: its host's shared memory, its launcher's variables, and the
// NCCL plugin's TCP stream.
#include <sys/socket.h>

#include <list>
#include <memory>

#include "nic/host/board.hpp"
#include "nic/library/launcher.hpp"
#include "nic/nccl/log.hpp"
#include "nic/nccl/tcp/connection.hpp"
#include "nic/transport/error.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/nic/host/echo.hpp"

namespace weir::fuzz {
namespace {

using namespace host::shm;

enum Part : uint8_t { kStage, kVariables, kStream, kParts };
enum Step : uint8_t { kCall, kWork, kScribble, kSteps };

constexpr uint16_t kMembers = 3;
constexpr size_t kMostSteps = 64;
constexpr Duration kTimeout = std::chrono::seconds(1);
constexpr Geometry kGeometry{.piece_bytes = 256, .slots = 3, .input_slots = 2, .inline_bytes = 64};

// One of the ranks that share the memory.
struct Sharer {
  Sharer(const std::vector<uint64_t>& ids, uint16_t rank, const Region& region)
      : hosts(ids, rank),
        router(hosts, region, job, rank == 0 && !hosts.is_single() ? &uplink : nullptr, kTimeout) {}

  // Each buffer is an allocation, so that ASan sees an access beyond it.
  void submit(const wire::Call& call, Time now) {
    host::Operation operation{call};
    const auto allocate = [&](wire::Collective with_all_parts) {
      const size_t parts = call.collective == with_all_parts ? hosts.world() : 1;
      return buffers.emplace_back(parts * tensor_bytes(call)).data();
    };
    operation.send = allocate(wire::Collective::kReduceScatter);
    operation.receive = allocate(wire::Collective::kAllgather);
    router.submit(operation, now);
    ++calls;
  }

  void work(Time now) {
    if (!has_failed && !router.step(now)) has_failed = router.check(now).has_value();
  }
  bool is_done() const { return has_failed || router.finished() == calls; }

  const Hosts hosts;
  test::EchoUplink job;
  test::EchoUplink uplink;
  Router router;
  std::list<Buffer> buffers;
  uint64_t calls = 0;
  bool has_failed = false;
};

wire::Call call_from(Input& script) {
  wire::Call call{.collective = static_cast<wire::Collective>(script.below(5)),
                  .dtype = static_cast<wire::Dtype>(script.below(wire::kDtypeNames.size()))};
  call.count = script.byte();
  return call;
}

// Writes where the numbers are that other ranks read, which are a small part of the memory.
void scribble(const Region& region, Input& script) {
  const auto member = static_cast<uint16_t>(script.below(kMembers));
  const std::array<std::span<std::byte>, 3> places = {
      std::as_writable_bytes(std::span(&region.header(), 1)).first(1024),
      std::as_writable_bytes(std::span(&region.member(member), 1)),
      std::as_writable_bytes(std::span(&region.post(member, script.byte()), 1)).first(kLineBytes)};
  const std::span<std::byte> place = places[script.below(places.size())];
  const size_t word = script.below(place.size() / sizeof(uint64_t));
  wire::store(&place[word * sizeof(uint64_t)], script.take<uint64_t>());
}

bool try_stage(Input& script) {
  struct alignas(kLineBytes) Memory {
    std::array<std::byte, 1 << 17> bytes;
  };
  require(Region::bytes_for(kGeometry, kMembers) <= sizeof(Memory), "the region does not fit");
  const auto memory = std::make_unique<Memory>();
  const Region region(memory->bytes.data(), kGeometry, kMembers);
  std::vector<uint64_t> ids(kMembers);
  if (script.byte() % 2 == 1) ids.push_back(1);  // A second host.
  std::list<Sharer> ranks;
  for (uint16_t rank = 0; rank < kMembers; ++rank) ranks.emplace_back(ids, rank, region);

  Time now{std::chrono::hours(1)};
  for (size_t steps = 0; steps < kMostSteps && !script.empty(); ++steps) {
    const uint32_t step = script.below(kSteps);
    if (step == kWork) {
      std::next(ranks.begin(), script.below(kMembers))->work(now);
    } else if (step == kScribble) {
      scribble(region, script);
    } else {
      const wire::Call call = call_from(script);
      for (Sharer& rank : ranks) rank.submit(call, now);
    }
  }
  read_board(region.header());
  for (size_t turn = 0; !std::ranges::all_of(ranks, &Sharer::is_done); ++turn) {
    require(turn < 100'000, "a call hangs");
    now += kTimeout / 20;
    for (Sharer& rank : ranks) rank.work(now);
  }
  return ranks.front().router.finished() != 0;
}

constexpr std::array kNames = {"RANK",
                               "WORLD_SIZE",
                               "SLURM_PROCID",
                               "SLURM_NTASKS",
                               "SLURM_STEP_NODELIST",
                               "SLURM_STEP_TASKS_PER_NODE",
                               "SLURM_JOB_ID",
                               "OMPI_COMM_WORLD_RANK",
                               "OMPI_COMM_WORLD_SIZE",
                               "TORCHELASTIC_RUN_ID",
                               "MASTER_ADDR",
                               "MASTER_PORT",
                               "WEIR_RANK",
                               "WEIR_WORLD_SIZE",
                               "WEIR_TIMEOUT"};

bool try_variables(Input& input) {
  // setenv() would keep every value for good.
  static std::array<std::string, kNames.size()> entries;
  for (size_t index = 0; index < kNames.size(); ++index) {
    unsetenv(kNames[index]);
    entries[index] = kNames[index] + ("=" + as_string(input.piece()));
    putenv(entries[index].data());
  }
  try {
    if (const host::Variable timeout{"WEIR_TIMEOUT"}) {
      require(timeout.seconds() > 0, "a timeout is not above 0");
    }
    host::launchers_rendezvous();
    const host::Identity identity = host::identity_from_environment();
    require(identity.rank >= 0 && identity.rank < identity.world, "a rank is not in its job");
    require(identity.job.size() <= wire::kMaxJobNameBytes, "a job's name is too long");
  } catch (const host::Error&) {
    return false;
  }
  return true;
}

bool try_stream(Input& input) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "no sockets");
  std::vector<Descriptor> sockets;
  sockets.emplace_back(ends[0]);
  std::list<Buffer> buffers;
  nccl::Connection connection(std::move(sockets), nccl::Direction::kReceive, nullptr);
  std::vector<nccl::Connection::Request*> requests;
  for (uint32_t left = input.below(8); left != 0; --left) {
    requests.push_back(connection.post(buffers.emplace_back(input.byte())));
  }
  const wire::Bytes sent = input.rest();
  send(Descriptor(ends[1]).get(), sent.data(), sent.size(), 0);
  try {
    for (nccl::Connection::Request* request : requests) {
      const size_t room = request->buffer.size();
      std::optional<size_t> size;
      for (int polls = 0; !(size = connection.test(*request)); ++polls) {
        require(polls < 100, "a receive hangs, though its peer has gone");
      }
      require(*size <= room, "a message is larger than its buffer");
    }
  } catch (const nccl::Failure&) {
    return false;
  }
  return !requests.empty();
}

bool run(wire::Bytes bytes) {
  Input input(bytes);
  return std::array{try_stage, try_variables, try_stream}[input.below(kParts)](input);
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> made;
  for (const int hosts : {0, 1}) {
    for (int collective = 0; collective < 5; ++collective) {
      Seed seed = Seed().bytes(kStage, hosts, kCall, collective, 0, 200, kWork, 0, kWork, 1);
      seed.bytes(kCall, collective, 2, 9, kWork, 2, kScribble, 1, 0, 2, 3);
      made.push_back(seed.rest(wire::bytes_of(uint64_t{1})));
    }
  }
  for (const auto& values : {std::vector{"1", "2", "", "", "", "", "", "", "", "id", "h0", "80"},
                             {"", "", "0", "4", "gpu[07-09,12],cpu3", "2(x2)", "17"}}) {
    Seed seed = Seed().bytes(kVariables);
    for (const char* value : values) seed.piece(as_bytes(value));
    made.push_back(seed);
  }
  Seed stream = Seed().bytes(kStream, 2, 8, 0).rest(wire::bytes_of(uint64_t{3}));
  made.push_back(stream.bytes(1, 2, 3).rest(wire::bytes_of(uint64_t{0})));
  return made;
}

}  // namespace

const Target kHost{"host", run, seeds};

}  // namespace weir::fuzz
