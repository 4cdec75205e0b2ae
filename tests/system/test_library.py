"""The sketch library from outside: against Redis, and as installed."""

import os
import subprocess
from pathlib import Path

import pytest
from program import BUILD, ROOT


def test_agreement_with_redis(redis):
    done = subprocess.run([BUILD / "tests/redis_peer", redis().socket], capture_output=True,
                          text=True)
    assert (done.returncode, done.stdout) == (0, "0 differences up to 1000000 elements\n")


@pytest.fixture
def own_install_log():
    """The log of a real installation is what uninstalls it, and may belong to root."""
    log = BUILD / "meson-logs/install-log.txt"
    kept = log.rename(log.with_suffix(".kept")) if log.exists() else None
    yield
    kept.rename(log) if kept else log.unlink(missing_ok=True)


@pytest.mark.unsanitized
def test_the_example_builds_against_the_installed_library(tmp_path, own_install_log):
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir",
                    tmp_path], check=True)
    package = next(Path.cwd().rglob("hll.pc"))
    environment = os.environ | {"PKG_CONFIG_PATH": str(package.parent),
                                "PKG_CONFIG_SYSROOT_DIR": str(tmp_path),
                                "LD_LIBRARY_PATH": str(package.parents[1])}
    subprocess.run(f"cc -Wall -Werror '{ROOT}/hll/example/distinct_lines.c' "
                   "$(pkg-config --cflags --libs hll)", shell=True, check=True, env=environment)
    assert subprocess.run("./a.out", input=b"a\nb\n\na\nb", capture_output=True,
                          env=environment).stdout == b"3 (3 to 3)\n"
