"""One boot of the guest, to run one command with the working tree's code."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from pytest_pmu import __version__
from tests.guest import init
from tests.guest.archive import write_archive
from tests.guest.debian import GuestError
from tests.guest.image import PROJECT, SITE_PACKAGES, cached_image, compile_for_guest
from tests.support.needs import GUEST_FLAG, ROOT

QEMU = "qemu-system-aarch64"
_COPIED = (
    "pytest_pmu",
    "tests",
    "examples",
    "benchmarks",
    "docs",
    "conftest.py",
    "pyproject.toml",
    "README.md",
)
_STATUS = re.compile(re.escape(init.STATUS_PREFIX.encode()) + rb"(\d+)\n")


def _write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)


def _install_project(root, python_version):
    """As an editable install of /project would."""
    (root / "project").mkdir(parents=True)
    for name in _COPIED:
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, root / "project" / name, ignore=shutil.ignore_patterns("__pycache__", ".*")
            )
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, root / "project")
    compile_for_guest(
        python_version, root, "project/pytest_pmu", "project/tests/support", "project/tests/guest"
    )
    site = root / SITE_PACKAGES
    _write(site / "project.pth", "/project\n")
    record = site / f"pytest_pmu-{__version__}.dist-info"
    _write(record / "METADATA", f"Metadata-Version: 2.1\nName: {PROJECT['name']}\nVersion: {__version__}\n")
    sections = PROJECT["entry-points"] | {"console_scripts": PROJECT["scripts"]}
    lines = [
        line
        for group, points in sections.items()
        for line in (f"[{group}]", *map(" = ".join, points.items()))
    ]
    _write(record / "entry_points.txt", "\n".join(lines))
    for command, module in {"pytest": "pytest", "pytest-pmu": "pytest_pmu"}.items():
        _write(root / "usr/bin" / command, f'#!/bin/sh\nexec python3 -P -m {module} "$@"\n', 0o755)


def _write_initrd(image, folder, job):
    root, user = folder / "root", init.UNPRIVILEGED_ID
    _install_project(root, image.python_version)
    _write(root / "init", Path(init.__file__).read_text(encoding="utf-8"), 0o755)
    _write(root / "job.json", json.dumps(job))
    _write(root / "etc/passwd", f"root:x:0:0::/tmp:/bin/sh\ntester:x:{user}:{user}::/tmp:/bin/sh\n")
    _write(root / "etc/group", f"root:x:0:\ntester:x:{user}:\n")
    _write(root / "etc/hosts", "127.0.0.1 localhost\n")
    initrd = folder / "initrd"
    shutil.copyfile(image.root, initrd)
    with initrd.open("ab") as out:
        write_archive(root, out, lambda name: user if name.startswith("project") else 0)
    return initrd


def _qemu_command(image, initrd, shared):
    options = {
        "-machine": "virt",
        "-accel": "tcg",
        "-cpu": "cortex-a57",
        # The emulated PMU counts instructions only under -icount, which needs a single CPU.
        # With this shift, each instruction takes one cycle and one virtual nanosecond.
        "-icount": "shift=0,sleep=off",
        "-smp": "1",
        "-m": "2048",
        "-nic": "none",
        "-display": "none",
        "-monitor": "none",
        "-serial": "stdio",
        "-kernel": image.kernel,
        "-initrd": initrd,
        "-append": f"console=ttyAMA0 loglevel=1 panic=-1 cryptomgr.notests {GUEST_FLAG}",
    }
    if shared:
        path = str(shared.resolve()).replace(",", ",,")
        options["-fsdev"] = f"local,id=shared,security_model=none,multidevs=remap,path={path}"
        options["-device"] = "virtio-9p-device,fsdev=shared,mount_tag=shared"
    return [QEMU, "-no-reboot", *(str(word) for option in options.items() for word in option)]


def run_in_guest(argv, *, shared=None, user="root", paranoid=2, timeout=1800, environment=None):
    """The command's exit status. It starts in /mnt, which is the folder `shared`, or else in /project.

    The user `tester` can write to that folder only if everyone can.
    """
    image = cached_image()
    job = {
        "argv": argv,
        "shared": bool(shared),
        "user": user,
        "paranoid": paranoid,
        "environment": environment or {},
    }
    with tempfile.TemporaryDirectory(prefix="pmu-guest-") as folder:
        command = _qemu_command(image, _write_initrd(image, Path(folder), job), shared)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
            watchdog = threading.Timer(timeout, qemu.kill)
            watchdog.start()
            try:
                status = _relay(qemu.stdout)
            finally:
                timed_out = watchdog.finished.is_set()
                watchdog.cancel()
                qemu.kill()
    if status is None:
        raise GuestError(
            f"the guest did not finish within {timeout} s. Raise --guest-timeout."
            if timed_out
            else "the guest stopped without an exit status. Its last words are above."
        )
    return status


def _relay(console):
    for line in console:
        ending = _STATUS.search(line)
        sys.stdout.buffer.write(line[: ending.start()] if ending else line)
        sys.stdout.buffer.flush()
        if ending:
            return int(ending[1])
    return None
