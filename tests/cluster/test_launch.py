import subprocess

import pytest

from silo.cluster.job.launch import read_launch
from silo.cluster.job.rendezvous import this_node
from silo.model.errors import Invalid


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "job.isc").write_bytes(text.encode(encoding))
        return read_launch(tmp_path / "job.isc")

    return read


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("quotes", ["'''", '"""'])
@pytest.mark.parametrize(
    ("lines", "folded"),
    [
        (
            [
                "source env/bin/activate && ",
                "cd a &&",
                "torchrun --nnodes=$N",
                "train.py",
                "--lr 1",
            ],
            "source env/bin/activate && cd a && torchrun --nnodes=$N train.py --lr 1",
        ),
        (["python t.py \\", "  --a 1 \\ ", "  --b"], "python t.py --a 1 --b"),
        (
            ["# set up", "cd a && # there", "python t.py", "# --old 1", "-x"],
            "cd a && python t.py -x",
        ),
        (["python t.py \\", "# --old 1 \\", "--new 2"], "python t.py --new 2"),
        (["python t.py --old 'a' # was \\", "--new"], "python t.py --old 'a' --new"),
        (["python t.py --tag 'a # b' x#y", "lr=0.1"], "python t.py --tag 'a # b' x#y lr=0.1"),
        (
            ["A=1", "srun --mpi=pmix", "python t.py", "> log 2>&1"],
            "A=1 srun --mpi=pmix python t.py > log 2>&1",
        ),
        (["echo hi", "&& python t.py --mode", "  test"], "echo hi && python t.py --mode test"),
        (["bash -c 'python t.py", "  --lr 1' x"], "bash -c 'python t.py --lr 1' x"),
    ],
)
def test_a_command_folds_into_one_line(read, lines, folded, quotes, ending):
    text = "\n".join([f"command = {quotes}", *lines]) + quotes
    assert read(text.replace("\n", ending)).shell == folded


@pytest.mark.parametrize(
    "command",
    [
        "echo starting\ntrain --lr 1",
        "echo 'starting' # now\n\n./train",
        "source env/bin/activate\ntorchrun t.py",
        "cd a && export A=1\nmy_trainer",
        "python prepare.py --quick\npython train.py",
        "python prepare.py\nCUDA_VISIBLE_DEVICES=0 python train.py",
        "srun python prepare.py\nsrun python train.py",
        "python prepare.py\ntar cf a b",
        "cat <<END\nx\nEND",
        "echo $(date)\npython train.py",
        "cd $(dirname a)/b\n./train",
        "echo starting \\\n\npython train.py",
        "LR=0.1\npython train.py --lr $LR",
        "LR=$(cat lr)\nN=2\npython train.py --lr ${LR}",
        "python prepare.py --quick\n./train.sh",
        "python prepare.py --quick\ntrainer_in_a_venv fit",
        "python prepare.py\nbuild/train",
        "python prepare.py\n$PYTHON train.py",
        "python prepare.py\n  ~/venv/bin/python3.12 train.py",
        "python -m prepare\n  ./train.sh",
        "free -m\npython train.py",
        "bash -c prepare.sh\npython train.py",
        "bash -c 'a b'\npython train.py",
        "python prepare.py\n  tar cf a b",
        "python prepare.py\nhttps_proxy=x pip install y",
        "python prepare.py\n[ -f a ] && exit",
        "pip install x\ntrain.py",
        "sudo apt-get install x\npython train.py",
        "srun -u ./prepare\npython train.py",
        "uv run prepare\npython train.py",
    ],
)
def test_folding_never_swallows_a_step(read, command):
    with pytest.raises(Invalid, match="`script`"):
        read(f"command = '''\n{command}'''")


