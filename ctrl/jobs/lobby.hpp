// Where ranks wait until their job is complete: at a switch, or at a controller.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ctrl/jobs/gathering.hpp"
#include "ctrl/jobs/job_view.hpp"
#include "ctrl/jobs/policy.hpp"
#include "ctrl/jobs/ration.hpp"
#include "dataplane/aggregate/verdict.hpp"

namespace weir::jobs {

struct JobName {
  const Tenant* tenant = nullptr;
  std::string name;
  uint8_t tree_index = 0;  // A job may reach one switch at several addresses.
  uint64_t run = 0;        // Of a job that comes back for a lost tree.

  auto operator<=>(const JobName&) const = default;
};

class Lobby {
 public:
  // It takes over a gathering's confirmed claims, and from then on answers their joins itself.
  // Only those: the other claims may not be where their packets say.
  class Host {
   public:
    // False if it cannot tell yet, and is to be asked again.
    virtual bool on_complete(const JobName& name, const Gathering& gathering, Time now) = 0;
    virtual void on_refusal(const JobName& name, const Gathering& gathering,
                            const wire::Failure& failure, Time now) = 0;
    // Whether a running job of this name has this rank.
    virtual bool has_seat(const JobName& name, uint16_t rank) const = 0;
    virtual void send_control(const wire::Path& path, wire::Bytes datagram) = 0;
    virtual uint64_t random() = 0;
    virtual uint32_t new_job_id() = 0;

   protected:
    ~Host() = default;
  };

  // With no tenants, anyone is admitted. They must outlive it.
  Lobby(const std::vector<Tenant>& tenants, Host& host);

  aggregate::Verdict on_join(const wire::Path& path, const wire::Join& join, Time now);
  void on_abort(const wire::Abort& abort, Time now);
  // Call it about ten times a second.
  void expire(Time now);

  // False if no job of this id is forming.
  bool refuse(uint32_t id, const wire::Failure& failure, Time now);
  void drain() { draining_ = true; }
  bool is_draining() const { return draining_; }
  std::vector<JobView> jobs(Time now) const;
  // The tenant of a switch that has none.
  const Tenant& anyone() const { return anyone_; }

 private:
  using Gatherings = std::map<JobName, Gathering>;
  struct Ticket {
    Gatherings::iterator gathering;
    Source source;
  };

  const Tenant* tenant_of(const wire::Join& join) const;
  void turn_away(const wire::Path& path, const wire::Join& join, std::string_view reason);
  bool settle(Gatherings::iterator gathering, Time now);
  void refuse(Gatherings::iterator gathering, const wire::Failure& failure, Time now);
  void forget(Gatherings::iterator gathering);
  void forget_claim(uint64_t nonce);

  const std::vector<Tenant>& tenants_;
  const Tenant anyone_{.name = "default"};
  Host& host_;
  Gatherings gatherings_;
  std::unordered_map<uint64_t, Ticket> claims_;  // By nonce.
  Ration gathering_room_;
  Ration claim_room_;
  bool draining_ = false;
};

// What the other ranks are told when this one gives up.
wire::Failure passed_on(const wire::Abort& abort, uint16_t rank);

// The answer to a control message of another version, unless it is itself such an answer.
std::optional<wire::WrongVersion> answer_wrong_version(wire::Bytes datagram);

}  // namespace weir::jobs
