"""What other systems refuse to tell about processes, simulated."""

import functools
import os
import subprocess

import psutil
import pytest

from devspace.supervisor.system.folder import FOLDER_VARIABLE
from devspace.supervisor.system.processes import end_all, environment_of, is_running, started_by_worker


@pytest.mark.parametrize("fails", [False, True])
def test_a_detached_system_program_on_macos_is_ended_but_not_a_persons_shell(sandbox, monkeypatch, fails):
    folder = sandbox.path / "worker"
    (folder / "worktree").mkdir(parents=True)

    def detach(cwd):
        script = ["sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $!"]
        return psutil.Process(int(subprocess.check_output(script, cwd=cwd, start_new_session=True)))

    def hidden(_):
        if fails:
            raise SystemError
        return {}

    ours, elsewhere = detach(folder / "worktree"), detach(sandbox.home)
    with subprocess.Popen(["cat"], cwd=folder, stdin=subprocess.PIPE) as persons, monkeypatch.context() as macos:
        real = psutil.Process.ppid
        # Here, orphans may go to another process than the first.
        adopted = functools.wraps(real)(lambda self: 1 if self.pid in (ours.pid, elsewhere.pid) else real(self))
        macos.setattr(psutil.Process, "environ", hidden)
        macos.setattr(psutil.Process, "ppid", adopted)
        end_all(str(folder))

        assert (is_running(ours), is_running(elsewhere), persons.poll()) == (False, True, None)


def test_with_hidepid_a_person_is_still_told_from_a_worker(project, monkeypatch):
    environment = project.env | {FOLDER_VARIABLE: str(project.repo.data_dir / "workers/s/T-1")}
    with subprocess.Popen(["cat"], env=environment, stdin=subprocess.PIPE) as worker, monkeypatch.context() as hidepid:

        def refusing(real):
            def ask(process):
                if process.pid not in (os.getpid(), worker.pid):
                    raise psutil.AccessDenied(process.pid)
                return real(process)

            return ask

        for name in ("create_time", "ppid", "environ", "status"):
            hidepid.setattr(psutil.Process, name, refusing(getattr(psutil.Process, name)))

        assert not started_by_worker(project.repo, os.getpid())
        assert started_by_worker(project.repo, worker.pid)


def test_a_process_is_known_by_its_environment_even_while_it_becomes_another_program():
    missed = 0
    for _ in range(40):
        argv = ["sh", "-c", "read -r _; exec env env env env cat"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0, env={"MARK": "1"}) as child:
            process = psutil.Process(child.pid)
            child.stdin.write(b"\n")
            while True:
                missed += "MARK" not in environment_of(process)
                if process.cmdline() == ["cat"]:
                    break
    assert not missed
