// The checks of drivers, binding and permissions.
#include <linux/capability.h>

#include <algorithm>

#include "ctrl/switch/daemon/shared_nic.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "dataplane/dpdk/page_pool.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "tools/weir/doctor/checks.hpp"
#include "tools/weir/doctor/drivers.hpp"

namespace weir::doctor {
namespace {

using config::PortKind;

constexpr std::string_view kMellanox = "0x15b3";
constexpr std::string_view kAmazon = "0x1d0f";

class Inspection {
 public:
  // `serious` is the level of a finding that would stop a switch from using a device.
  Inspection(const Machine& machine, Level serious) : machine_(machine), serious_(serious) {}

  void poll_mode_driver(const std::string& name, const std::string& needed_by) {
    if (has_driver(machine_, name)) return;
    std::string package = "librte-net-" + name;
    std::ranges::replace(package, '_', '-');
    add(serious_, "drivers", fmt::format("DPDK lacks its {} driver, for {}", name, needed_by),
        fmt::format("as root: apt-get install '{}*'", package));
  }

  void port(const config::Port& port) {
    const std::string subject = "port " + port.name;
    if (port.kind == PortKind::kInterface) {
      poll_mode_driver("af_packet", subject);
      kernel_interface(port, port.device);
    }
    if (port.kind != PortKind::kDevice) return;
    if (const auto problem = control::need_of_trust(machine_, port)) {
      add(Level::kWarning, "devices", problem->message, problem->remedy);
    }
    if (dpdk::is_bond(port.device)) poll_mode_driver("bond", subject);
    for (const std::string& device : dpdk::devices_in(port.device)) {
      const std::string folder = control::device_folder(device);
      if (dpdk::is_virtual(device)) {
        virtual_device(port, device);
      } else if (!machine_.has(folder)) {
        add(serious_, "devices",
            fmt::format("{}: there is no {}device {}", subject,
                        config::is_pci_address(device) ? "PCI " : "", address_of(folder)),
            "find its address with: dpdk-devbind.py --status-dev net");
      } else if (config::is_pci_address(device)) {
        card(folder, &port);
      }
    }
  }

