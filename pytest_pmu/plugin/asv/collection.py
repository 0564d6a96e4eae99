"""The plugin that collects a suite's files, classes and benchmarks."""

import glob
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.events.extras import PEAK
from pytest_pmu.plugin.asv.benchmarks import Benchmark, attribute, cases, classes_in, functions_in
from pytest_pmu.plugin.asv.running import run_benchmark
from pytest_pmu.plugin.asv.suites import Suite, find_suites
from pytest_pmu.plugin.asv.variables import exported
from pytest_pmu.plugin.fixture import PmuFixture
from pytest_pmu.plugin.identity import project_root

_NO_MEM = "--pmu-asv does not gate mem_ benchmarks. Use peakmem_, or return the size from a track_ benchmark."


class AsvPlugin:
    def __init__(self, config: pytest.Config, *, in_worker: bool) -> None:
        root, here = project_root(config).resolve(), config.invocation_params.dir
        paths = [(here / argument.partition("::")[0]).resolve() for argument in config.args]
        try:
            self._suites = find_suites(root, [here.resolve(), *paths])
        except PmuError as error:
            raise pytest.UsageError(str(error)) from None
        for suite in self._suites:
            # testpaths rarely has the benchmarks.
            by_default = config.args_source == config.ArgsSource.TESTPATHS and not in_worker
            if by_default and not any(map(suite.folder.is_relative_to, paths)):
                config.args.append(os.fspath(suite.folder))
            for path in (suite.configuration, suite.folder):  # --pmu-against runs today's on both sides
                config.addinivalue_line("pmu_against_tests", glob.escape(os.path.relpath(path, root)))

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        found = yield
        suite = next((each for each in self._suites if each.holds(file_path.resolve())), None)
        if suite is None:
            return found
        module = AsvModule.from_parent(parent, path=file_path, suite=suite)
        return [module, *(each for each in found if type(each) is not pytest.Module)]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, object, object]:
        with _variables_for(collector):
            return (yield)


def _variables_for(node: pytest.Item | pytest.Collector) -> AbstractContextManager[None]:
    module = node.getparent(AsvModule)
    return exported(module.suite.variables if module else {})


class AsvModule(pytest.Module):
    def __init__(self, *, suite: Suite, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.suite = suite

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        try:
            self.obj = module = self.suite.load(self.path.resolve())
        except PmuError as error:
            raise self.CollectError(str(error)) from None
        self.own_markers += _marks_of(module)
        found: list[pytest.Item | pytest.Collector] = [*_items(self, functions_in(module))]
        found += (AsvClass.from_parent(self, name=name, benchmarks=each) for name, each in classes_in(module))
        if any(map(self.path.match, self.config.getini("python_files"))):  # it may have tests of its own
            names = {each.name for each in found}
            found += (each for each in super().collect() if each.name not in names)
        return found


class AsvClass(pytest.Collector):
    def __init__(self, *, benchmarks: Sequence[Benchmark], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._benchmarks = benchmarks
        self.own_markers += _marks_of(benchmarks[0].owner)

    def collect(self) -> Iterable[pytest.Item]:
        return list(_items(self, self._benchmarks))


class AsvBenchmark(pytest.Function):
    def __init__(self, *, benchmark: Benchmark, parameters: Sequence[Any], **arguments: Any) -> None:
        def body(pmu: PmuFixture, tmp_path_factory: pytest.TempPathFactory) -> None:
            __tracebackhide__ = True
            with _variables_for(self):
                run_benchmark(self, benchmark, parameters, pmu, tmp_path_factory)

        super().__init__(callobj=body, **arguments)
        self._benchmark = benchmark

    def reportinfo(self) -> tuple[Path, int, str]:
        code = getattr(self._benchmark.owner or self._benchmark.module, self._benchmark.name).__code__
        line = code.co_firstlineno - 1 if Path(code.co_filename).name == self.path.name else 0
        return self.path, line, self.nodeid.partition("::")[2].replace("::", ".", bool(self._benchmark.owner))


def _items(parent: pytest.Collector, benchmarks: Iterable[Benchmark]) -> Iterator[pytest.Item]:
    for benchmark in benchmarks:
        sources = benchmark.sources()
        try:
            found = cases(benchmark.name, sources)
        except PmuError as error:
            raise parent.CollectError(str(error)) from None
        for name, parameters in found.items():
            item = AsvBenchmark.from_parent(parent, name=name, benchmark=benchmark, parameters=parameters)
            item.own_markers += _marks_of(sources[0])
            item.add_marker(pytest.mark.pmu(events=PEAK) if benchmark.kind == "peakmem" else "pmu")
            skipped = attribute(sources, "skip_params", ())
            if benchmark.kind == "mem":
                item.add_marker(pytest.mark.skip(reason=_NO_MEM))
            elif getattr(sources[0], "skip_benchmark", False) or parameters in skipped:
                item.add_marker(pytest.mark.skip(reason="the asv suite skips it"))
            yield item


def _marks_of(source: object) -> list[Any]:
    marks = getattr(source, "pytestmark", [])
    return [getattr(each, "mark", each) for each in (marks if isinstance(marks, list | tuple) else [marks])]
