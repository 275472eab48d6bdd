"""Proves, without a model, that each check tells a solved task from an untouched one."""

from collections.abc import Sequence

from judge import find_fault
from task import Task
from workspace import Workspace


def validate(tasks: Sequence[Task], workspace: Workspace) -> bool:
    failed = 0
    for task in tasks:
        flaw = find_flaw(task, workspace)
        print(f"FAILED  {task.name}: {flaw}" if flaw else f"ok      {task.name}", flush=True)
        failed += bool(flaw)
    print(f"{len(tasks) - failed} passed, {failed} failed")
    return failed == 0


def find_flaw(task: Task, workspace: Workspace) -> str | None:
    workspace.start(task)
    # Nor may it be enough to repeat the prompt and the files as the answer.
    if find_fault(task, workspace, answer="\n".join([task.prompt, *task.files.values()])) is None:
        return "the check passes on the starting files"
    task.solution.apply(workspace.project)
    fault = find_fault(task, workspace, task.solution.answer)
    return f"the check fails with the solution: {fault}" if fault else None
