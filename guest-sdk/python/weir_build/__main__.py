"""`python -m weir_build PLUGIN WIT CACHE` prints the plugin's name and its component's path.

On a failure it prints the reason instead, and exits with 1.
"""

import sys
import tempfile
from pathlib import Path

from . import BuildError, component
from .project import Project


def main(plugin: Path, wit: Path, cache: Path) -> int:
    sdk = Path(__file__).resolve().parent.parent
    try:
        project = Project(plugin)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            built = component.build(
                project, sdk, wit.resolve(), cache.resolve(), Path(scratch).resolve()
            )
    except (BuildError, OSError) as error:
        print(error)
        return 1
    print(project.name, built, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
