// The checks of a machine, on trees that stand in for /sys, /proc and /dev.
#include "tools/weir/doctor/checks.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "dataplane/base/text.hpp"
#include "tools/weir/doctor/drivers.hpp"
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
using testing::Not;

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
    plan.ports = {{.name = "p0",
                   .device = "3B:00.0,dv_flow_en=1",
                   .mode = config::PortMode::kEndpoint,
                   .mtu = 1500}};
  }
  ~Checks() override { fs::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories(fs::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }

  void link(const std::string& name, const std::string& target) const {
    fs::create_symlink("../" + target, root + kCard + "/" + name);
  }

  void reserve(const std::string& folder, const std::string& size, int count, int free) const {
    write(fmt::format("{}hugepages-{}/nr_hugepages", folder, size), std::to_string(count));
    write(fmt::format("{}hugepages-{}/free_hugepages", folder, size), std::to_string(free));
  }

  // Gives DPDK one driver, which is for the card.
  void identify(const std::string& driver, unsigned vendor, unsigned device) const {
    write(kCard + "/vendor", fmt::format("{:#06x}", vendor));
    write(kCard + "/device", fmt::format("{:#06x}", device));
    write(
        fmt::format("{}/librte_net_{}.so.23", driver_folder(), driver),
        fmt::format(R"(PMD_INFO_STRING= {{"name": "net_{}", "pci_ids": [[{}, {}, 65535, 65535]]}})",
                    driver, vendor, device));
  }

  const std::string root = testing::TempDir() + "weir-doctor-" + std::to_string(getpid());
  const Machine machine{root};
  config::SwitchConfig plan;
};

TEST_F(Checks, HugepagesAreDemandedByTheFileOrByTheLackOfAnIommu) {
  write("/proc/meminfo", "Hugepagesize:       2048 kB");
  EXPECT_THAT(check_memory(machine, &plan),
              ElementsAre(is(Level::kWarning, "0 MiB free", "sysctl -w vm.nr_hugepages=")));
  link("driver", "uio_pci_generic");
  EXPECT_THAT(check_memory(machine, &plan), ElementsAre(is(Level::kFailure, "p0 has no IOMMU")));
  plan.hugepages = config::Hugepages::kOff;
  EXPECT_THAT(check_memory(machine, &plan), ElementsAre(is(Level::kFailure, "IOMMU", "off")));

  fs::remove(root + kCard + "/driver");
  plan.hugepages = config::Hugepages::kOn;
  reserve(kPages, "2048kB", 300, 56);
  EXPECT_THAT(check_memory(machine, &plan), ElementsAre(is(Level::kFailure, "112 MiB free")));
  reserve(kPages, "1048576kB", 1, 0);
  EXPECT_THAT(
      check_memory(machine, &plan),
      ElementsAre(is(Level::kFailure, "1024 MiB", "echo 2 > " + kPages + "hugepages-1048576")));
  reserve(kPages, "1048576kB", 1, 1);
  EXPECT_THAT(check_memory(machine, &plan), ElementsAre(is(Level::kOk, "are free")));
}

TEST_F(Checks, HugepagesCountOnlyOnTheNodeThatNeedsThem) {
  const std::string nodes = "/sys/devices/system/node/";
  plan.hugepages = config::Hugepages::kOn;
  write(kCard + "/numa_node", "1");
  reserve(kPages, "2048kB", 1010, 1010);
  reserve(nodes + "node0/hugepages/", "2048kB", 1000, 1000);
  reserve(nodes + "node1/hugepages/", "2048kB", 10, 10);
  EXPECT_THAT(check_memory(machine, &plan),
              ElementsAre(is(Level::kFailure, "on NUMA node 1, with 20 MiB free", "node1/")));
  write(kCard + "/numa_node", "0");
  EXPECT_THAT(check_memory(machine, &plan), ElementsAre(is(Level::kOk, "are free")));

  // DPDK itself needs some where the process runs.
  write("/sys/devices/system/cpu/online", "0");
  write("/sys/devices/system/cpu/cpu0/node1", "");
  reserve(nodes + "node1/hugepages/", "2048kB", 0, 0);
  EXPECT_THAT(check_memory(machine, &plan), ElementsAre(is(Level::kFailure, "on NUMA node 1")));
}

TEST_F(Checks, ANicsMemoryMustBeThereAndLockable) {
  plan.hugepages = config::Hugepages::kOff;
  write("/proc/self/status", "CapEff:\t0000000000000000");
  write("/proc/self/limits", "Max locked memory         8388608   8388608   bytes");
  write("/proc/meminfo", "MemAvailable:   100000 kB");
  EXPECT_THAT(check_memory(machine, &plan),
              ElementsAre(is(Level::kOk, "off"), is(Level::kFailure, "100000 KiB"),
                          is(Level::kFailure, "8388608 bytes", "memlock")));
  write("/proc/self/limits", "Max locked memory         unlimited   unlimited   bytes");
  write("/proc/meminfo", "MemAvailable:   10000000 kB");
  EXPECT_THAT(check_memory(machine, &plan), ElementsAre(is(Level::kOk, "off")));
}

