"""The guest's kernel and root file system, built once and cached."""

import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tests.guest.archive import write_archive
from tests.guest.debian import Apt, run, unpack
from tests.support.needs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
SITE_PACKAGES = "usr/lib/python3/dist-packages"

_FORMAT = 1  # raise it when the steps below change
_PACKAGES = ("busybox", "gcc", "git", "libc6-dev", "linux-perf", "python3", "valgrind")
_WHEELS = (*PROJECT["dependencies"], "pytest-xdist")
_MODULES = ("virtio_mmio", "9pnet_virtio", "9p")  # for the shared folder
# The whole image is unpacked at every boot, at the speed of emulation.
_UNUSED = (
    "usr/share/[dlm]*",
    "usr/share/perl*",
    "usr/bin/perl*",
    "usr/lib/debug",
    "usr/lib/git-core",
    "usr/bin/git-*",
    "usr/bin/scalar",
    "usr/lib/*/gconv",
    "usr/lib/*/perl*",
    "usr/lib/*/valgrind/*-arm-linux.a",
    "usr/lib/*/valgrind/libvexmultiarch*",
    "usr/lib/*/lib*san.so*",
    "usr/lib/*/lib[cm].a",
    "usr/lib/*/libm-*.a",
    "usr/lib/*/gprofng",
    "usr/lib/gcc/*/*/lib*san*",
    "usr/lib/gcc/*/*/lto1",
    "usr/bin/*lto-dump*",
    "usr/bin/*gold",
    "usr/bin/*dwp",
    "usr/libexec/valgrind/[dehl]*-arm64-linux",
    "usr/libexec/valgrind/*-arm-linux*",
)


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def kernel(self):
        return self.folder / "kernel"

    @property
    def root(self):
        return self.folder / "root.cpio"

    @property
    def python_version(self):
        return (self.folder / "python-version").read_text()


def compile_for_guest(version, root, *folders):
    """Bytecode is the same on every architecture, and making it under emulation takes minutes."""
    own = "{}.{}".format(*sys.version_info) == version
    python = sys.executable if own else shutil.which(f"python{version}", path=os.defpath)
    if python is None:
        print(
            f"The guest will start slowly: there is no python{version} here to compile for it.",
            file=sys.stderr,
        )
        return
    options = ("-qq", "--invalidation-mode=unchecked-hash", "-s", root, "-p", "/")
    # Isolated, so that PYTHONPYCACHEPREFIX and PYTHONOPTIMIZE cannot misplace the result.
    # A file that does not compile is left to fail with a proper message when it is imported.
    subprocess.call([python, "-I", "-m", "compileall", *options, *(root / folder for folder in folders)])


def cached_image():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pytest-pmu"
    recipe = hashlib.sha256(repr((_FORMAT, _PACKAGES, _WHEELS, _MODULES, _UNUSED)).encode()).hexdigest()
    image = Image(cache / f"guest-{recipe[:12]}")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "guest.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.folder.exists():
            print(f"Building the guest in {image.folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _build(Path(scratch)).folder.rename(image.folder)
    return image


def _build(scratch):
    image, root, apt = Image(scratch / "image"), scratch / "root", Apt(scratch / "apt")
    image.folder.mkdir()
    for name in ("bin", "sbin", "lib"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for package in apt.with_dependencies(_PACKAGES):
        unpack(package, root)
    for path in [path for pattern in _UNUSED for path in root.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    (root / "usr/bin/cc").symlink_to("gcc")

    version = os.readlink(root / "usr/bin/python3").removeprefix("python")
    (image.folder / "python-version").write_text(version)
    platforms = ("--platform=manylinux2014_aarch64", "--platform=manylinux_2_28_aarch64")
    target = (f"--python-version={version}", f"--target={root / SITE_PACKAGES}", *platforms)
    run(sys.executable, "-m", "pip", "install", "--no-compile", "--only-binary=:all:", *target, *_WHEELS)
    compile_for_guest(version, root, f"usr/lib/python{version}", SITE_PACKAGES)

    unpack(apt.kernel(), scratch / "kernel", "*/vmlinuz-*", "*/fs/*", "*/net/9p/*", "*/drivers/virtio/*")
    shutil.copyfile(next((scratch / "kernel").rglob("vmlinuz-*")), image.kernel)
    (root / "modules").mkdir()
    for number, code in enumerate(_in_loading_order(scratch / "kernel", _MODULES, {}).values()):
        (root / "modules" / f"{number:02}.ko").write_bytes(code)
    with image.root.open("wb") as out:
        write_archive(root, out)
    return image


def _in_loading_order(kernel, names, found):
    for name in names:
        # A module that is missing is built in.
        if name not in found and (file := next(kernel.rglob(f"{name}.ko*"), None)):
            code = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
            needed = re.search(rb"\0depends=([^\0]*)", code)[1].decode()
            _in_loading_order(kernel, filter(None, needed.split(",")), found)
            found[name] = code
    return found
