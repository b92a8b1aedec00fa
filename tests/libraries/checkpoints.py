"""Each `continue_<name>(folder)` resumes from the folder's checkpoint, if it has one, trains on, and leaves another.

The numbers depend on the weights, the optimizer's state and the schedule that were resumed.
"""

from pathlib import Path

import numpy as np
from jobs_applied import _classes, _mlp, _normal, _seeded


def continue_trainer(folder):
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments
    from transformers.trainer_utils import get_last_checkpoint

    class StopAfterSaving(TrainerCallback):
        def on_save(self, args, state, control, **others):
            control.should_training_stop = True

    config = LlamaConfig(
        vocab_size=99, hidden_size=32, intermediate_size=48, num_hidden_layers=1, tie_word_embeddings=True,
        num_attention_heads=2,
    )  # fmt: skip
    rows = [{"input_ids": row, "labels": row} for row in np.random.default_rng(0).integers(0, 99, (20, 8)).tolist()]
    arguments = TrainingArguments(
        folder, max_steps=12, per_device_train_batch_size=4, learning_rate=0.01, logging_steps=1, save_steps=3,
        train_sampling_strategy="sequential", use_cpu=True, disable_tqdm=True, report_to=[],
    )  # fmt: skip
    trainer = Trainer(_seeded(LlamaForCausalLM(config)), arguments, train_dataset=rows, callbacks=[StopAfterSaving])
    trainer.train(resume_from_checkpoint=get_last_checkpoint(folder))
    return [float(entry[key]) for entry in trainer.state.log_history if "loss" in entry for key in ("step", "loss")]


def continue_lightning(folder):
    import lightning
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    results = []

    class Classifier(lightning.LightningModule):
        def __init__(self, rate=0.02):
            super().__init__()
            self.save_hyperparameters()
            self.net = torch.nn.Sequential(torch.nn.BatchNorm1d(8), _mlp())

        def training_step(self, batch):
            loss = torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
            self.log("loss", loss, on_epoch=True)
            results.extend([self.global_step, loss.item()])
            return loss

        def on_train_epoch_end(self):
            self.trainer.should_stop = True

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr=self.hparams["rate"])
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)]

    path = Path(folder, "last.ckpt")
    trainer = lightning.Trainer(max_epochs=5, accelerator="cpu", logger=False, enable_checkpointing=False)
    loader = DataLoader(TensorDataset(*_classes(48)), batch_size=16)
    trainer.fit(Classifier(), loader, ckpt_path=path if path.exists() else None)
    trainer.save_checkpoint(path)
    return results


def continue_stable_baselines3(folder):
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.logger import Logger

    path = Path(folder, "agent.zip")
    if path.exists():
        agent = DQN.load(path, device="cpu")
        agent.load_replay_buffer(Path(folder, "replay"))
    else:
        options = {"net_arch": [16], "activation_fn": torch.nn.ELU, "optimizer_class": torch.optim.RMSprop}
        agent = DQN("MlpPolicy", "CartPole-v1", 0.01, 100, policy_kwargs=options, seed=0, device="cpu").learn(64)
        agent.save_replay_buffer(Path(folder, "replay"))
    agent.set_logger(Logger(None, []))
    np.random.seed(0)
    agent.train(gradient_steps=3)
    agent.save(path)
    return [float(agent._n_updates), *agent.q_net(_normal(1, 3, 4)).flatten().tolist()]
