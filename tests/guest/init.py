#!/usr/bin/python3 -IS
"""The guest's first process: it sets the system up, runs the job, says how that ended, and powers off."""

import contextlib
import ctypes
import json
import os
import sys
import termios
import time

STATUS_PREFIX = "guest exit status: "
UNPRIVILEGED_ID = 1000

_POWER_OFF = 0x4321FEDC
_ENVIRONMENT = {"PATH": "/usr/bin:/usr/sbin:/busybox", "HOME": "/tmp", "LANG": "C.UTF-8", "COLUMNS": "110"}


def _mount(libc, kind, target, source="none", options=""):
    os.makedirs(target, exist_ok=True)
    if libc.mount(source.encode(), target.encode(), kind.encode(), 0, options.encode()):
        raise OSError(ctypes.get_errno(), f"cannot mount {target}")


def _set_up(libc, job):
    for kind, target in [
        ("proc", "/proc"),
        ("sysfs", "/sys"),
        ("tracefs", "/sys/kernel/tracing"),
        ("devtmpfs", "/dev"),
        ("devpts", "/dev/pts"),
        ("tmpfs", "/dev/shm"),
        ("tmpfs", "/tmp"),
    ]:
        _mount(libc, kind, target)
    os.symlink("/proc/self/fd", "/dev/fd")
    os.mkdir("/busybox")
    os.spawnl(os.P_WAIT, "/bin/busybox", "busybox", "--install", "-s", "/busybox")
    os.symlink("busybox", "/bin/sh")
    os.symlink("python3", "/bin/python")
    os.spawnl(os.P_WAIT, "/bin/busybox", "ip", "link", "set", "lo", "up")
    with open("/proc/sys/kernel/perf_event_paranoid", "w") as setting:
        setting.write(str(job["paranoid"]))
    if job["shared"]:
        for name in sorted(os.listdir("/modules")):
            os.spawnl(os.P_WAIT, "/bin/busybox", "insmod", f"/modules/{name}")
        _mount(libc, "9p", "/mnt", "shared", "trans=virtio,version=9p2000.L,cache=mmap,msize=262144")


def _become(job, output):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir("/mnt" if job["shared"] else "/project")
    if job["user"] != "root":
        os.setgroups([])
        os.setgid(UNPRIVILEGED_ID)
        os.setuid(UNPRIVILEGED_ID)
    os.execvpe(job["argv"][0], job["argv"], _ENVIRONMENT | job["environment"])


def _run(job):
    # Through a pipe, so that programs write plain text and not for a terminal.
    reading, writing = os.pipe()
    copier = os.fork()
    if not copier:
        os.dup2(reading, 0)
        os.execl("/bin/busybox", "cat")
    child = os.fork()
    if not child:
        try:
            _become(job, writing)
        except OSError as error:
            print(f"{job['argv'][0]}: {error.strerror}", flush=True)
        os._exit(127)
    os.close(writing)
    while (ended := os.wait())[0] != child:  # orphans come here too
        pass
    with contextlib.suppress(ChildProcessError):
        for _ in range(1000):  # what the job left running may hold the pipe open
            if os.waitpid(copier, os.WNOHANG)[0]:
                break
            time.sleep(0.01)
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _main():
    libc = ctypes.CDLL(None, use_errno=True)
    console = termios.tcgetattr(1)
    console[1] &= ~termios.OPOST
    termios.tcsetattr(1, termios.TCSANOW, console)
    with open("/job.json") as file:
        job = json.load(file)
    _set_up(libc, job)
    status = _run(job)
    os.sync()
    sys.stdout.write(f"{STATUS_PREFIX}{status}\n")
    sys.stdout.flush()
    termios.tcdrain(1)
    libc.reboot(_POWER_OFF)


if __name__ == "__main__":
    _main()