@pytest.mark.parametrize(
    "command",
    [
        "~/venv/bin/torchrun --nnodes $N\n./train.py\n/data/train\n$OUTPUT_PATH\nconf/a.yaml",
        "accelerate launch --multi_gpu\ntrain.py\n+model.depth=50\nSOLVER.BASE_LR 0.1\n64",
        "python -m\ntorch.distributed.run --standalone\ntrain.py\n  fit\n  org/model",
        "srun -p gpu --gpus 8\napptainer exec --nv a.sif\nconda run -n ml\npython t.py",
        "PYTHONPATH=$(pwd)/src\nPATH=a:$PATH\nuv run\npython t.py --n $(nproc)\n--lr 1",
        "mkdir -p\n$OUTPUT_PATH/logs &&\nfor n in 1 2; do\nbash\nt.sh $n;\ndone",
    ],
)
def test_arguments_and_launched_programs_may_start_a_line(read, command):
    assert read(f"command = '''\n{command}'''").shell == " ".join(command.split())


def test_lines_inside_quotes_and_in_a_script_stay_lines(read):
    for field in (
        "command = '''sh -c \"echo a\necho b\"'''",
        "script = '''\necho a # x\r\necho b'''",
    ):
        assert subprocess.check_output(["bash", "-c", read(field).shell]) == b"a\nb\n"


def test_where_datasets_are_mounted(read):
    scheduler = '\ufeffgpus = 16\ncompute_mode = "cycle"\ncommand = "x"\n'
    one = read(scheduler + 'dataset_id = "a"\ninput_artifact_id_list = ["r"]')
    assert one.datasets == [("a", "/data"), ("r", "/artifacts/r")]
    many = read(scheduler + 'dataset_id_list = ["a@2", "o/b c"]\ninput_artifact_id_list = ["r"]')
    assert [wanted.mount for wanted in many.datasets] == ["/data/a@2", "/data/o/b c", "/data/r"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('command = "x"\ndataset_ids_list = []', "'dataset_ids_list'.*'dataset_id_list'"),
        ('command = "t.py"\nvenv_path = "v"', "early format.*torchrun"),
        ('Command = "x"', "nearest is 'command'"),
        ('command = "x"\ndataset_id_list = "a"', "`array`.*dataset_id_list"),
        ('command = "x"\ndataset_id_list = ["../etc"]', "cannot name a folder"),
        ('command = "x"\ndataset_id_list = ["a", "a/b"]', "inside /data/a"),
        ('command = "x"\ndataset_id = "a"\ndataset_id_list = ["b"]', "Move it into the list"),
        ('command = "# nothing"', "nothing to run"),
        ('command = "echo \'a"', "never closed"),
        ('command = "x"\nscript = "y"', "Keep one"),
        ("command = x", "not TOML.*line 1"),
    ],
)
def test_a_mistake_is_named(read, text, complaint):
    with pytest.raises(Invalid, match=complaint):
        read(text)


def test_utf16_is_named(read):
    with pytest.raises(Invalid, match="UTF-8"):
        read('command = "x"', "utf-16")


def test_rendezvous_comes_from_slurm():
    slurm = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "2"}
    slurm |= {"SLURM_STEP_NODELIST": "r[1-2]-gpu[07,09-12],x", "SLURM_GPUS_ON_NODE": "8"}
    first, second = (this_node(slurm | {"SLURM_NODEID": rank}) for rank in "01")
    assert first.run == second.run == "slurm-77-0"
    assert first.variables | {"NODE_RANK": "1"} == second.variables
    assert (
        first.variables.items() >= {"NNODES": "2", "N_PROC": "8", "MASTER_ADDR": "r1-gpu07"}.items()
    )
    assert this_node(slurm | {"MASTER_ADDR": "mine"}).variables["MASTER_ADDR"] == "mine"


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({"NNODES": "2"}, "Set SILO_RUN_ID"),
        ({"SILO_RUN_ID": "../x"}, "cannot be a run's id"),
        ({"NODE_RANK": "1"}, "NNODES must be more"),
        ({"SLURM_NNODES": "2-4"}, "SLURM_NNODES must be a whole number"),
    ],
)
def test_nodes_that_could_not_meet_are_refused(env, complaint):
    with pytest.raises(Invalid, match=complaint):
        this_node(env)
