"""Runs componentize-py, unless it has already built the very same files."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import BuildError, leak, tools
from .project import Project

_KEPT_COMPONENTS = 16
_ENTRY_MODULE = "weir_entry"
# The name by which the component's CPython finds the extension in guest-sdk/python/native.
_EXTENSION = "_weir_json.cpython-314-wasm32-wasi.so"
_ENTRY = """\
from weir._guest.exports import Aggregator, Processor, Setup, Stateless
from weir._guest.snapshot import prepare

prepare({module!r}, {source_directory!r})
"""


def build(project: Project, sdk: Path, wit: Path, cache: Path, scratch: Path) -> Path:
    """Returns the component's place in the cache."""
    # The plugin runs while it is built, and can write to what it sees. So it sees only copies.
    mounts = [scratch / "mounts" / name for name in ("sdk", "plugin", "packages")]
    shutil.copytree(sdk / "weir", mounts[0] / "weir", ignore=shutil.ignore_patterns("__pycache__"))
    # It is empty if weir was compiled without Rust's WebAssembly target.
    if extension := Path(__file__).with_name("weir_json.wasm").read_bytes():
        (mounts[0] / _EXTENSION).write_bytes(extension)
    entry = _ENTRY.format(module=project.module, source_directory=project.source_directory)
    (mounts[0] / f"{_ENTRY_MODULE}.py").write_text(entry, encoding="utf-8")
    for file in project.files():
        (mounts[1] / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(project.directory / file, mounts[1] / file)
    packages = tools.dependencies(project, cache, scratch)

    # No two snapshots are equal, so only the inputs can tell that nothing has changed.
    component = cache / f"{_digest([wit, mounts[0], mounts[1], packages])}.wasm"
    if not component.exists():
        shutil.copytree(packages, mounts[2])
        _componentize(project, wit, mounts, tools.environment(cache), scratch).replace(component)
    component.touch()
    _prune(cache)
    return component


def _digest(directories: list[Path]) -> str:
    digest = hashlib.sha256(tools.COMPONENTIZE_PY.encode() + Path(leak.__file__).read_bytes())
    for number, directory in enumerate(directories):
        for file in sorted(filter(Path.is_file, directory.rglob("*"))):
            contents = file.read_bytes()
            digest.update(ascii((number, file.relative_to(directory), len(contents))).encode())
            digest.update(contents)
    return digest.hexdigest()


def _componentize(
    project: Project, wit: Path, mounts: list[Path], environment: Path, scratch: Path
) -> Path:
    print(f"Building {project.name}", file=sys.stderr)
    output = scratch / "component.wasm"
    command = [str(environment / "bin/python"), "-I", str(environment / "bin/componentize-py")]
    command += ["--quiet", "--wit-path", str(wit), "--world", "plugin", "componentize"]
    command += [_ENTRY_MODULE, "--output", str(output)]
    command += [argument for mount in mounts for argument in ("--python-path", str(mount))]
    # Without a virtual environment, it would offer the plugin every package on this machine.
    (scratch / "empty/site-packages").mkdir(parents=True)
    variables = {**os.environ, "VIRTUAL_ENV": str(scratch / "empty"), "RUST_BACKTRACE": "0"}
    if (
        done := subprocess.run(command, env=variables, capture_output=True, check=False)
    ).returncode:
        failure = mounts[0] / "failure.txt"
        reason = failure.read_bytes() if failure.exists() else done.stderr
        raise BuildError(
            f"cannot build {project.name}:\n{reason.decode(errors='replace').rstrip()}"
        )
    output.write_bytes(leak.mend(output.read_bytes()))
    return output


def _prune(cache: Path) -> None:
    try:
        newest_first = sorted(cache.glob("*.wasm"), key=lambda file: -file.stat().st_mtime)
    except FileNotFoundError:  # another build is pruning
        return
    for file in newest_first[_KEPT_COMPONENTS:]:
        file.unlink(missing_ok=True)
