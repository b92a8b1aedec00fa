"""More of what the libraries of `jobs_applied.py` can do. A job goes through many tiny cases, to share its imports."""

import tempfile

import numpy as np
from jobs_applied import _normal, _seeded

SMALL = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "pad_token_id": 0, "eos_token_id": 2}
DECODER = SMALL | {"intermediate_size": 48, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}


def _prompts():
    import torch

    tokens = torch.from_numpy(np.random.default_rng(0).integers(3, 99, (2, 8)))
    return {"input_ids": tokens, "attention_mask": torch.tensor([[1] * 8, [0, 0] + [1] * 6])}


def _language_model(kind="llama", **settings):
    from transformers import AutoConfig, AutoModelForCausalLM

    return _seeded(AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **(settings or DECODER)))).eval()


def _loss_and_gradient(model, loss):
    loss.backward()
    return [loss.item(), sum(each.grad.norm().item() for each in model.parameters() if each.grad is not None)]


def job_decoders():
    """A training step under gradient checkpointing, and the loss again after saving and loading."""
    results, batch = [], _prompts()
    for kind, settings in {
        "mixtral": DECODER | {"num_local_experts": 4},
        "gpt_oss": DECODER | {"num_local_experts": 4, "sliding_window": 4},
        "gemma2": DECODER | {"sliding_window": 4},
        "mamba": SMALL,
        "bloom": SMALL,
    }.items():
        model = _language_model(kind, **settings).train()
        model.gradient_checkpointing_enable()
        results += _loss_and_gradient(model, model(**batch, labels=batch["input_ids"], use_cache=False).loss)
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder, max_shard_size="40KB")
            results.append(type(model).from_pretrained(folder)(**batch, labels=batch["input_ids"]).loss.item())
    return results


def job_reloading():
    """Loading initialises a model again, through patches of `nn.init` that must spare the loaded weights."""
    from transformers import AutoConfig, AutoModel

    results = []
    for kind, settings in {
        "siglip_vision_model": {"hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32},
        "dac": {"encoder_hidden_size": 2, "decoder_hidden_size": 16, "n_codebooks": 1},
        "bit": {"embedding_size": 32, "hidden_sizes": [128], "depths": [1]},
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            _seeded(AutoModel.from_config(AutoConfig.for_model(kind, **settings))).save_pretrained(folder)
            results += [each.norm().item() for each in AutoModel.from_pretrained(folder).parameters()]
    return results


def job_generation():
    model, batch, results = _language_model(), _prompts(), []
    assistant = _language_model(**DECODER | {"num_hidden_layers": 1})
    for options in (
        {"num_beams": 3, "no_repeat_ngram_size": 2},
        {"cache_implementation": "static"},
        {"do_sample": True, "top_k": 1},
        {"do_sample": True, "top_k": 1, "assistant_model": assistant},
    ):
        rows = {name: each[:1] for name, each in batch.items()} if "assistant_model" in options else batch
        results += model.generate(**rows, max_new_tokens=5, **options).flatten().tolist()
    return results


def job_offloading():
    from accelerate import disk_offload

    with tempfile.TemporaryDirectory() as folder:
        return [disk_offload(_language_model(), folder, "cpu")(**_prompts()).logits.norm().item()]


def job_adapters():
    import peft

    results, batch, targets = [], _prompts(), {"target_modules": ["q_proj", "v_proj"]}
    for config in (
        peft.LoraConfig(use_dora=True, **targets),
        peft.LoHaConfig(**targets),
        peft.OFTConfig(oft_block_size=8, **targets),
        peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
    ):
        model = _seeded(peft.get_peft_model(_language_model(), config)).eval()
        results += _loss_and_gradient(model, model(**batch, labels=batch["input_ids"]).loss)
    return results


def job_optimizers_on_lists():
    import torch
    from timm.optim import create_optimizer_v2

    results = []
    for name in ("nadamw", "adopt", "sgdw", "adan", "lion", "lamb"):
        model = _seeded(torch.nn.Linear(4, 3))
        optimizer = create_optimizer_v2(model, name, lr=0.01, weight_decay=0.1, foreach=True)
        for step in range(3):
            optimizer.zero_grad()
            results += _loss_and_gradient(model, model(_normal(step, 5, 4)).square().mean())
            optimizer.step()
    return results
