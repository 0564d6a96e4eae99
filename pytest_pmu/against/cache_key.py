"""All that can change a revision's results, as far as it is known before they are measured."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.digests import digest_of, file_digest, files_in
from pytest_pmu.against.installed import Distribution, distributions
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.start import Start
from pytest_pmu.errors import PmuError
from pytest_pmu.files import OUR_FOLDER
from pytest_pmu.machine import describe_machine
from pytest_pmu.native.build import find_compiler, libc_version

Key = Mapping[str, str]
"""Checksums, each under a name that tells the user what has changed."""

# These name a CI job or a terminal, and so differ each time. Their values count only if a test names them.
_PER_RUN_VARIABLES = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|INPUT|CI|GITLAB|BUILDKITE|CIRCLE|SSH|TMUX|XDG_SESSION|VSCODE|ITERM|KITTY)_.*"
    r"|_|OLDPWD|SHLVL|HOSTNAME|TMUX|STY|WINDOWID|TERM_SESSION_ID|GPG_TTY|GH_TOKEN|PMU_ACCEPT"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
)
# These say how the baseline is named, and how results are judged or shown.
_OPTIONS_OF_NO_EFFECT = (
    *("--pmu-against", "--pmu-accept", "--pmu-report", "--junitxml", "--junit-xml", "--color", "--tb"),
)
_SWITCHES_OF_NO_EFFECT = re.compile(r"-[vq]+|--verbose|--quiet|--pmu-record=.*")
_STORED = re.compile(r"cache/.*\.(gz|tmp)|(cache/)?\.gitignore|[^/]*\.(pmu|journal|taken)")
_OF_TOOLS = re.compile(r"/\.(idea|vscode)/|/(\.coverage(\.[^/]+)?|\.DS_Store|\.[^/]+\.sw[a-p])$")
_SCANNED = (".py", ".ini", ".toml", ".cfg")
_ABSOLUTE_PATH = re.compile(r"""(?<![\w./])/[\w.@+~/-]+|(?<=["'])/[^"'\n\0]+(?=["'])""")
_QUOTED_WORD = re.compile(r"""(?<=["'])[\w.+-]+(?=["' ])""")
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev", "/run")
_GENERAL = ("/tmp", "/var", "/var/tmp", "/opt", "/home")
_SYSTEM_FOLDERS = ("/usr", "/etc", "/var/log", "/var/lib", "/bin", "/sbin", "/lib")
_OF_THE_INSTALLER = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")
_MOST_FILES = 50_000
_MOST_BYTES_READ = 250_000_000  # of one file or folder


class TooMuchData(PmuError):
    """A folder that the tests may read has too many files to check."""


def cache_key(invocation: Invocation, checkout: Checkout, start: Start, commit: str) -> Key:
    """For a checkout that is ready to be measured."""
    arguments = _effective(start.arguments)
    variables = dict(start.environment)
    if added := variables.get("PYTEST_ADDOPTS"):
        variables["PYTEST_ADDOPTS"] = shlex.join(_effective(shlex.split(added)))
    sources = sorted(file for file in checkout.tests.carried if file.suffix in _SCANNED and file.is_file())
    text = "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in sources)
    words = set(_QUOTED_WORD.findall(text))
    variables |= {name: "" for name in variables.keys() - words if _PER_RUN_VARIABLES.fullmatch(name)}
    named = _ABSOLUTE_PATH.findall("\n".join([text, *arguments]))
    named += (value for name, value in variables.items() if name in words or os.path.isfile(value))
    machine = {name: value for name, value in describe_machine().items() if name != "host"}
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else ()
    parts: dict[str, object] = {
        "the revision": commit,
        **_from_working_tree(invocation, checkout),
        "data outside the repository": _contents(_outside(named, invocation, checkout)),
        "the options": (arguments, start.directory, invocation.build, invocation.install),
        "the tests that failed last": sorted(invocation.last_failed),
        "the temporary folder": os.fspath(checkout.scratch.path),
        "Python": (sys.version, file_digest(sys.executable), start.interpreter),
        "the import path": (start.sys_path, start.program),
        "the installed packages": list(_packages(checkout, start)),
        "the programs on PATH": list(_programs(checkout, words)),
        "pytest-pmu": _contents(files_in(OUR_FOLDER)),
        "valgrind or the C compiler": list(_tools()),
        "the machine": (machine, cpus, libc_version()),
        **{f"${name}": value for name, value in variables.items()},
    }
    return {name: digest_of(value) for name, value in parts.items()}


def _effective(arguments: Sequence[str]) -> list[str]:
    kept, words = [], iter(arguments)
    for word in words:
        if word in _OPTIONS_OF_NO_EFFECT:
            next(words, None)
        elif not (word.partition("=")[0] in _OPTIONS_OF_NO_EFFECT or _SWITCHES_OF_NO_EFFECT.fullmatch(word)):
            kept.append(word)
    return kept


def _contents(files: Iterable[str]) -> list[object]:
    """Very much data is not read: a file's times change whenever its contents do."""
    statuses = {}
    for file in files:
        with suppress(OSError):
            statuses[file] = os.stat(file)
    is_much = sum(status.st_size for status in statuses.values()) >= _MOST_BYTES_READ
    found: list[object] = []
    for file, status in statuses.items():
        contents = (status.st_mtime_ns, status.st_ctime_ns) if is_much else file_digest(file)
        found.append((file, status.st_size, status.st_mode & 0o100, contents))
    return found


def _bounded(path: str | Path) -> list[str]:
    files = list(islice(files_in(os.fspath(path)), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        raise TooMuchData(f"the tests may read {os.path.realpath(path)}, which has too many files to check")
    return files


def _from_working_tree(invocation: Invocation, checkout: Checkout) -> dict[str, list[object]]:
    """All that the checkout has and the commit does not fix, by top-level file or folder."""
    found: dict[str, list[object]] = {}
    links = (file for file in checkout.revision_files if file.is_symlink())
    leaving = (link for link in links if not _real(link, checkout).is_relative_to(checkout.scratch.path))
    for path in sorted({*checkout.tests.carried, *checkout.ignored_data, *leaving}):
        relative = path.relative_to(checkout.top)
        files = (Path(file).relative_to(checkout.top) for file in _bounded(path))
        inputs = [file for file in files if not _is_output(checkout.today / file, invocation)]
        if inputs:
            contents = _contents(os.fspath(_real(checkout.top / file, checkout)) for file in inputs)
            found.setdefault(f"./{relative.parts[0]}", []).append((inputs, contents))
    return found


def _real(path: str | Path, checkout: Checkout) -> Path:
    """Without links, and the user's own if those lead to a plain copy."""
    return checkout.copier.original(Path(os.path.realpath(path)))


def _is_output(file: Path, invocation: Invocation) -> bool:
    """Whether pytest, an editor or the like writes it."""
    if file in invocation.outputs or _OF_TOOLS.search(os.fspath(file)):
        return True
    storage = invocation.storage
    return bool(storage and storage in file.parents and _STORED.fullmatch(os.path.relpath(file, storage)))


def _outside(named: Iterable[str], invocation: Invocation, checkout: Checkout) -> Iterator[str]:
    """The files at the absolute paths that the tests, the options or the environment name."""
    wide = (checkout.today, checkout.scratch.path, Path(os.path.expanduser("~")))
    paths = {_real(each, checkout) for each in named if os.path.isabs(each) and os.path.exists(each)}
    for path in sorted(paths):
        if any(map(path.is_relative_to, _KERNEL_FOLDERS)) or path.is_relative_to(checkout.scratch.path):
            continue
        # Such a folder is no input: tests name "/tmp" or "/usr/bin" for other reasons.
        is_general = any(each.is_relative_to(path) for each in wide) or os.fspath(path) in _GENERAL
        if not (path.is_dir() and (is_general or any(map(path.is_relative_to, _SYSTEM_FOLDERS)))):
            yield from (file for file in _bounded(path) if not _is_output(Path(file), invocation))


def _packages(checkout: Checkout, start: Start) -> Iterator[object]:
    sites = environment.site_folders()
    for site in sites:
        yield from _installed_in(site, checkout.code.is_built_from, checkout.replaced)
    if installation := checkout.installation:
        for folder in installation.folders():
            yield from _installed_in(folder, installation.is_project, ())
    library = Path(os.__file__).resolve().parent
    # What is left was added by PYTHONPATH or by a dependency's editable install.
    for place in (_real(each, checkout) for each in start.sys_path if os.path.isabs(each)):
        if not any(map(place.is_relative_to, (checkout.scratch.path, library, *sites))):
            packages = (each.parent for each in place.glob("*/__init__.py"))
            for entry in sorted({*packages, *place.glob("*.py"), *place.glob("*.so")}) or [place]:
                yield _contents(_bounded(entry))


def _installed_in(
    site: Path, is_project: Callable[[Distribution], bool], left_out: Collection[Path]
) -> Iterator[object]:
    """A file is read only if its installer noted no checksum for it, or if it has been written since."""
    noted: dict[str, tuple[str, int]] = {}
    skipped = set(left_out)
    for each in sorted(distributions(site), key=lambda each: each.metadata):
        if is_project(each):  # its version may change with each commit
            skipped |= each.all_paths()
            yield file_digest(each.metadata / "entry_points.txt")
        with suppress(OSError, ValueError, csv.Error), (each.metadata / "RECORD").open("rb") as record:
            written = os.fstat(record.fileno()).st_mtime_ns
            rows = csv.reader(map(os.fsdecode, record))
            noted |= {f"{site}/{row[0]}": (row[1], written) for row in rows if len(row) > 1 and row[1]}
    prefixes = tuple(f"{path}/" for path in skipped)
    for file in files_in(os.fspath(site)):
        folder, _, name = file.rpartition("/")
        if not (f"{file}/".startswith(prefixes) or (name in _OF_THE_INSTALLER and folder.endswith("-info"))):
            digest, written = noted.get(file, ("", -1))
            with suppress(OSError):
                yield file, digest if os.stat(file).st_mtime_ns <= written else file_digest(file)


def _programs(checkout: Checkout, named: Collection[str]) -> Iterator[object]:
    """The size of each, and the contents of those that the tests name."""
    for folder in dict.fromkeys(map(os.path.realpath, os.get_exec_path())):
        if checkout.relocation.path(folder).startswith(os.fspath(checkout.top)):
            continue
        with suppress(OSError):
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                with suppress(OSError):
                    if entry.is_file():
                        yield (
                            entry.name,
                            entry.stat().st_size,
                            entry.name in named and file_digest(entry.path),
                        )


def _tools() -> Iterator[object]:
    """Our valgrind tool and our allocator are built from these and from our own sources."""
    programs = [shutil.which("valgrind")]
    with suppress(PmuError):
        programs.append(find_compiler())
    for program in filter(None, programs):
        yield file_digest(program)
        with suppress(OSError, subprocess.SubprocessError):
            asked = [program, "--version"]
            yield subprocess.run(asked, stdin=subprocess.DEVNULL, capture_output=True, timeout=30).stdout
