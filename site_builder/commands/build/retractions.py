"""A kernel that fails in a match takes back the run that it passed."""

from datetime import UTC, datetime

from msgspec.structs import replace

from site_builder.commands.build.project_state import ProjectState
from site_builder.model.match import ContenderJob, Dropout
from site_builder.model.run import MACHINE_REPORT, PACKAGES, SCRIPT, STDERR, STDOUT, UV_LOG
from site_builder.store import describe_file, new_run_id, timestamp


def retract_run(state: ProjectState, job: ContenderJob, dropout: Dropout) -> None:
    """Store a run that failed, which the page, the gate and the next build treat like any other."""
    store, plan = state.store, state.plan
    passed = next(r for r in plan.history.of(job.contender.key) if r.id == job.contender.run)
    now, is_wrong = datetime.now(UTC), dropout.fault == "wrong"
    fault = "gave a wrong result" if is_wrong else "failed"
    with store.draft() as draft:
        for name in {SCRIPT, PACKAGES, UV_LOG, MACHINE_REPORT} & passed.files.keys():
            (draft / name).write_bytes(store.path(passed, name).read_bytes())
        (draft / STDOUT).touch()
        (draft / STDERR).write_text(dropout.log, "utf-8")
        run = replace(
            passed,
            id=new_run_id(now),
            started=timestamp(now),
            duration=0.0,
            outcome="wrong" if is_wrong else "failed",
            reason=f"In a match, {job.contender.impl} {fault}. {dropout.reason}",
            exit_status=None,
            files={path.name: describe_file(path) for path in sorted(draft.iterdir())},
            results=(),
            follows=tuple(each.id for each in plan.history.rounds(passed)),
        )
        store.publish(run, draft)
    plan.history.add(run)
    plan.record(job.bundle, plan.machines.index(run.machine), run)
