import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.programs import SILO, need

TRAINER = """
import signal, sys, time
def save(*args):
    time.sleep(0.3)
    open(sys.argv[1], "a").write("saved")
    sys.exit(9)
signal.signal(signal.SIGTERM, save), signal.signal(signal.SIGINT, save)
print("ready", flush=True)
time.sleep(60)
"""


@pytest.fixture
def trainer(site):
    need("bwrap")
    site.cached("data", {"a": b"1"})
    return [sys.executable, str(site.launch_file(TRAINER, "train.py")), str(site.folder / "saved")]


def test_a_program_inside_a_script_has_saved_before_the_run_ends(site, trainer):
    script = site.launch_file(f"{' '.join(trainer)}\necho later", "train.sh")
    launch = site.launch_file(f'dataset_id = "data@1"\ncommand = "bash {script}"')
    with site.offline.start("run", launch, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
        assert job.wait() == 128 + signal.SIGTERM
        assert (site.folder / "saved").read_text() == "saved"
        assert job.stdout.read() == b""


def test_control_c_reaches_the_job_once(site, trainer):
    terminal, line = pty.openpty()
    command = [need("setsid"), "--ctty", *SILO, "exec", "data", "--", *trainer]
    env = os.environ | site.offline.env
    with subprocess.Popen(command, stdin=line, stdout=subprocess.PIPE, env=env) as job:
        job.stdout.readline()
        os.write(terminal, b"\x03")
    os.close(terminal), os.close(line)
    assert (job.returncode, (site.folder / "saved").read_text()) == (9, "saved")