  // `port` is the one that is to use the card, or null.
  void card(const std::string& folder, const config::Port* port) {
    const std::string address = address_of(folder);
    const std::string driver = machine_.link(folder + "/driver");
    const std::string bound =
        address + (driver.empty() ? " has no driver" : " is bound to " + driver);

    if (driver == "mlx5_core" || (driver == "mlx4_core" && port != nullptr)) {
      add(Level::kOk, "devices", bound + ", which shares it with DPDK");
      poll_mode_driver(driver.substr(0, driver.find('_')), address);
      verbs_access(folder);
      if (port != nullptr) shared_nic(folder, *port);
    } else if (machine_.line(folder + "/vendor") == kMellanox && driver != "mlx4_core") {
      add(serious_, "devices", bound + ", and DPDK needs it on its kernel driver",
          "as root: dpdk-devbind.py --bind mlx5_core " + address);
    } else if (driver == "vfio-pci" || driver == "uio_pci_generic" || driver == "igb_uio") {
      user_space_card(folder, driver, bound);
      if (port != nullptr && is_ena(folder)) ena_port(*port);
    } else if (port != nullptr) {
      add(serious_, "devices", bound + ", so DPDK cannot use it",
          binding(folder) + " (the kernel loses the interface); or make it an 'interface' port" +
              iommu_hint(folder));
    } else if (driver.empty()) {
      add(Level::kWarning, "devices", bound, binding(folder) + iommu_hint(folder));
    } else {
      add(Level::kOk, "devices", bound + ", for 'interface' and 'socket' ports");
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

  bool has_iommu(const std::string& folder) const {
    return !machine_.link(folder + "/iommu_group").empty();
  }
  bool is_ena(const std::string& folder) const {
    return machine_.line(folder + "/vendor") == kAmazon;
  }

  std::string binding(const std::string& folder) const {
    std::string module = has_iommu(folder) ? "vfio-pci" : "uio_pci_generic";
    if (is_ena(folder)) module = "igb_uio";
    return fmt::format("as root: modprobe {0}{1}; dpdk-devbind.py --bind {0} {2}", module,
                       is_ena(folder) ? " wc_activate=1" : "", address_of(folder));
  }

  // A guest has no firmware of its own to turn an IOMMU on in.
  std::string iommu_hint(const std::string& folder) const {
    if (has_iommu(folder)) return "";
    if (is_ena(folder) || machine_.has_cpu_flag("hypervisor")) {
      return "; this virtual machine has no IOMMU, so the switch will need root and hugepages";
    }
    return "; vfio-pci is safer, and needs the IOMMU, which is off: turn it on in the firmware, "
           "and on Intel boot with intel_iommu=on iommu=pt";
  }

  void virtual_device(const config::Port& port, const std::string& device) {
    const std::string subject = "port " + port.name;
    const std::optional<std::string> driver = driver_for_name(machine_, device);
    if (!driver) {
      add(serious_, "drivers",
          fmt::format("{}: DPDK has no driver for {}", subject, dpdk::device_name(device)),
          "check the name, and find the package with: apt-cache search librte-net");
    }
    if (const uint32_t most = dpdk::page_pool_frame_bytes() - wire::link_bytes(1);
        driver == "af_xdp" && port.mtu > most) {
      add(serious_, "devices", fmt::format("{}: af_xdp takes an MTU of at most {}", subject, most),
          "lower its mtu");
    }
    if (driver == "tap" || driver == "af_xdp") network_rights(subject);
    if (driver == "af_xdp" || driver == "af_packet") {
      for (const std::string& name : dpdk::values_of(device, "iface")) kernel_interface(port, name);
    }
  }

  void kernel_interface(const config::Port& port, const std::string& name) {
    const std::string subject = "port " + port.name;
    raw_sockets(serious_, subject);
    const std::string folder = "/sys/class/net/" + name;
    const int64_t mtu = machine_.number(folder + "/mtu").value_or(0);
    if (!machine_.has(folder)) {
      add(serious_, "devices", subject + ": there is no interface " + name,
          "find its name with: ip -brief link");
    } else if (machine_.line(folder + "/operstate").ends_with("down")) {
      add(Level::kWarning, "devices", subject + ": " + name + " is down",
          "check its cable or peer, and as root: ip link set " + name + " up");
    } else if (mtu >= port.mtu) {
      add(Level::kOk, "devices", subject + ": " + name + " is up");
    }
    // The switch raises it, if it may.
    if (mtu != 0 && mtu < port.mtu) {
      add(machine_.has_capability(CAP_NET_ADMIN) ? Level::kWarning : serious_, "devices",
          fmt::format("{} has an MTU of {}, and {} only {}", subject, port.mtu, name, mtu),
          fmt::format("as root: ip link set {} mtu {}", name, port.mtu));
    }
  }

  void network_rights(const std::string& needed_by) {
    if (machine_.has_capability(CAP_NET_ADMIN)) return;
    add(serious_, "permissions", "this user lacks CAP_NET_ADMIN, for " + needed_by,
        "run such a switch as root or as the service");
  }

  // A card with representors has several interfaces, and a DPU's ports are named after them.
  void shared_nic(const std::string& folder, const config::Port& port) {
    std::vector<std::string> names = machine_.names(folder + "/net");
    if (std::ranges::count(names, port.name) != 0) names = {port.name};
    if (names.size() != 1) return;
    kernel_interface(port, names[0]);
    const KernelInterface interface(names[0]);
    const control::SharedNic nic(machine_, interface, port);
    for (const auto& [message, remedy] : nic.arp_problems())
      add(serious_, "devices", message, remedy);
    for (const auto& problem : {nic.kernels_loss(), nic.roce_problem()}) {
      if (problem) add(Level::kWarning, "devices", problem->message, problem->remedy);
    }
  }

  void user_space_card(const std::string& folder, const std::string& driver,
                       const std::string& bound) {
    const std::string address = address_of(folder);
    if (is_ena(folder) && driver != "igb_uio") {
      add(Level::kWarning, "devices", bound + ", and an ENA is slow without write combining",
          "unless this is Amazon's patched vfio-pci, " + binding(folder));
    } else if (driver != "vfio-pci" && has_iommu(folder)) {
      add(Level::kWarning, "devices", bound + ", which the IOMMU may block", binding(folder));
    } else {
      add(Level::kOk, "devices", bound);
    }
    if (driver == "vfio-pci") vfio_access(folder);
    if (machine_.lacks_iommu(address) && !machine_.has_capability(CAP_SYS_ADMIN)) {
      add(serious_, "permissions",
          address + " has no IOMMU, and only root can find the physical addresses that it needs",
          "run the switch as root");
    }

    const std::optional<std::string> poll_mode = driver_for_card(machine_, folder);
    if (!poll_mode) {
      add(serious_, "drivers", "DPDK has no driver for " + address,
          "find the package with: apt-cache search librte-net");
    } else if (poll_mode == "ice") {
      ice_package(address);
    }
  }

  void ice_package(const std::string& address) {
    for (const char* folder :
         {"/lib/firmware/updates/intel/ice/ddp", "/lib/firmware/intel/ice/ddp"}) {
      if (machine_.has(folder + std::string("/ice.pkg"))) return;
      const std::vector<std::string> packed = machine_.names(folder, "ice.pkg.");
      if (packed.empty()) continue;
      return add(Level::kWarning, "drivers",
                 fmt::format("{} needs {}, which not every DPDK can unpack", address, packed[0]),
                 fmt::format("if the switch finds no device, unpack it as {}/ice.pkg", folder));
    }
    add(serious_, "drivers", address + " needs its DDP package, intel/ice/ddp/ice.pkg",
        "install firmware-misc-nonfree (Debian) or linux-firmware (Ubuntu)");
  }

  void ena_port(const config::Port& port) {
    if (port.mode != config::PortMode::kBridge && !port.mac) return;
    add(serious_, "devices",
        "port " + port.name + " is an ENA, which has one MAC address and no promiscuous mode",
        "make it an endpoint or routed, with no mac");
  }

  void vfio_access(const std::string& folder) {
    const std::string group = machine_.link(folder + "/iommu_group");
    const std::string node = "/dev/vfio/" + group;
    if (!machine_.may_write(node) && !machine_.may_write("/dev/vfio/noiommu-" + group)) {
      add(serious_, "permissions", "this user cannot open " + node + ", for " + address_of(folder),
          "run the switch as root, or as root: chown USER " + node);
    }
    for (const std::string& other : machine_.names(folder + "/iommu_group/devices")) {
      const std::string driver = machine_.link(control::device_folder(other) + "/driver");
      if (driver.empty() || driver == "vfio-pci" || driver == "pci-stub" || driver == "pcieport") {
        continue;
      }
      add(serious_, "devices",
          fmt::format("{} is in the IOMMU group of {}, and bound to {}", other, address_of(folder),
                      driver),
          "VFIO takes only whole groups, so as root: dpdk-devbind.py --bind vfio-pci " + other);
    }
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
  }

  const Machine& machine_;
  Level serious_;
};

}  // namespace

Findings check_devices(const Machine& machine, const config::SwitchConfig* planned) {
  Inspection inspection(machine, planned != nullptr ? Level::kFailure : Level::kWarning);
  if (planned != nullptr) {
    for (const config::Port& port : planned->ports) inspection.port(port);
  } else {
    inspection.poll_mode_driver("af_packet", "weir lab");
    inspection.raw_sockets(Level::kWarning, "'interface' ports and weir lab");
    for (const std::string& address : machine.names("/sys/bus/pci/devices")) {
      const std::string folder = control::device_folder(address);
      if (machine.line(folder + "/class").starts_with("0x02")) inspection.card(folder, nullptr);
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
