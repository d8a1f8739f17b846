"""The survey and the trials on a cluster's workers, each of which is sent the project."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from stepsmith.cluster import Archive, Cluster, Site, UnfitError, connect
from stepsmith.errors import InputError
from stepsmith.faults.private_files import private_files
from stepsmith.faults.project import Layout
from stepsmith.faults.survey import Survey
from stepsmith.faults.trials import Rig, Trial, Verdict, open_bench
from stepsmith.records import Progress
from stepsmith.runner import RunOptions, Workspace, copy_project, run_pytest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Project:
    origin: Path
    hash_seed: str

    @contextmanager
    def copy(self, site: Site, options: RunOptions) -> Iterator[Workspace]:
        # Dask gives its workers a seed of its own, and tests can depend on the order of a set.
        os.environ["PYTHONHASHSEED"] = self.hash_seed
        try:
            options.interpreter()
        except InputError:
            raise UnfitError(
                f"it has no interpreter at {options.python}. "
                "With --scheduler, --python is a path on the workers."
            ) from None
        with copy_project(site.fetch("project"), origin=self.origin) as copy:
            yield copy


@dataclass(frozen=True)
class _Surveying:
    project: _Project
    options: RunOptions

    @contextmanager
    def open(self, site: Site) -> Iterator[Callable[[Layout], Survey]]:
        with self.project.copy(site, self.options) as copy:
            yield lambda layout: Survey(copy, layout, self.options)


@dataclass(frozen=True)
class _Judging:
    project: _Project
    rig: Rig
    environment: Sequence[str]

    @contextmanager
    def open(self, site: Site) -> Iterator[Callable[[Trial], Verdict]]:
        with self.project.copy(site, self.rig.options) as copy:
            idle = replace(self.rig.options, pytest_args=("--version",))
            try:
                own = run_pytest(copy, (), idle, cover=(".",)).environment
            except InputError as error:
                raise UnfitError(str(error)) from None
            copy.restore()
            if lacking := [entry for entry in self.environment if entry not in own]:
                raise UnfitError(
                    f"the suite was checked with {', '.join(lacking[:3])}, which it lacks. "
                    "Install the same versions on every worker."
                )
            with open_bench(copy, self.rig) as bench:
                yield bench.judge


class OnCluster:
    """Made by `on_cluster`. The client runs no test, so it needs none of the project's packages."""

    def __init__(self, cluster: Cluster, archive: Archive, origin: Path, jobs: int | None) -> None:
        self._cluster, self._archives, self._jobs = cluster, {"project": archive}, jobs
        self._project = _Project(origin, os.environ.get("PYTHONHASHSEED", "0"))
        self._environment: Sequence[str] = ()

    def survey(self, layout: Layout, options: RunOptions, progress: Progress) -> Survey:
        progress("Checking the suite", 0, 1)
        roots = (*options.import_roots, *_import_path_in(self._project.origin))
        surveys: list[Survey] = []
        self._cluster.run(
            _Surveying(self._project, replace(options, import_roots=roots)),
            [[layout]],
            lambda _, survey: surveys.append(survey),
            archives=self._archives,
            name_of=lambda _: "the check of the suite",
        )
        self._environment = surveys[0].run.environment
        return surveys[0]

    def judge(
        self,
        rig: Rig,
        batches: Iterable[Sequence[Trial]],
        receive: Callable[[Trial, Verdict], None],
    ) -> None:
        self._cluster.run(
            _Judging(self._project, rig, self._environment),
            batches,
            receive,
            archives=self._archives,
            name_of=lambda trial: f"the mutant {trial.mutant.id}",
            most=self._jobs,
        )


@contextmanager
def on_cluster(scheduler: str, master: Workspace, jobs: int | None) -> Iterator[OnCluster]:
    with connect(scheduler) as cluster, Archive() as archive:
        contents = dict(master.contents())
        files = (name for name, path in contents.items() if path.is_symlink() or path.is_file())
        if private := private_files(master.origin, files):
            log.warning(
                "not sent to the workers, as git does not track them and they may hold secrets: "
                "%s. Give the workers such values as variables.",
                ", ".join(sorted(private)),
            )
        for name, path in contents.items():
            if name in private:
                continue
            if not path.is_symlink():
                archive.add(name, path)
            elif (goal := path.readlink()).is_relative_to(master.root):
                archive.add_link(name, os.path.relpath(goal, path.parent))
            else:
                log.warning("%s leads out of the project, so the workers need %s.", name, goal)
                archive.add_link(name, str(goal))
        yield OnCluster(cluster, archive, master.origin, jobs)


def _import_path_in(project: Path) -> list[str]:
    """The client's variables stay behind, but what PYTHONPATH names in the project travels."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = (Path(entry).resolve() for entry in entries)
    return [path.relative_to(project).as_posix() for path in paths if path.is_relative_to(project)]
