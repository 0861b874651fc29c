"""The package as its users get it: installed by pip into a new environment, and used from another folder."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = Path(__file__).with_name("typed_script.py")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *arguments, share_packages=False):
    """The Python of a new environment with pyneural in it. It can see this one's packages, but for an editable one."""
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", *arguments, cwd=folder)
    if share_packages:
        (packages,) = folder.glob("venv/lib/*/site-packages")
        (packages / "shared.pth").write_text(sysconfig.get_path("purelib"))
    return python


def assert_trains(python, folder):
    assert run(python, shutil.copy(SCRIPT, folder), cwd=folder).startswith(str(python.parents[1]))


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """With the wheel installed. It is built in the Makefile's folder, where all is compiled already."""
    folder = tmp_path_factory.mktemp("wheel")
    options = ["--no-build-isolation", "--no-deps", "-Cbuild-dir=build/release", "--wheel-dir", folder]
    run(sys.executable, "-m", "pip", "wheel", *options, ROOT)
    return install(folder, "--no-deps", next(folder.glob("*.whl")), share_packages=True)


def test_importing_the_unbuilt_source_says_what_to_do(tmp_path):
    shutil.copytree(ROOT / "pyneural", tmp_path / "pyneural", ignore=shutil.ignore_patterns("*.so"))
    command = [sys.executable, "-S", "-c", "import pyneural"]
    error = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True).stderr
    assert "without its compiled core. Run `pip install .`" in error


@pytest.mark.slow
def test_the_sdist_holds_every_source_and_nothing_built(sdist):
    with tarfile.open(sdist) as archive:
        names = {name.split("/", 1)[1] for name in archive.getnames()}
    ends = {".h", ".cpp", ".py", ".pyi", ".pyx", ".pxd", ".typed"}
    sources = {
        str(path.relative_to(ROOT))
        for top in ("csrc", "pyneural")
        for path in (ROOT / top).rglob("*")
        if path.suffix in ends
    }
    assert sources | {"CMakeLists.txt", "pyproject.toml", "README.md"} <= names
    assert [name for name in names if name.endswith((".so", ".o")) or name.startswith((".venv", "build/"))] == []


@pytest.mark.slow
def test_the_wheel_trains_from_another_folder(python, tmp_path):
    assert_trains(python, tmp_path)


@pytest.mark.slow
def test_it_takes_under_10_megabytes_installed(python):
    assert sum(path.stat().st_size for path in python.parents[1].glob("lib/*/site-packages/pyneural*/**/*")) < 10e6


@pytest.mark.slow
def test_a_users_script_passes_mypy_strict(python, tmp_path):
    (tmp_path / "wrong.py").write_text("import pyneural\npyneural.nn.Linear('3', 4)\npyneural.ones(2).exp().nothing\n")
    command = [python, "-m", "mypy", "--strict", "--no-error-summary", shutil.copy(SCRIPT, tmp_path), "wrong.py"]
    errors = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True).stdout
    assert [line.split(": ")[0] for line in errors.splitlines()] == ["wrong.py:2", "wrong.py:3"], errors


@pytest.mark.slow
def test_the_stubs_match_the_extension(tmp_path):
    """The files that the stubs are split into are no modules at run time."""
    parts = [f"pyneural._core.{stub.stem}" for stub in ROOT.glob("pyneural/_core/[a-z]*.pyi")]
    (tmp_path / "parts").write_text("\n".join(parts))
    options = ["--allowlist", tmp_path / "parts", "--mypy-config-file", "pyproject.toml"]
    run(sys.executable, "-m", "mypy.stubtest", "pyneural._core", *options, cwd=ROOT)


@pytest.mark.slow
def test_the_cython_example_builds_against_the_wheel(python, tmp_path):
    source = shutil.copytree(ROOT / "examples" / "cython_activation", tmp_path / "example")
    run(python, "-m", "pip", "install", "--no-build-isolation", "--no-deps", source, cwd=tmp_path)
    accuracy = run(python, source / "train.py", cwd=tmp_path).split()[-1]
    assert float(accuracy.rstrip("%")) > 97


@pytest.mark.huge
@pytest.mark.parametrize("source", ["checkout", "sdist", "git"])
def test_pip_builds_it_from(source, sdist, tmp_path):
    where = {"checkout": ROOT, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}[source]
    assert_trains(install(tmp_path, where, "-Ccmake.define.PYNEURAL_ISAS=baseline"), tmp_path)
