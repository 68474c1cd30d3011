#include "nic/library/arguments.hpp"

#include "dataplane/base/text.hpp"
#include "nic/library/compression.hpp"
#include "nic/library/quorum_params.hpp"
#include "nic/library/sized.hpp"

namespace weir::host {
namespace {

static_assert(WEIR_I64 == static_cast<int>(wire::Dtype::kI64) &&
              WEIR_PROD == static_cast<int>(wire::Op::kProd));

template <typename... Parts>
[[noreturn]] void reject(const Arguments& arguments, fmt::format_string<Parts...> reason,
                         Parts&&... parts) {
  throw Error(WEIR_ERR_ARGUMENT, fmt::format("{}: {}", name(arguments.collective),
                                             fmt::format(reason, std::forward<Parts>(parts)...)));
}

// The shorter buffer is the longer one's part for this rank, or they are the same.
bool is_in_place(wire::Bytes input, wire::Bytes output, uint16_t rank) {
  if (input.size() < output.size()) return input.data() == output.data() + rank * input.size();
  if (input.size() > output.size()) return output.data() == input.data() + rank * output.size();
  return input.data() == output.data();
}

std::shared_ptr<QuorumCall> quorum_for(const Arguments& arguments, int op,
                                       const Communicator& communicator, Duration timeout) {
  // An average of integers is truncated, which would lose some of each late input.
  const bool is_additive = arguments.collective == wire::Collective::kAllreduce &&
                           (op == WEIR_SUM || (op == WEIR_AVG && arguments.dtype <= WEIR_BF16));
  if (!arguments.wants_quorum && (!is_additive || communicator.settings().quorum.ranks == 0))
    return nullptr;
  if (!is_additive)
    reject(arguments,
           "a quorum needs a sum, or an average of floats, since late inputs are added later");
  if (arguments.turnout != nullptr) {
    check_size(*arguments.turnout, "turnout->size", "set it to sizeof(weir_turnout)");
  }
  if (2 * wire::round_bytes(communicator.world()) > communicator.chunk_bytes()) {
    reject(arguments, "a quorum of {} ranks needs chunks of {} bytes, and the job's have {}",
           communicator.world(), 2 * wire::round_bytes(communicator.world()),
           communicator.chunk_bytes());
  }
  const Setup& setup = communicator.setup();
  if (timeout == Duration()) timeout = setup.settings.timeout;
  return std::make_shared<QuorumCall>(
      QuorumCall{.params = call_quorum(arguments.quorum, setup.quorum, setup.settings, timeout)});
}

}  // namespace

Operation make_operation(const Arguments& arguments, const Communicator& communicator,
                         Duration timeout) {
  const uint16_t rank = communicator.rank();
  const uint16_t world = communicator.world();
  const auto dtype = wire::load<int>(&arguments.dtype);
  const auto [op, format] = OpWithFormat::unpack(wire::load<int>(&arguments.op));
  if (dtype < 0 || dtype > WEIR_I64) reject(arguments, "{} is not a weir_dtype", dtype);
  if (op < 0 || op > WEIR_PROD) reject(arguments, "{} is not a weir_op", op);
  if (arguments.root < 0 || arguments.root >= world) {
    reject(arguments, "root is {}, and the ranks are 0 to {}", arguments.root, world - 1);
  }

  Operation operation{.call = {.count = arguments.count,
                               .root = static_cast<uint16_t>(arguments.root),
                               .collective = arguments.collective,
                               .dtype = static_cast<wire::Dtype>(dtype),
                               .op = static_cast<wire::Op>(op)},
                      .send = static_cast<const std::byte*>(arguments.send),
                      .receive = static_cast<std::byte*>(arguments.receive),
                      .quorum = quorum_for(arguments, op, communicator, timeout),
                      .timeout = timeout};
  wire::Call& call = operation.call;
  call.encoding = choose_encoding(call, world, format, communicator.setup().compression);
  call.chunk_bytes = operation.chunk_bytes_in(communicator.chunk_bytes(), world);
  if (call.count > wire::kMaxCount || wire::chunk_count(call, world) > UINT32_MAX) {
    reject(arguments,
           "a count of {} needs 2^32 or more chunks of {} bytes, which is too many for one call",
           call.count, call.chunk_bytes);
  }

  const wire::Bytes input = operation.input(rank, world);
  const wire::Bytes output = operation.output(rank, world);
  const bool needs_input =
      operation.quorum ? !arguments.wants_quorum && call.count != 0 : !input.empty();
  if (needs_input && arguments.send == nullptr) reject(arguments, "send is null");
  if (!output.empty() && arguments.receive == nullptr) reject(arguments, "recv is null");
  if (overlap(input, output) && !is_in_place(input, output, rank)) {
    reject(arguments, "send and recv overlap, but are not in place");
  }
  return operation;
}

}  // namespace weir::host
