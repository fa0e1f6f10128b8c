"""Reads a plugin's directory: its name, its files and what it depends on."""

import os
import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from . import BuildError

_OPTIONS = ("module", "data")
_SKIPPED_DIRECTORIES = ("__pycache__", "node_modules", "target", "tests")
_TEST_FILES = ("test_*.py", "*_test.py", "conftest.py")


class Project:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._manifest = directory / "pyproject.toml"
        try:
            self._settings = tomllib.loads(self._manifest.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise BuildError(f"cannot read {self._manifest}: {error}") from None
        for option in self._get("tool.weir", dict, {}):
            if option not in _OPTIONS:
                raise self._wrong(f"`tool.weir` takes `module` and `data`, not `{option}`")
        self.name: str = self._get("project.name", str, "")
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", self.name):
            raise self._wrong('`[project]` needs a name, such as `name = "rules"`')
        self.module: str = self._get("tool.weir.module", str, re.sub("[.-]", "_", self.name))
        self.source_directory = self._find_module()
        self.dependencies = self._texts("project.dependencies")

    def _wrong(self, problem: str) -> BuildError:
        return BuildError(f"{self._manifest}: {problem}")

    def _get(self, path: str, kind: type, default: Any) -> Any:
        value = self._settings
        for name in path.split("."):
            if not isinstance(value, dict) or name not in value:
                return default
            value = value[name]
        if not isinstance(value, kind):
            raise self._wrong(f"`{path}` must be a {kind.__name__}")
        return value

    def _texts(self, path: str) -> list[str]:
        texts: list[str] = self._get(path, list, [])
        if not all(isinstance(text, str) and text for text in texts):
            raise self._wrong(f"`{path}` must be a list of strings")
        return texts

    def _find_module(self) -> str:
        stem = self.module.replace(".", "/")
        for root in ("", "src"):
            files = (f"{stem}.py", f"{stem}/__init__.py")
            if any((self.directory / root / file).is_file() for file in files):
                return root
        raise self._wrong(
            f"there is no {stem}.py or {stem}/__init__.py, here or in src; "
            "`module` under `[tool.weir]` can name another module"
        )

    def files(self) -> list[Path]:
        """What the plugin can import and read while it is built, relative to its directory."""
        found = set(self._modules())
        for pattern in self._texts("tool.weir.data"):
            if Path(pattern).is_absolute() or ".." in Path(pattern).parts:
                raise self._wrong(f"`{pattern}` in `data` is outside the plugin's directory")
            matches = [path for path in self.directory.glob(pattern) if path.is_file()]
            if not matches:
                raise self._wrong(f"`{pattern}` in `data` matches no file")
            found.update(matches)
        return sorted(path.relative_to(self.directory) for path in found)

    def _modules(self) -> Iterator[Path]:
        root = self.directory / self.source_directory
        for parent, directories, files in os.walk(root, followlinks=True):
            directories[:] = [name for name in directories if _holds_sources(Path(parent, name))]
            for name in files:
                is_test = any(fnmatch(name, pattern) for pattern in _TEST_FILES)
                if fnmatch(name, "[!.]*.py") and (not is_test or name == f"{self.module}.py"):
                    yield Path(parent, name)


def _holds_sources(directory: Path) -> bool:
    is_environment = (directory / "pyvenv.cfg").exists() or (directory / "conda-meta").exists()
    is_loop = directory.parent.resolve().is_relative_to(directory.resolve())
    name = directory.name
    return name.isidentifier() and not (name in _SKIPPED_DIRECTORIES or is_environment or is_loop)
