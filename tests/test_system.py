"""Trouble from the operating system: streams, signals and paths."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import planish
from planish.cli import precompile, sample
from planish.core.files import check_output
from planish.core.jit import arguments_of

from conftest import wavy

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links and a shell")

# The real entry point, with a command that needs no time to start.
PROGRAM = """
import os, signal
from pathlib import Path
from planish.cli import console
from planish.cli import main
from planish.cli import sample
from planish.core.files import replacing

def run(arguments):
    with replacing(arguments.output) as partial:
        partial.write_text("whole")
        {work}
    return 0

sample.run = run
main.main()
"""
SHOW = "console.show_json({})"
HANG_UP = "os.kill(os.getpid(), signal.SIGHUP)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def program(work, shell='exec "$@"', **options):
    words = [sys.executable, "-c", PROGRAM.format(work=work), "sample", "-o", "out"]
    done = subprocess.run(["sh", "-c", shell, "sh", *words], stderr=subprocess.PIPE, **options)
    return done.returncode, done.stderr.decode()


def test_a_reader_that_leaves_ends_the_command_in_silence():
    reader, writer = os.pipe()
    os.close(reader)
    assert program(SHOW, stdout=writer) == (128 + signal.SIGPIPE, "")
    os.close(writer)


@pytest.mark.parametrize("shell", ['"$@" >&-', '"$@" >/dev/full', '"$@" --help >/dev/full'])
def test_results_that_cannot_be_printed_are_an_error(shell):
    if "full" in shell and not Path("/dev/full").exists():
        pytest.skip("there is no /dev/full")
    status, err = program(SHOW, shell)
    assert status == 1 and err.count("\n") == 1 and "cannot write to standard output" in err


def test_closed_streams_do_not_harm_a_quiet_command():
    assert program("console.complain('x')", '"$@" <&- >&- 2>&-') == (0, "")
    assert Path("out").read_text() == "whole"


def test_a_hangup_leaves_no_file_and_nohup_is_respected():
    assert (
        program(HANG_UP, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))[0] == 130
    )
    assert not any(Path().iterdir())
    assert program(HANG_UP, 'trap "" HUP; exec "$@"') == (0, "") and Path("out").exists()


@pytest.mark.parametrize(("name", "reason"), [("loop", "symbolic links"), ("x" * 300, "too long")])
def test_any_command_explains_an_error_of_the_system(cli, monkeypatch, name, reason):
    Path("loop").symlink_to("loop")
    monkeypatch.setattr(sample, "run", lambda arguments: arguments.output.resolve().stat())
    status, _, err = cli("sample", "-o", name)
    assert status == 1 and name in err and reason in err


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize("name", ["-", "loop", "loop/a", "file/a", "x" * 300], ids=lambda n: n[:9])
def test_an_output_that_cannot_be_written_is_found(name, is_folder):
    Path("loop").symlink_to("loop")
    Path("file").touch()
    with pytest.raises(planish.PlanishError, match="write"):
        check_output(Path(name), folder=is_folder)


def test_checking_an_output_leaves_nothing():
    check_output(Path("new.laz"))
    check_output(Path("new/and/deep"), folder=True)
    with pytest.raises(planish.WriteError):
        check_output(Path("new/a.laz"))
    assert not any(Path().iterdir())


def test_all_names_import_without_the_extra_for_photos(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    names = {}
    exec("from planish import *", names)
    with pytest.raises(planish.MissingExtraError, match="extra 'photos'"):
        names["reconstruct"]("photos")


def test_the_kernels_are_precompiled_for_the_types_that_they_are_called_with():
    planish.denoise(wavy(500))
    for kernel, types in precompile.KERNELS.items():
        assert arguments_of(types) in kernel.signatures
