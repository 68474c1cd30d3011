#include "tests/nccl/stock/proxy.hpp"

#include <sched.h>

#include <algorithm>
#include <memory>

namespace weir::test {
namespace {

using Request = nccl::Entry<void*, void*, void*, int, void*, int, int*>;
using Progress = nccl::Entry<void*, void*>;
using Owned = std::unique_ptr<void, void (*)(void*)>;

}  // namespace

StockProxy::StockProxy(const StockLibrary& library, const StockComm& comm, size_t channels,
                       size_t most_chunk_bytes)
    : library_(library),
      channels_(channels),
      state_(Struct::zeroed(library, "ncclProxyState")),
      shared_(Struct::zeroed(library, "ncclCollNetSharedRes")) {
  if (library["ncclConnFifo"] != sizeof(Fifo) ||
      library["ncclConnFifo.size"] != offsetof(Fifo, size)) {
    throw std::runtime_error("ncclConnFifo has changed");
  }
  state_.field<const void*>("ncclCollNet") = comm.collnet();
  state_.field<void*>("collNetContext") = comm.collnet_context();
  shared_.field<int>("nChannels") = static_cast<int>(channels);
  shared_.field<size_t>("buffSize") = kSlots * most_chunk_bytes;
}

// In the order in which they were made, as NCCL does. The first frees the buffer of all.
StockProxy::~StockProxy() {
  for (size_t channel = 0; channel < receivers_.size(); ++channel) {
    for (const std::vector<End>* ends : {&receivers_, &senders_}) {
      if (channel >= ends->size()) continue;
      const End& end = (*ends)[channel];
      if (end.transport.field<Progress>("proxyFree")(end.connection.address(), state_.address()) !=
          nccl::Result::kSuccess) {
        std::abort();
      }
    }
  }
}

StockProxy::End& StockProxy::set_up(std::vector<End>& ends, const char* direction,
                                    Meeting::Handle& handle) {
  const Struct transport(library_, "ncclTransport", library_.symbol<void>("collNetTransport"));
  End& end = ends.emplace_back(End{transport.inner(direction, "ncclTransportComm"),
                                   Struct::zeroed(library_, "ncclProxyConnection")});
  const Struct request = Struct::zeroed(library_, "setupReq");
  const Owned owner(request.address(), std::free);
  request.field<void*>("collNet") = shared_.address();
  ++shared_.field<int>("refCount");
  int done = 0;
  must(end.transport.field<Request>("proxySetup")(
           end.connection.address(), state_.address(), request.address(),
           static_cast<int>(library_["setupReq"]), handle.data(), sizeof handle, &done),
       "proxySetup");
  return end;
}

bool StockProxy::join(End& end, const char* resources, const Meeting& meeting,
                      const Struct& infos) {
  const Struct request = Struct::zeroed(library_, "collNetConnectArgs");
  const Owned owner(request.address(), std::free);
  request.field<int>("rank") = meeting.rank;
  request.field<int>("nranks") = meeting.ranks;
  request.field<void*>("connectInfos") = infos.address();
  void* map = nullptr;
  int done = 0;
  must(end.transport.field<Request>("proxyConnect")(
           end.connection.address(), state_.address(), request.address(),
           static_cast<int>(library_["collNetConnectArgs"]), static_cast<void*>(&map), sizeof map,
           &done),
       "proxyConnect");
  if (map == nullptr) return false;
  const Struct own = end.connection.pointee("transportResources", resources);
  end.head = &own.pointee("sendMem", "ncclSendMem").field<uint64_t>("head");
  end.tail = &own.pointee("recvMem", "ncclRecvMem").field<uint64_t>("tail");
  end.fifo = &own.pointee("recvMem", "ncclRecvMem").field<Fifo>("connFifo");
  for (size_t slot = 0; slot < kSlots; ++slot) end.fifo[slot].size = -1;
  return true;
}

bool StockProxy::connect(Meeting& meeting, bool reverses_handles) {
  const Struct infos = Struct::zeroed(library_, "ncclConnect", static_cast<size_t>(meeting.ranks));
  const Owned owner(infos.address(), std::free);
  for (size_t channel = 0; channel < channels_; ++channel) {
    Meeting::Handle handle{};
    End& receiver = set_up(receivers_, "recv", handle);
    if (channel == 0) {
      std::vector<Meeting::Handle> handles = meeting.gather(handle);
      if (reverses_handles) std::ranges::reverse(handles);
      for (size_t rank = 0; rank < handles.size(); ++rank) {
        std::memcpy(infos[rank].address(), handles[rank].data(), sizeof handle);
      }
    }
    if (!join(receiver, "recvResources", meeting, infos) ||
        !join(set_up(senders_, "send", handle), "sendResources", meeting, infos)) {
      return false;
    }
  }
  return true;
}

Struct StockProxy::arguments(const std::vector<End>& ends, const Allreduce& call) const {
  Struct args = Struct::zeroed(library_, "ncclProxyArgs");
  for (size_t channel = 0; channel < channels_; ++channel) {
    const Struct sub = args.inner("subs", "ncclProxySubArgs")[channel];
    sub.field<void*>("connection") = ends[channel].connection.address();
    sub.field<int>("nsteps") = static_cast<int>(call.steps);
  }
  args.field<int>("nsubs") = static_cast<int>(channels_);
  args.field<int>("sliceSteps") = args.field<int>("chunkSteps") = 1;
  args.field<size_t>("chunkSize") = call.chunk_bytes;
  args.field<uint8_t>("dtype") = static_cast<uint8_t>(call.type);
  args.field<uint8_t>("redOp") = static_cast<uint8_t>(call.op);
  args.field<uint8_t>("coll") = static_cast<uint8_t>(library_["ncclFuncAllReduce"]);
  args.field<int>("state") = static_cast<int>(library_["ncclProxyOpReady"]);
  return args;
}

void StockProxy::run(const Allreduce& call) {
  struct Operation {
    Owned args;
    Progress progress;
    const int& state;
    const int& is_idle;
  };
  const auto start = [&](const std::vector<End>& ends) {
    const Struct args = arguments(ends, call);
    return Operation{{args.address(), std::free},
                     ends.front().transport.field<Progress>("proxyProgress"),
                     args.field<int>("state"),
                     args.field<int>("idle")};
  };
  const std::array operations{start(senders_), start(receivers_)};
  const auto none = static_cast<int>(library_["ncclProxyOpNone"]);
  auto* const buffer = shared_.field<std::byte*>("hostBuff");
  std::vector<uint64_t> written(channels_);
  std::vector<uint64_t> read(channels_);

  for (size_t chunks = 0; operations[0].state != none || operations[1].state != none;) {
    bool is_idle = true;
    for (const Operation& operation : operations) {
      if (operation.state == none) continue;
      must(operation.progress(state_.address(), operation.args.get()), "proxyProgress");
      is_idle = is_idle && operation.is_idle != 0;
    }
    for (size_t channel = 0; channel < channels_; ++channel) {
      const End& out = senders_[channel];
      for (uint64_t& step = written[channel]; *out.head + kSlots > base_ + step; ++chunks) {
        Fifo& slot = out.fifo[(base_ + step) % kSlots];
        if (call.write) call.write(channel, step, {buffer + slot.offset, call.chunk_bytes});
        slot.size = static_cast<ssize_t>(call.chunk_bytes);
        *out.tail = base_ + ++step;
      }
      const End& in = receivers_[channel];
      for (uint64_t& step = read[channel]; *in.tail > base_ + step; *in.head = base_ + ++step) {
        const Fifo& slot = in.fifo[(base_ + step) % kSlots];
        if (call.read) call.read(channel, step, {buffer + slot.offset, call.chunk_bytes});
      }
    }
    if (is_idle && call.must_stop && call.must_stop(chunks)) return;
    if (is_idle) sched_yield();  // As NCCL's progress thread does.
  }
  if (std::ranges::count(read, call.steps) != std::ssize(read)) {
    throw std::runtime_error("the proxy ended before every chunk was read");
  }
  base_ += call.steps;
}

}  // namespace weir::test
