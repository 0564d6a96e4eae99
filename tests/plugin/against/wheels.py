"""Wheels made without a network or a build tool. As a project's `backend.py`, it is a build back end too."""

import hashlib
import subprocess
import sysconfig
import tomllib
import zipfile
from base64 import urlsafe_b64encode
from pathlib import Path


def write_wheel(folder, name, version, files, requires=(), scripts=""):
    info, path = f"{name}-{version}.dist-info", Path(folder, f"{name}-{version}-py3-none-any.whl")
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n".encode(),
    }
    record = "".join(f"{file},sha256={_digest(data)},{len(data)}\n" for file, data in files.items())
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for file, data in {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}.items():
            wheel.writestr(file, data)
    return path


def _digest(data):
    return urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def _project_wheel(folder, files):
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    scripts = "\n".join(f"{name} = {target}" for name, target in project.get("scripts", {}).items())
    return write_wheel(folder, "shelf", project["version"], files, project["dependencies"], scripts).name


def _package():
    return next(path for path in (Path("src/shelf"), Path("shelf")) if path.is_dir())


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    files = {str(file.relative_to(_package().parent)): file.read_bytes() for file in _package().rglob("*.py")}
    if Path("fast.c").exists():
        binary, headers = Path(wheel_directory, "fast.so"), sysconfig.get_path("include")
        subprocess.run(["cc", "-g", "-shared", "-fPIC", f"-I{headers}", "-o", binary, "fast.c"], check=True)
        files["shelf/_fast.so"] = binary.read_bytes()
        binary.unlink()
    return _project_wheel(wheel_directory, files)


def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return _project_wheel(wheel_directory, {"shelf.pth": bytes(_package().parent.resolve())})
