"""Fuzz the session reader and the reports behind it. Needs atheris; not run in CI.

python -m tests.fuzz.fuzz_sessions -max_total_time=300
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pytest_pmu"]):
    from pytest_pmu.sessions.journal import Journal
    from tests.sessions.exercise import exercise
    from tests.sessions.sample import SAMPLE


def write_seeds(folder):
    from zipfile import ZIP_DEFLATED, ZipFile

    from zstandard import ZstdDecompressor

    journal = Journal(folder / "run", SAMPLE)
    for measurement in SAMPLE.measurements:
        journal.add(measurement.test, [measurement])
    journal.close()
    # Checksums stop most mutations of compressed bytes, so the lines are offered bare too.
    lines = ZstdDecompressor().stream_reader(journal.path.read_bytes(), read_across_frames=True).readall()
    (folder / "journal-lines").write_bytes(lines)
    for sample in (Path(__file__).parents[1] / "sessions" / "data").glob("format-*"):
        (folder / sample.name).write_bytes(sample.read_bytes())
        with ZipFile(folder / f"{sample.name}.zip", "w", ZIP_DEFLATED) as archive:
            archive.write(sample, sample.name)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        seeds, target = Path(scratch, "seeds"), Path(scratch, "input")
        write_seeds(seeds)

        def try_input(data):
            target.write_bytes(data)
            exercise(target)

        atheris.Setup([*sys.argv, str(seeds)], try_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
