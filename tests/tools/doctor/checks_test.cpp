// The checks of a machine, on trees that stand in for /sys, /proc and /dev.
#include "tools/weir/doctor/checks.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "tools/weir/doctor/roce.hpp"

namespace weir::doctor {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

const std::string kCard = "/sys/bus/pci/devices/0000:3b:00.0";
const std::string kPages = "/sys/kernel/mm/hugepages/";

auto is(Level level, const std::string& message, const std::string& remedy = "") {
  return AllOf(Field(&Finding::level, level), Field(&Finding::message, HasSubstr(message)),
               Field(&Finding::remedy, HasSubstr(remedy)));
}

class Checks : public testing::Test {
 protected:
  Checks() {
    write("/proc/self/status", "CapEff:\t000001ffffffffff\nCpus_allowed_list:\t0-1");
    write(kCard + "/class", "0x020000");
    plan.ports = {{.name = "p0", .device = "3B:00.0,dv_flow_en=1"}};
  }
  ~Checks() override { fs::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories(fs::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }

  void link(const std::string& name, const std::string& target) const {
    fs::create_symlink("../" + target, root + kCard + "/" + name);
  }

  const std::string root = testing::TempDir() + "weir-doctor-" + std::to_string(getpid());
  const Machine machine{root};
  config::SwitchConfig plan;
};

TEST_F(Checks, HugepagesAreDemandedOnlyByTheFile) {
  EXPECT_THAT(check_hugepages(machine, nullptr),
              ElementsAre(is(Level::kWarning, "none", "echo 256 >")));
  plan.hugepages = config::Hugepages::kOn;
  EXPECT_THAT(check_hugepages(machine, &plan), ElementsAre(is(Level::kFailure, "demands")));

  write(kPages + "hugepages-2048kB/nr_hugepages", "300");
  write(kPages + "hugepages-2048kB/free_hugepages", "56");
  EXPECT_THAT(check_hugepages(machine, &plan),
              ElementsAre(is(Level::kWarning, "112MiB of 600MiB", "echo 500 >")));
  write(kPages + "hugepages-1048576kB/nr_hugepages", "1");
  write(kPages + "hugepages-1048576kB/free_hugepages", "1");
  EXPECT_THAT(check_hugepages(machine, &plan), ElementsAre(is(Level::kOk, "are free")));
}

TEST_F(Checks, ACardOnItsKernelDriverFailsOnlyWhenPlanned) {
  link("driver", "ice");
  EXPECT_THAT(check_devices(machine, nullptr), Each(Field(&Finding::level, Level::kOk)));
  EXPECT_THAT(check_devices(machine, &plan),
              Contains(AllOf(is(Level::kFailure, "bound to ice", "--bind vfio-pci 0000:3b:00.0"),
                             Field(&Finding::remedy, HasSubstr("IOMMU")))));
}

TEST_F(Checks, VfioNeedsItsNodeAndLockedMemory) {
  link("driver", "vfio-pci");
  link("iommu_group", "17");
  write("/proc/self/status", "CapEff:\t0000000000000000");
  write("/proc/self/limits", "Max locked memory         8388608   8388608   bytes");
  EXPECT_THAT(check_devices(machine, &plan),
              AllOf(Contains(is(Level::kFailure, "/dev/vfio/17")),
                    Contains(is(Level::kWarning, "8388608 bytes", "memlock"))));
  write("/dev/vfio/17", "");
  write("/proc/self/limits", "Max locked memory         unlimited   unlimited   bytes");
  EXPECT_THAT(check_devices(machine, &plan), Each(Field(&Finding::level, Level::kOk)));
}

TEST_F(Checks, MellanoxStaysOnItsKernelDriver) {
  write(kCard + "/vendor", "0x15b3");
  link("driver", "vfio-pci");
  EXPECT_THAT(check_devices(machine, &plan), Contains(is(Level::kFailure, "", "--bind mlx5_core")));

  fs::remove(root + kCard + "/driver");
  link("driver", "mlx5_core");
  write(driver_folder() + "/librte_net_memif.so.23", "");
  EXPECT_THAT(check_devices(machine, &plan),
              AllOf(Contains(is(Level::kFailure, "its mlx5 driver", "librte-net-mlx5")),
                    Contains(is(Level::kFailure, "no verbs device", "ib_uverbs"))));
  write(driver_folder() + "/librte_net_mlx5.so.23", "");
  write(kCard + "/infiniband_verbs/uverbs2/dev", "");
  write("/dev/infiniband/uverbs2", "");
  EXPECT_THAT(check_devices(machine, &plan), Each(Field(&Finding::level, Level::kOk)));
}

TEST_F(Checks, AnInterfaceNeedsRawSocketsAndRoom) {
  plan.ports = {
      {.name = "p0", .kind = config::PortKind::kInterface, .device = "eth9", .mtu = 9000}};
  EXPECT_THAT(check_devices(machine, &plan), Contains(is(Level::kFailure, "no interface eth9")));
  write("/sys/class/net/eth9/mtu", "1500");
  write("/proc/self/status", "CapEff:\t0000000000001fff");
  EXPECT_THAT(check_devices(machine, &plan),
              AllOf(Contains(is(Level::kFailure, "CAP_NET_RAW")),
                    Contains(is(Level::kWarning, "only 1500", "ip link set eth9 mtu 9000"))));
}

TEST_F(Checks, CoresAndPagesBelongOnTheCardsNode) {
  write("/sys/devices/system/node/node0/cpulist", "0-3,8-11");
  write("/sys/devices/system/node/node1/cpulist", "4-7,12-15");
  write(kCard + "/numa_node", "1");
  plan.cpus = {7, 8};
  EXPECT_THAT(check_numa(machine, &plan),
              ElementsAre(is(Level::kWarning, "CPU 8 is not", "4-7,12-15"),
                          is(Level::kWarning, "no hugepages", "node1/hugepages")));
  plan.cpus = {7, 12};
  write("/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages", "512");
  EXPECT_THAT(check_numa(machine, &plan), ElementsAre(is(Level::kOk, "node 1")));
}

TEST_F(Checks, EachCoreNeedsACpu) {
  write("/sys/devices/system/cpu/online", "0-3");
  plan.cores = 3;
  EXPECT_THAT(check_cpus(machine, &plan), ElementsAre(is(Level::kWarning, "share the CPUs 0-1")));
  plan.cpus = {2, 3, 4};
  EXPECT_THAT(check_cpus(machine, &plan), ElementsAre(is(Level::kFailure, "CPU 4")));
}

TEST_F(Checks, SmallSocketBuffersWarn) {
  write("/proc/sys/net/core/rmem_max", "212992");
  write("/proc/sys/net/core/wmem_max", "8388608");
  EXPECT_THAT(check_socket_buffers(machine), ElementsAre(is(Level::kWarning, "208KiB", "sysctl")));
  write("/proc/sys/net/core/rmem_max", "8388608");
  EXPECT_THAT(check_socket_buffers(machine), ElementsAre(is(Level::kOk, "8MiB")));
}

TEST_F(Checks, RoceNeedsAnActivePortWithAnIpv4GidOfVersion2) {
  Adapter adapter{false, {{"rx_prio3_pause", 0}, {"rx_discards_phy", 0}, {"rx_packets", 9}}};
  const auto findings = [&] {
    return check_roce(Machine(root), [&](const std::string&) { return adapter; });
  };
  EXPECT_THAT(findings(), Contains(is(Level::kFailure, "no RDMA device", "modprobe")));
  const std::string port = "/sys/class/infiniband/mlx5_0/ports/1";
  write(port + "/link_layer", "Ethernet");
  write(port + "/state", "1: DOWN");
  EXPECT_THAT(findings(), Contains(is(Level::kFailure, "mlx5_0:1 is down")));
  write(port + "/state", "4: ACTIVE");
  const auto add_gid = [&](const std::string& index, const std::string& gid, const char* type) {
    write(port + "/gids/" + index, gid);
    write(port + "/gid_attrs/types/" + index, type);
    write(port + "/gid_attrs/ndevs/" + index, "ens1");
  };
  add_gid("1", "fe80:0000:0000:0000:0000:00ff:fe00:0001", "RoCE v2");
  add_gid("2", "0000:0000:0000:0000:0000:ffff:0a00:0002", "IB/RoCE v1");
  EXPECT_THAT(findings(), Contains(is(Level::kFailure, "no GID", "IPv4 address")));
  add_gid("3", "0000:0000:0000:0000:0000:ffff:0a00:0002", "RoCE v2");
  write("/sys/class/net/ens1/mtu", "4200");
  EXPECT_THAT(findings(), AllOf(Each(Field(&Finding::level, Level::kOk)),
                                Contains(is(Level::kOk, "GID 3 for RoCEv2: 10.0.0.2 on ens1"))));

  write("/sys/class/net/ens1/mtu", "1500");
  write(port + "/hw_counters/packet_seq_err", "7");
  write("/proc/self/status", "CapEff:\t0");
  write("/proc/self/limits", "Max locked memory         65536        65536        bytes");
  adapter.counters = {{"rx_prio3_pause", 12}, {"rx_discards_phy", 5}};
  EXPECT_THAT(findings(),
              ElementsAre(is(Level::kOk, "GID 3"), is(Level::kWarning, "up to 1024", "mtu 4200"),
                          is(Level::kWarning, "rx_prio3_pause 12", "ethtool -A ens1"),
                          is(Level::kWarning, "packet_seq_err 7, rx_discards_phy 5"),
                          is(Level::kWarning, "64 KiB", "memlock")));
}

}  // namespace
}  // namespace weir::doctor
