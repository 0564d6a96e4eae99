#!/bin/bash
# How data/ was made, once, by commit eb4f314, and data/15ec570/ by that commit, without the journal.
# The files stand for users' baselines: never write them again.
# It ran in an empty folder on Debian 12 with no PMU, with that release's pytest first on PATH.
set -eu
echo '[pytest]' >pytest.ini
cat >conftest.py <<'END'
import os

system = os.uname()
os.uname = lambda: os.uname_result((system.sysname, "builder", "6.1.0", "", system.machine))

def pytest_pmu_machine():
    return {"host": "builder", "kernel": "6.1.0"}
END
cat >test_work.py <<'END'
import os, signal, pytest

SIZE = int(os.environ["SIZE"])

def total(size):
    return sum(number * number for number in range(size))

@pytest.mark.pmu(backend="valgrind", tolerance="1%")
def test_simulated():
    total(SIZE)

@pytest.mark.pmu(events="task-clock", sample="cpu-clock", rounds=3, warmup=0)
def test_sampled():
    total(SIZE * 200)

@pytest.mark.pmu(events="bytecodes,ref-cycles")
def test_uncounted():
    total(SIZE)

@pytest.mark.pmu(backend="python")
def test_lazy(pmu):
    pmu(zip, "ab", "cd")
    pmu(total, 100)

@pytest.mark.pmu(backend="python")
def test_last():
    if os.environ.get("KILL"):
        os.kill(int(os.environ["KILL"]), signal.SIGKILL)
END
SIZE=1000 pytest --pmu-record=base.pmu
SIZE=1000 pytest --pmu-record=base.jsonl
SIZE=1500 pytest --pmu-record=slower.pmu
SIZE=1000 bash -c 'KILL=$$ exec pytest --pmu-record=killed.pmu' || mv killed.pmu.*.journal killed.journal
pytest-pmu show base.pmu -o base.json
