"""Makes Python import a worktree's code where an editable install names the project's.

Belay puts this file's folder first on PYTHONPATH in a worktree. Python runs it at
start-up, after the environment's .pth files have set up each editable install.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys


def _is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(os.path.join(folder, ""))


def _moved(path: str) -> str:
    """The worktree's own version of a path in the project, if it has one."""
    project, worktree = os.environ["BELAY_PROJECT"], os.environ["BELAY_WORKTREE"]
    real = os.path.realpath(path)
    # The interpreter and its packages may lie in the project too, as in .venv.
    prefixes = (sys.prefix, sys.base_prefix)
    libraries = (os.path.realpath(os.path.join(it, "lib")) for it in prefixes)
    if not _is_within(real, project) or any(_is_within(real, folder) for folder in (worktree, *libraries)):
        return path
    own = os.path.normpath(os.path.join(worktree, os.path.relpath(real, project)))
    return own if os.path.exists(own) else path


def _redirect() -> None:
    sys.path[:] = map(_moved, sys.path)
    # setuptools and the editables package keep a table of packages in a finder.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            _redirect_table(getattr(module, "MAPPING", {}))
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(_moved, paths)
        elif name == "editables.redirector":
            _redirect_table(getattr(module.RedirectingFinder, "_redirections", {}))


def _redirect_table(table: dict[str, str]) -> None:
    for package, path in table.items():
        # setuptools names a module that is a single file without its extension.
        is_module = not os.path.exists(path)
        table[package] = _moved(path + ".py")[:-3] if is_module else _moved(path)


def _run_hidden_module() -> None:
    """Runs the environment's own sitecustomize, which this file hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    others = [path for path in sys.path if os.path.abspath(path) != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if "BELAY_PROJECT" in os.environ and "BELAY_WORKTREE" in os.environ:
    _redirect()
_run_hidden_module()
