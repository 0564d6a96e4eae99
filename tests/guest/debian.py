"""Debian's arm64 packages, fetched by the host's apt without touching the host's own state."""

import os
import re
import subprocess
from pathlib import Path

SOURCE_VARIABLE = "PMU_GUEST_APT_SOURCE"


class GuestError(Exception):
    """The rig could not do its job. The message has the remedy."""


def run(*argv, **options):
    try:
        done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    except FileNotFoundError:
        raise GuestError(f"building the guest needs {argv[0]}. Install it, or build on Debian.") from None
    if done.returncode:
        raise GuestError(f"{' '.join(map(str, argv))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


class Apt:
    def __init__(self, folder):
        self._folder = folder
        for name in ("lists/partial", "archives/partial", "sources"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        self._choose_sources(folder / "sources")
        settings = {
            "APT::Architecture": "arm64",
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "Dir::State": folder,
            "Dir::State::Lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder,
            "Dir::Cache::Archives": folder / "archives",
            "Dir::Etc::SourceList": os.devnull,
            "Dir::Etc::SourceParts": folder / "sources",
        }
        # The host's hooks would act on the host.
        cleared = ("APT::Architectures", "APT::Update", "DPkg")
        lines = [f"#clear {name};" for name in cleared] + [
            f'{name} "{value}";' for name, value in settings.items()
        ]
        (folder / "apt.conf").write_text("\n".join([*lines, 'APT::Architectures { "arm64"; };\n']))
        self._apt("apt-get", "update", "--error-on=any")

    @staticmethod
    def _choose_sources(folder):
        if line := os.environ.get(SOURCE_VARIABLE):
            (folder / "chosen.list").write_text(line + "\n")
            return
        release = Path("/etc/os-release")
        if not release.exists() or "ID=debian" not in release.read_text().split():
            raise GuestError(
                f"the guest is built from Debian's packages. On another system, set {SOURCE_VARIABLE} to a "
                "sources.list line for a Debian mirror, with signed-by naming Debian's keyring."
            )
        for source in (Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources")):
            if source.exists():
                (folder / source.name).write_bytes(source.read_bytes())

    def _apt(self, program, *arguments):
        return run(
            program,
            "-c",
            self._folder / "apt.conf",
            *arguments,
            env=os.environ | {"LC_ALL": "C"},
            cwd=self._folder,
        )

    def with_dependencies(self, packages):
        self._apt("apt-get", "install", "--download-only", "--yes", *packages)
        return sorted((self._folder / "archives").glob("*.deb"))

    def kernel(self):
        name = re.search(
            r"Depends: (linux-image-\S+)", self._apt("apt-cache", "depends", "linux-image-arm64")
        )[1]
        self._apt("apt-get", "download", name)
        return next(self._folder.glob("linux-image-*.deb"))


def unpack(package, into, *patterns):
    into.mkdir(exist_ok=True)
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as contents:
        options = ("--keep-directory-symlink", "--no-same-owner", "--wildcards")
        run("tar", "-x", "-C", into, *options, *patterns, stdin=contents.stdout)
