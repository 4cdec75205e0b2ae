"""What hllmon may take from its host, and what it needs of it. Every PCI device is made up."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from network import frames, ip_link
from program import BUILD, command, refusal, wait_for, write

ADDRESS = "0000:3b:00.0"
DEVICE = Path("sys/bus/pci/devices") / ADDRESS
# EAL refuses this before it probes anything, so a run that passes the guards opens no device.
STOP_AT_EAL = ["--", "--no-pci", "--no-such-option"]


def make_device(driver, *folders):
    write(DEVICE / "class", b"0x020000\n")
    (DEVICE / "driver").symlink_to(f"../drivers/{driver}")
    for folder in folders:
        (DEVICE / folder).mkdir(parents=True)


def with_sysfs(folder, *arguments, before=()):
    """All that hllmon prints while a folder of /sys is replaced by the made-up one."""
    script = f'mount --bind {folder} /{folder} && exec "$@"'
    return subprocess.run(["unshare", "-m", "sh", "-c", script, "-", *before, *command(*arguments)],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def with_device(*arguments, **options):
    return with_sysfs("sys/bus/pci/devices", *arguments, **options)


def give_address(interface):
    subprocess.run(["ip", "address", "add", "127.1.0.1/32", "dev", interface], check=True)


@pytest.mark.parametrize("layers", [[], ["bridge"], ["macvlan"], ["bridge", "macvlan"]], ids=str)
def test_af_xdp_on_the_hosts_interface_needs_force(veth, layers):
    top = veth.name
    for kind in layers:
        if kind == "bridge":
            ip_link("add", "name", "up" + kind, "type", kind)
            ip_link("set", top, "master", "up" + kind)
        else:
            ip_link("add", "link", top, "name", "up" + kind, "type", kind)
        top = "up" + kind

    def attempt(*options):
        return subprocess.run(command("live", "net_af_xdp0,iface=tap0", *options, *STOP_AT_EAL),
                              capture_output=True, text=True).stderr

    assert "DPDK" in attempt() and "with --force" not in attempt()
    give_address(top)
    assert "tap0 carries this host's addresses" in refusal(1, "live", "net_af_xdp0,iface=tap0")
    assert "DPDK" in attempt("--force") and "addresses" not in attempt("--force")


def test_a_passive_virtual_device_needs_no_force(veth, live):
    give_address("tap0")
    running = live("net_pcap0,rx_iface_in=tap0")
    veth.send(frames(0, 5))
    running.wait_for_packets(5)
    assert running.stop().total["flows"] == 5


@pytest.mark.parametrize("driver", ["ixgbe", "mlx5_core"])
@pytest.mark.parametrize("folders", [["net"], ["virtio0/net"], ["net/elsewhere0"],
                                     ["net/tap0", "virtfn0/net"]], ids=str)
def test_a_device_in_another_namespace_needs_force(veth, driver, folders):
    make_device(driver, *folders)
    listing = with_device("ports")
    assert "may carry this host's addresses" in listing and "bind" not in listing
    refused = with_device("live", ADDRESS, *STOP_AT_EAL)
    assert "with --force" in refused and "bind" not in refused
    assert "with --force" not in with_device("live", ADDRESS, "--force", *STOP_AT_EAL)


@pytest.mark.parametrize("differing", [None, "ifindex", "address"])
def test_a_namesake_in_another_namespace_is_told_apart(veth, differing):
    make_device("ixgbe", "net/tap0")
    for name, other in ("ifindex", b"9999\n"), ("address", b"02:00:00:00:00:01\n"):
        true = Path("/sys/class/net/tap0", name).read_bytes()
        write(f"sys/class/net/tap0/{name}", other if name == differing else true)
    assert ("bind" in with_sysfs("sys", "ports")) == (not differing)
    assert ("with --force" in with_sysfs("sys", "live", "net_af_xdp0,iface=tap0", *STOP_AT_EAL)) \
        == bool(differing)


@pytest.mark.parametrize("driver, group, needs", [
    ("uio_pci_generic", b"", ["CAP_SYS_ADMIN", "a writable /sys"]),
    ("vfio-pci", b"vfio-noiommu\n", ["CAP_SYS_ADMIN", "CAP_SYS_RAWIO"]),
    ("vfio-pci", b"", [])])
def test_what_a_device_without_an_iommu_needs(namespace, driver, group, needs):
    make_device(driver)
    write(DEVICE / "9999/name", group)
    (DEVICE / "iommu_group").symlink_to("9999")
    as_root = with_device("ports")
    assert ("Without an IOMMU" in as_root) == bool(needs) and "needs CAP_SYS_ADMIN," not in as_root

    as_service = ["setpriv", "--bounding-set=-sys_admin,-sys_rawio"]
    for arguments in ["ports"], ["live", ADDRESS, *STOP_AT_EAL]:
        said = with_device(*arguments, before=as_service)
        assert re.findall(r"needs (CAP_SYS_\w+|a writable /sys),", said) == needs


def test_a_core_outside_the_inherited_affinity_is_preferred_on_its_node(veth):
    if len(cpus := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("it takes two CPUs")
    inherited, isolated = cpus[:2]
    # A veth is on no node, which is -1. A server whose nodes take turns has such a long list.
    others = "".join(f"{cpu}," for cpu in range(700, 1000, 2))
    write("sys/devices/system/node/node-1/cpulist", f"{others}{isolated}\n".encode())
    said = with_sysfs("sys/devices/system/node", "live", "tap0", "--queues", 1, "--duration",
                      "100ms", "--cores", f"{inherited},{isolated}",
                      before=["taskset", "-c", str(inherited)])
    assert f"core {inherited} has no queue" in said


def test_the_unprivileged_units_capabilities_suffice(veth):
    unit = (BUILD / "config/hllmon-unprivileged.service").read_text()
    assert re.findall(r"^\w*Capabilit\w+=(.*)", unit, re.M) == ["CAP_NET_RAW"] * 2
    only = [f"--{kind}=-all,+net_raw" for kind in ("inh-caps", "ambient-caps", "bounding-set")]
    # A user namespace has power only over a network namespace of its own, so tap0 moves to one.
    script = """echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
                echo && read -r _ && ip link set tap0 up && exec "$@" >rows 2>log"""
    with subprocess.Popen(
            ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--net", "sh", "-c",
             script, "-", "setpriv", "--no-new-privs", *only,
             *command("live", "tap0", "--format", "json", "--duration", "30s", "--save", "h.db")],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        ip_link("set", "tap0", "netns", str(process.pid))
        process.stdin.write(b"\n")
        process.stdin.flush()
        wait_for(lambda: Path("log").exists() and "polling core" in Path("log").read_text())
        proc = Path(f"/proc/{process.pid}")
        assert "CapPrm:\t0000000000002000" in (proc / "status").read_text()
        assert (proc / "uid_map").read_text().split() == ["1000", "0", "1"]
        veth.send(frames(0, 20))
        process.terminate()
    assert process.returncode == 0
    assert json.loads(Path("rows").read_text().splitlines()[-1])["packets"] == 20