TEST_F(Checks, ACardOnItsKernelDriverFailsOnlyWhenPlanned) {
  link("driver", "ice");
  EXPECT_THAT(check_devices(machine, nullptr), Each(Field(&Finding::level, Level::kOk)));
  EXPECT_THAT(check_devices(machine, &plan),
              Contains(is(Level::kFailure, "bound to ice", "turn it on in the firmware")));
  write("/proc/cpuinfo", "flags : fpu hypervisor sse4_2");
  EXPECT_THAT(check_devices(machine, &plan),
              Contains(AllOf(is(Level::kFailure, "", "--bind uio_pci_generic"),
                             Field(&Finding::remedy, Not(HasSubstr("firmware"))))));
  link("iommu_group", "17");
  EXPECT_THAT(check_devices(machine, &plan),
              Contains(is(Level::kFailure, "", "--bind vfio-pci 0000:3b:00.0")));
}

TEST_F(Checks, VfioNeedsItsNodeAndTheWholeGroup) {
  link("driver", "vfio-pci");
  link("iommu_group", "17");
  const std::string sibling = "/sys/bus/pci/devices/0000:3b:00.1";
  write("/sys/bus/pci/devices/17/devices/0000:3b:00.1", "");
  write(sibling + "/class", "0x020000");
  fs::create_symlink("../ixgbe", root + sibling + "/driver");
  EXPECT_THAT(check_devices(machine, &plan),
              AllOf(Contains(is(Level::kFailure, "/dev/vfio/17")),
                    Contains(is(Level::kFailure, "00.1 is in the IOMMU group"))));
  write("/dev/vfio/17", "");
  fs::remove(root + sibling + "/driver");
  EXPECT_THAT(check_devices(machine, &plan), Each(Field(&Finding::level, Level::kOk)));
}

TEST_F(Checks, ACardNeedsItsDriverAndAnE810ItsPackage) {
  link("driver", "uio_pci_generic");
  identify("ice", 0x8086, 0x1592);
  EXPECT_THAT(check_devices(machine, &plan), Contains(is(Level::kFailure, "DDP", "firmware")));
  write("/lib/firmware/intel/ice/ddp/ice.pkg.zst", "");
  EXPECT_THAT(check_devices(machine, &plan), Contains(is(Level::kWarning, "ice.pkg.zst")));
  write("/lib/firmware/intel/ice/ddp/ice.pkg", "");
  EXPECT_THAT(check_devices(machine, &plan), Each(Field(&Finding::level, Level::kOk)));
  write(kCard + "/device", "0x0159");
  EXPECT_THAT(check_devices(machine, &plan),
              Contains(is(Level::kFailure, "no driver for 0000:3b")));
  plan.ports[0].device = "net_bonding0,mode=1,member=net_tap0";
  EXPECT_THAT(check_devices(machine, &plan),
              AllOf(Contains(is(Level::kFailure, "its bond driver")),
                    Contains(is(Level::kFailure, "no driver for net_tap0"))));
}

TEST_F(Checks, AnEnaWantsWriteCombiningAndCannotBridge) {
  identify("ena", 0x1d0f, 0xec20);
  link("driver", "uio_pci_generic");
  EXPECT_THAT(check_devices(machine, &plan),
              Contains(is(Level::kWarning, "write combining", "igb_uio wc_activate=1")));
  fs::remove(root + kCard + "/driver");
  link("driver", "igb_uio");
  EXPECT_THAT(check_devices(machine, &plan), Each(Field(&Finding::level, Level::kOk)));
  plan.ports[0].mode = config::PortMode::kBridge;
  EXPECT_THAT(check_devices(machine, &plan), Contains(is(Level::kFailure, "promiscuous")));
}

// The loopback interface stands for the NIC's, or for another on its network.
TEST_F(Checks, ASharedNicNeedsTheKernelsHelp) {
  link("driver", "mlx5_core");
  write(kCard + "/infiniband_verbs/uverbs2/dev", "");
  write("/dev/infiniband/uverbs2", "");
  write(kCard + "/net/lo/mtu", "1500");
  write("/sys/class/net/lo/mtu", "1500");
  plan.ports[0].address = wire::parse_prefix("127.0.0.1/8");
  EXPECT_THAT(check_devices(machine, &plan), Each(Field(&Finding::level, Level::kOk)));

  write("/sys/class/net/lo/device/infiniband/mlx5_0/ports/1/gids/0", "");
  write("/proc/self/status", "CapEff:\t0000000000002000");
  plan.ports[0].mtu = 9000;
  EXPECT_THAT(check_devices(machine, &plan),
              AllOf(Contains(is(Level::kWarning, "no verbs ranks", "enable_roce value false")),
                    Contains(is(Level::kFailure, "only 1500", "ip link set lo mtu 9000"))));

  fs::rename(root + kCard + "/net/lo", root + kCard + "/net/absent0");
  const auto arp_flux = Contains(is(Level::kFailure, "lo is on the network", "arp_ignore=1"));
  EXPECT_THAT(check_devices(machine, &plan),
              AllOf(Contains(is(Level::kFailure, "lacks its address", "dev absent0")), arp_flux));
  write("/proc/sys/net/ipv4/conf/all/arp_ignore", "1");
  EXPECT_THAT(check_devices(machine, &plan), Not(arp_flux));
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

TEST_F(Checks, CoresBelongOnTheCardsNode) {
  write("/sys/devices/system/node/node0/cpulist", "0-3,8-11");
  write("/sys/devices/system/node/node1/cpulist", "4-7,12-15");
  write(kCard + "/numa_node", "1");
  plan.cpus = {7, 8};
  EXPECT_THAT(check_numa(machine, &plan),
              ElementsAre(is(Level::kWarning, "CPU 8 is not", "4-7,12-15")));
  plan.cpus = {7, 12};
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
