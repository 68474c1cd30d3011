// The checks of drivers, binding and permissions.
#include <linux/capability.h>
#include <rte_build_config.h>

#include <algorithm>

#include "dataplane/base/text.hpp"
#include "tools/weir/doctor/checks.hpp"

namespace weir::doctor {
namespace {

using config::PortKind;

constexpr std::string_view kMellanox = "0x15b3";

class Inspection {
 public:
  // `serious` is the level of a finding that would stop a switch from using a device.
  Inspection(const Machine& machine, Level serious) : machine_(machine), serious_(serious) {}

  void poll_mode_driver(const std::string& name, const std::string& needed_by) {
    // A DPDK with no such folder has its drivers linked in.
    if (!machine_.has(driver_folder())) return;
    if (!machine_.names(driver_folder(), "librte_net_" + name + ".so").empty()) return;
    std::string package = "librte-net-" + name;
    std::ranges::replace(package, '_', '-');
    add(serious_, "drivers", fmt::format("DPDK lacks its {} driver, for {}", name, needed_by),
        fmt::format("as root: apt-get install '{}*'", package));
  }

  void port(const config::Port& port) {
    const std::string subject = "port " + port.name;
    if (port.kind == PortKind::kMemif) poll_mode_driver("memif", subject);
    if (port.kind == PortKind::kInterface) kernel_interface(port, subject);
    if (!is_pci(port)) return;
    const std::string folder = pci_folder(port.device);
    if (machine_.has(folder)) {
      card(folder, true);
    } else {
      add(serious_, "devices", subject + ": there is no PCI device " + address_of(folder),
          "find its address with: dpdk-devbind.py --status-dev net");
    }
  }

  void card(const std::string& folder, bool is_planned) {
    const std::string address = address_of(folder);
    const std::string driver = machine_.link(folder + "/driver");
    const std::string bound =
        address + (driver.empty() ? " has no driver" : " is bound to " + driver);
    const std::string bind =
        "as root: modprobe vfio-pci; dpdk-devbind.py --bind vfio-pci " + address;

    if (driver == "mlx5_core") {
      add(Level::kOk, "devices", bound + ", which shares it with DPDK");
      poll_mode_driver("mlx5", address);
      verbs_access(folder);
    } else if (machine_.line(folder + "/vendor") == kMellanox && driver != "mlx4_core") {
      add(serious_, "devices", bound + ", and DPDK needs it on its kernel driver",
          "as root: dpdk-devbind.py --bind mlx5_core " + address);
    } else if (driver == "vfio-pci") {
      add(Level::kOk, "devices", bound);
      vfio_access(folder);
    } else if (driver == "uio_pci_generic" || driver == "igb_uio") {
      add(Level::kWarning, "devices", bound + ", which needs root and leaves DMA unconfined", bind);
    } else if (is_planned && driver != "mlx4_core") {
      add(serious_, "devices", bound + ", so DPDK cannot use it",
          bind + " (the kernel loses the interface); or make it an 'interface' port" +
              iommu_hint(folder));
    } else if (driver.empty()) {
      add(Level::kWarning, "devices", bound, bind + iommu_hint(folder));
    } else {
      add(Level::kOk, "devices",
          bound + (is_planned ? "" : ", for 'interface' and 'socket' ports"));
    }
  }

  void raw_sockets(Level level, const std::string& needed_by) {
    if (machine_.has_capability(CAP_NET_RAW)) return;
    add(level, "permissions", "this user lacks CAP_NET_RAW, for " + needed_by,
        "run such a switch as root or as the service; ranks and 'socket' ports need no rights");
  }

  // Adds an "ok" finding if the check has added none.
  void conclude(const std::string& check, const std::string& message) {
    if (std::ranges::find(findings, check, &Finding::check) == findings.end()) {
      add(Level::kOk, check, message);
    }
  }

  Findings findings;

 private:
  static std::string address_of(const std::string& folder) {
    return folder.substr(folder.rfind('/') + 1);
  }

  void add(Level level, const std::string& check, const std::string& message,
           const std::string& remedy = "") {
    const auto is_same = [&](const Finding& other) { return other.message == message; };
    if (std::ranges::none_of(findings, is_same))
      findings.push_back({level, check, message, remedy});
  }

