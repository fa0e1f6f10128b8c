import pytest

from weir_build import BuildError
from weir_build.project import Project

NAMED = "[project]\nname = 'my-rules'\n"


def write(directory, manifest, *files):
    (directory / "pyproject.toml").write_text(manifest)
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).touch()


def test_only_sources_and_data_are_built(tmp_path):
    built = ["lib/util.py", "my_rules.py", "rates.csv"]
    others = ["test_a.py", "tests/a.py", "env/pyvenv.cfg", "env/a.py", ".weir/a.py", "a.yaml"]
    write(tmp_path, NAMED + "[tool.weir]\ndata = ['*.csv']", *built, *others)
    (tmp_path / "lib/loop").symlink_to(tmp_path)
    assert [str(file) for file in Project(tmp_path).files()] == built


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        ("[project", "cannot read"),
        ("", "needs a name"),
        ("[project]\nname = '../a'", "needs a name"),
        (NAMED + "dependencies = 'semver'", "`project.dependencies` must be a list"),
        (NAMED + "[tool.weir]\nmodul = 'a'", "not `modul`"),
        (NAMED + "[tool.weir]\nmodule = 'a.b'", "there is no a/b.py"),
        (NAMED + "[tool.weir]\ndata = ['../*']", "outside the plugin's directory"),
        (NAMED + "[tool.weir]\ndata = ['*.csv']", "matches no file"),
    ],
)
def test_a_wrong_manifest_is_explained(tmp_path, manifest, problem):
    write(tmp_path, manifest, "my_rules.py")
    with pytest.raises(BuildError, match=problem):
        Project(tmp_path).files()
