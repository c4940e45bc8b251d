"""Every change that scalestudy makes to a running Snakemake. Each is made to one workflow, for our rules alone.

They rest on Snakemake's internals, so pyproject.toml pins its minor version. tests/workflow/ has a quick test for
each that fails without it.
"""

from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

from snakemake.io import Mtime


def before_building_the_graph(workflow: Any, prepare: Callable[[], None]) -> None:
    """Call `prepare` just before Snakemake works out which jobs to run. The other patches are made from there.

    While a Snakefile is read, Snakemake does not yet say whether it will run anything. By this time it does, and it has
    yet to look at any file.
    """
    build = workflow._build_dag

    def prepare_and_build() -> None:
        workflow._build_dag = build  # `--report-after-run` builds a second graph, by when our plan is out of date.
        prepare()
        build()

    workflow._build_dag = prepare_and_build


def add_hooks(workflow: Any, on_start: Callable[[], None], on_error: Callable[[], None]) -> None:
    """Run these before the workflow's own `onstart` and `onerror`. Snakemake would ignore those of a module."""

    def before(ours: Callable[[], None], theirs: Callable[[Any], None]) -> Callable[[Any], None]:
        def both(log: Any) -> None:
            ours()
            theirs(log)

        return both

    workflow._onstart = before(on_start, workflow._onstart)
    workflow._onerror = before(on_error, workflow._onerror)


def rerun_by_time_alone(workflow: Any, rule_names: Container[str]) -> None:
    """Changed code, parameters or inputs are no reason to train a cell again. A module has no profile to say that."""
    has_metadata = workflow.persistence.has_metadata
    workflow.persistence.has_metadata = lambda job: job.rule.name not in rule_names and has_metadata(job)


def force(workflow: Any, output: Path) -> None:
    """Run the job that makes this file, if it is in the graph. Unlike `--forcerun`, this adds no target."""
    workflow.dag.forcefiles.add(str(output))


def pretend(workflow: Any, absent: Sequence[Path], present: Sequence[Path]) -> None:
    """Whenever Snakemake decides which jobs must run, have it miss some files, and find others that are very old."""
    decide = workflow.dag.update_needrun

    async def decide_with_pretence(*arguments: Any, **options: Any) -> None:
        cache = workflow.iocache
        for path in absent:
            cache.exists_local[str(path)] = False
        for path in present:
            cache.exists_local[str(path)] = True
            cache.mtime[str(path)] = Mtime(local=0)
        await decide(*arguments, **options)
        # Snakemake would take a file that it believes in, and cannot open, for a write-protected one.
        for path in [*absent, *present]:
            cache.exists_local[str(path)] = path.exists()
            cache.mtime.pop(str(path), None)

    workflow.dag.update_needrun = decide_with_pretence


def replace_executor(workflow: Any, make_executor: Callable[[Any, Any], object]) -> None:
    """Have Snakemake make this executor in place of the plugin's. A plugin of our own could not be named `slurm`."""
    stock_executor = workflow.executor_plugin.executor

    class Replacement:  # Snakemake demands a class. It keeps one for each plugin, for all workflows of the process.
        def __new__(cls, running_workflow: Any, logger: Any) -> Any:
            if running_workflow is workflow:
                return make_executor(running_workflow, logger)
            return stock_executor(running_workflow, logger)

    workflow.executor_plugin.executor = Replacement