  std::string iommu_hint(const std::string& folder) const {
    if (!machine_.link(folder + "/iommu_group").empty()) return "";
    return "; vfio-pci needs the IOMMU, which is off: turn it on in the firmware, and on Intel "
           "boot "
           "with intel_iommu=on iommu=pt";
  }

  void kernel_interface(const config::Port& port, const std::string& subject) {
    poll_mode_driver("af_packet", subject);
    raw_sockets(serious_, subject);
    const std::string folder = "/sys/class/net/" + port.device;
    const int64_t mtu = machine_.number(folder + "/mtu").value_or(0);
    if (!machine_.has(folder)) {
      add(serious_, "devices", subject + ": there is no interface " + port.device,
          "find its name with: ip -brief link");
    } else if (machine_.line(folder + "/operstate").ends_with("down")) {
      add(Level::kWarning, "devices", subject + ": " + port.device + " is down",
          "check its cable or peer, and as root: ip link set " + port.device + " up");
    } else if (mtu < port.mtu) {
      add(Level::kWarning, "devices",
          fmt::format("{} has an MTU of {}, and {} only {}", subject, port.mtu, port.device, mtu),
          fmt::format("as root: ip link set {} mtu {}", port.device, port.mtu));
    } else {
      add(Level::kOk, "devices", subject + ": " + port.device + " is up");
    }
  }

  void vfio_access(const std::string& folder) {
    const std::string group = machine_.link(folder + "/iommu_group");
    const std::string node = "/dev/vfio/" + group;
    if (!machine_.may_write(node) && !machine_.may_write("/dev/vfio/noiommu-" + group)) {
      add(serious_, "permissions", "this user cannot open " + node + ", for " + address_of(folder),
          "run the switch as root, or as root: chown USER " + node);
    }
    locked_memory();
  }

  void verbs_access(const std::string& folder) {
    const std::vector<std::string> nodes = machine_.names(folder + "/infiniband_verbs");
    if (nodes.empty()) {
      add(serious_, "drivers", address_of(folder) + " has no verbs device, which DPDK needs",
          "as root: modprobe -a mlx5_ib ib_uverbs");
    } else if (!machine_.may_write("/dev/infiniband/" + nodes[0])) {
      add(serious_, "permissions", "this user cannot open /dev/infiniband/" + nodes[0],
          "install rdma-core, whose udev rules allow it; in a container, pass the device in");
    }
    raw_sockets(serious_, address_of(folder));
    locked_memory();
  }

  void locked_memory() {
    const std::string limit = machine_.field("/proc/self/limits", "Max locked memory");
    if (limit == "unlimited" || machine_.has_capability(CAP_IPC_LOCK)) return;
    add(Level::kWarning, "permissions",
        "only " + limit + " bytes may be locked, and DMA locks them all",
        "set memlock to unlimited in /etc/security/limits.conf, or LimitMEMLOCK=infinity in the "
        "unit");
  }

  const Machine& machine_;
  Level serious_;
};

}  // namespace

std::string driver_folder() { return RTE_EAL_PMD_PATH; }

Findings check_devices(const Machine& machine, const config::SwitchConfig* planned) {
  Inspection inspection(machine, planned != nullptr ? Level::kFailure : Level::kWarning);
  if (planned != nullptr) {
    for (const config::Port& port : planned->ports) inspection.port(port);
  } else {
    inspection.poll_mode_driver("memif", "weir run");
    inspection.poll_mode_driver("af_packet", "weir lab");
    inspection.raw_sockets(Level::kWarning, "'interface' ports and weir lab");
    for (const std::string& address : machine.names("/sys/bus/pci/devices")) {
      const std::string folder = pci_folder(address);
      if (machine.line(folder + "/class").starts_with("0x02")) inspection.card(folder, false);
    }
  }
  inspection.conclude("devices",
                      planned != nullptr ? "no port needs a card" : "no PCI network card");
  inspection.conclude("drivers", "none is known to be missing from DPDK");
  inspection.conclude("permissions", "this user has the rights that were checked for");
  std::ranges::stable_sort(inspection.findings, {}, &Finding::check);
  return inspection.findings;
}

}  // namespace weir::doctor
