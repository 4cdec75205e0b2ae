"""A real DPDK driver on an emulated PCI NIC, bound to vfio-pci. scripts/test-qemu runs this."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

from frames import VLAN, ethernet, ip, udp

BUILD = Path(os.environ["HLLMON_BUILD"])
KERNEL = Path(os.environ["HLLMON_KERNEL"])  # an unpacked linux-image package
QEMU = "qemu-system-x86_64"
MODULES = ["irqbypass", "vfio", "vfio_iommu_type1", "vfio_virqfd", "vfio-pci-core", "vfio-pci"]
DRIVERS = ["bus_pci", "mempool_ring", "net_e1000"]
PORT = "0000:00:05.0"

INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
hllmon live {PORT}
for module in {" ".join(MODULES)}; do insmod /$module.ko; done
echo vfio-pci > /sys/bus/pci/devices/{PORT}/driver_override
echo {PORT} > /sys/bus/pci/drivers_probe
hllmon live {PORT}
echo 96 > /proc/sys/vm/nr_hugepages
hllmon ports
hllmon live {PORT} --cores 0,1 --queues 4 --interval 1s --duration 15s --format json
echo "exit status $?"
poweroff -f
"""


def copy_with_libraries(program, root, place):
    listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    for source, target in [(program, place), *((path, path) for path in
                                               re.findall(r"(/\S+) \(", listed))]:
        target = root / str(target).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def build_initramfs(folder):
    root = folder / "root"
    for name in "proc", "sys", "dev", "tmp", "var/run", "usr/lib":
        (root / name).mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")
    copy_with_libraries(shutil.which("busybox"), root, "bin/busybox")
    copy_with_libraries(BUILD / "hllmon", root, "bin/hllmon")
    for name in DRIVERS:
        driver = max(Path("/usr/lib").glob(f"*/dpdk/pmds-*/librte_{name}.so.*"))
        copy_with_libraries(driver, root, driver)
    for name in MODULES:
        shutil.copy(next(KERNEL.rglob(f"{name}.ko")), root)
    # A library that is both a driver and another's dependency must be one file, or it loads twice.
    for driver in root.glob("usr/lib/*/dpdk/pmds-*/*"):
        for twin in driver.parents[2].glob(driver.name.split(".")[0] + ".so.*"):
            twin.unlink()
            twin.hardlink_to(driver)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc > ../initrd", shell=True, cwd=root, check=True)
    return folder / "initrd"


def traffic():
    """2,000 flows of IPv4, IPv6, tagged and jumbo frames, for RSS to spread."""
    for flow in range(2000):
        payload = udp(1024 + flow, 9, bytes(8000 if flow % 100 == 1 else 18))
        packet = (ip(f"2001:db8::{flow:x}", "::1", payload) if flow % 4 == 0 else
                  ip(0x7F000002 + flow, "127.0.0.1", payload))
        yield ethernet(b"\x00\x64\x08\x00" + packet, VLAN) if flow % 4 == 2 else ethernet(packet)


def send(wire, address, frames):
    for frame in frames:
        wire.sendto(frame, address)
        time.sleep(0.001)


def test_a_pci_port_counts_exactly(tmp_path):
    devices = subprocess.run([QEMU, "-device", "help"], capture_output=True, text=True).stdout
    nic = "igb" if '"igb"' in devices else "e1000e"
    guest_end, our_end = str(tmp_path / "guest"), str(tmp_path / "ours")
    wire = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    wire.bind(our_end)
    wire.settimeout(30)
    frames = list(traffic())

    qemu = subprocess.Popen([
        QEMU, "-accel", "tcg", "-M", "q35,sata=off,kernel-irqchip=split", "-cpu", "max",
        "-smp", "2", "-m", "768", "-nographic", "-vga", "none", "-no-reboot", "-nic", "none",
        "-device", "intel-iommu,intremap=on,aw-bits=48",
        "-netdev", f"dgram,id=n,local.type=unix,local.path={guest_end},"
                   f"remote.type=unix,remote.path={our_end}",
        "-device", f"{nic},netdev=n,addr=5,romfile=",
        "-kernel", next(KERNEL.glob("boot/vmlinuz-*")), "-initrd", build_initramfs(tmp_path),
        "-append", "console=ttyS0 quiet panic=-1 intel_iommu=on",
    ], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace")
    watchdog = threading.Timer(180, qemu.kill)
    watchdog.start()

    console, rows, sent = "", [], False
    try:
        for line in qemu.stdout:
            console += line
            if line.startswith("{"):
                rows.append(json.loads(line))
                if not sent and not rows[-1]["links_down"]:
                    sent = True
                    send(wire, guest_end, frames)
    finally:
        watchdog.cancel()
        qemu.kill()
        qemu.wait()
    print(nic, *(line for line in console.splitlines() if not line.startswith("{")), sep="\n")

    assert "needs binding" in console and "needs hugepages" in console
    assert re.search(f"{PORT} +vfio-pci +\\S+ +ready", console) and "exit status 0" in console
    assert nic != "igb" or "4 RSS queues" in console
    total = rows[-1]
    print({name: total[name] for name in ("packets", "bytes", "flows", "dropped", "busy_by_core")})
    assert (total["packets"], total["flows"], total["dropped"]) == (2000, 2000, 0)
    assert total["bytes"] == sum(map(len, frames))
    assert nic != "igb" or all(total["busy_by_core"].values())
