"""`run --nproc-per-node`."""

import json
from importlib.util import find_spec

import pytest
from mpi_jobs import MPIEXEC

from dyngraph.compat.command import main

RUN = "-m", "dyngraph", "run"
needs_mpi = pytest.mark.skipif(MPIEXEC is None or not find_spec("mpi4py"), reason="needs mpiexec and mpi4py")

START = """
    import json, os, torch
    from torch.utils.data import DataLoader, TensorDataset

    ranks = int(os.environ.get("WORLD_SIZE", 1))
    torch.manual_seed(0)
    loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 1)), batch_size=8 // ranks)
    net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))

    def report(rank, size, loss):
        weights = torch.nn.utils.parameters_to_vector(net.parameters()).tolist()
        json.dump([float(loss), *weights], open(f"{rank}-of-{size}.json", "w"))
"""
TRAINERS = {
    "accelerate": """
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    model, optimizer, loader = accelerator.prepare(net, torch.optim.Adam(net.parameters(), 0.05), loader)
    for x, y in [*loader, *loader]:
        loss = torch.nn.functional.mse_loss(model(x), y)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    accelerator.save_state("state")
    accelerator.wait_for_everyone()
    accelerator.load_state("state")
    report(accelerator.process_index, accelerator.num_processes, accelerator.gather(loss.detach()).mean())
    accelerator.end_training()
""",
    "transformers": """
    import transformers

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, x, labels):
            return {"loss": torch.nn.functional.mse_loss(output := self.net(x), labels), "logits": output}

    rows = [{"x": x, "labels": y} for x, y in loader.dataset]
    options = {"use_cpu": True, "learning_rate": 0.05, "num_train_epochs": 2, "report_to": []}
    arguments = transformers.TrainingArguments("out", per_device_train_batch_size=32 // ranks, **options)
    trainer = transformers.Trainer(Model(), arguments, train_dataset=rows, eval_dataset=rows)
    trainer.train()
    report(arguments.process_index, arguments.world_size, trainer.evaluate()["eval_loss"])
""",
    "lightning": """
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = net

        def training_step(self, batch):
            loss = torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])
            self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True)
            return loss

        def test_step(self, batch):
            self.log("loss", self.all_gather(self.net(batch[0])).square().mean(), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.05)

    class Manual(Model):
        automatic_optimization = False

        def training_step(self, batch):
            for sign in (1, -0.5):
                self.manual_backward(torch.nn.functional.mse_loss(self.net(batch[0]), sign * batch[1]))
                self.optimizers().step()
                self.optimizers().zero_grad()

    sampler = torch.utils.data.DistributedSampler(loader.dataset, ranks, int(os.environ.get("RANK", 0)), shuffle=False)
    loader = DataLoader(loader.dataset, loader.batch_size, sampler=sampler)
    options = {"accelerator": "cpu", "devices": ranks, "max_epochs": 2, "logger": False}
    lightning.Trainer(accumulate_grad_batches=2, gradient_clip_val=0.5, **options).fit(Model(), loader)
    trainer = lightning.Trainer(**options)
    trainer.fit(Manual(), loader)
    trainer.test(Model(), loader, ckpt_path=trainer.checkpoint_callback.best_model_path)
    report(trainer.global_rank, trainer.world_size, trainer.callback_metrics["loss"])
""",
}


@needs_mpi
@pytest.mark.slow
@pytest.mark.parametrize("library", TRAINERS)
def test_a_library_trains_on_two_processes_as_on_one(python, tmp_path, library):
    if not (find_spec(library) and find_spec("accelerate")):
        pytest.skip("make test-libraries has the libraries")
    for options in ([], ["--nproc-per-node", "2"]):
        done = python(*RUN, *options, "train.py", train=START + TRAINERS[library])
        assert done.returncode == 0, done.stdout + done.stderr
    alone, first, second = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("0-of-1", "0-of-2", "1-of-2"))
    assert first == second == pytest.approx(alone, abs=1e-5)


@needs_mpi
@pytest.mark.slow
def test_ranks_get_torchrun_s_variables_and_their_arguments_whole(python, tmp_path):
    program = """
        import os, sys, torch, torch.distributed as dist
        told = [os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT")]
        dist.init_process_group("gloo")
        dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
        x = torch.tensor([dist.get_rank() + 1.0], requires_grad=True)
        parts, first, summed = dist.nn.all_gather(x), dist.nn.broadcast(x, 0), dist.nn.all_reduce(x * x)
        (parts[1] * parts[2] + 10 * first + 100 * summed).backward()
        assert x.grad.item() == [630, 1209, 1806][dist.get_rank()]
        print(*told, total.item(), sys.argv[1:], file=open(told[0], "w"))"""
    arguments = [":", "-mca", "a", "b", "", "x y", "--nnodes=3"]
    done = python(
        *RUN, "--standalone", "--nproc_per_node=3", "--master-port", "7", "-m", "job", *arguments, job=program
    )
    assert done.returncode == 0, done.stderr
    assert [(tmp_path / rank).read_text() for rank in "012"] == [f"{n} {n} 3 3 7 6 {arguments}\n" for n in "012"]


@needs_mpi
@pytest.mark.slow
def test_a_rank_that_fails_ends_the_job(python):
    code = "import os, sys, time; sys.exit(5) if os.environ['RANK'] == '1' else time.sleep(1000)"
    assert python(*RUN, "--nproc-per-node", "2", "-c", code).returncode == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--nproc-per-node 0 a.py", "cannot be '0'"),
        ("--nproc-per-node", "cannot be ''"),
        ("--nproc-per-node 2", "no program"),
        ("--nproc-per-node 2 no-such-file.py", "neither a file nor a command"),
        ("--nnodes=2 a.py", "use mpiexec"),
        ("--max-restarts=3 a.py", "cannot be '3'"),
        ("--fast a.py", "no option --fast"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, message, capsys, monkeypatch):
    monkeypatch.delattr("os.execv")
    assert main(["run", *options.split()]) == 2 and message in capsys.readouterr().err
