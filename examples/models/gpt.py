"""The GPT-2 architecture at any size, with a key-value cache. It uses only names that PyTorch has too."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import dyngraph as dg
from dyngraph import Tensor, nn

F = nn.functional


class Config(NamedTuple):
    """The defaults are DistilGPT2's."""

    vocabulary: int = 50257
    context: int = 1024
    width: int = 768
    layers: int = 6
    heads: int = 12
    dropout: float = 0.1
    epsilon: float = 1e-5


# For each layer, the keys and values of the tokens seen so far, as (batch, heads, length, width / heads).
Cache = dict[nn.Module, tuple[Tensor, Tensor]]


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, config.dropout
        self.c_attn = nn.Linear(config.width, 3 * config.width)
        self.c_proj = nn.Linear(config.width, config.width)

    def forward(self, x: Tensor, cache: Cache | None) -> Tensor:
        query, key, value = self.c_attn(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        if cache is not None:
            if self in cache:
                key, value = (dg.cat(pair, 2) for pair in zip(cache[self], (key, value), strict=True))
            cache[self] = key, value
        new, total = query.size(2), key.size(2)
        # `is_causal` aligns the first query with the first key, which is wrong once there is a past.
        mask = dg.ones(new, total, dtype=dg.bool, device=x.device).tril(total - new) if 1 < new < total else None
        dropout = self.dropout if self.training else 0.0
        mixed = F.scaled_dot_product_attention(query, key, value, mask, dropout, is_causal=new == total)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c_fc = nn.Linear(width, 4 * width)
        self.c_proj = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(config.width, config.epsilon)
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(config.width, config.epsilon)
        self.mlp = FeedForward(config.width)
        self.drop = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, cache: Cache | None) -> Tensor:
        x = x + self.drop(self.attn(self.ln_1(x), cache))
        return x + self.drop(self.mlp(self.ln_2(x)))


class GPT(nn.Module):
    """Maps (batch, length) tokens to logits for each next token. Its parts are named as in the published weights."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.wte = nn.Embedding(config.vocabulary, config.width)
        self.wpe = nn.Embedding(config.context, config.width)
        self.drop = nn.Dropout(config.dropout)
        self.h = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.ln_f = nn.LayerNorm(config.width, config.epsilon)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter.ndim == 2:
                # Each block adds twice to the residual stream, whose variance should not grow with the depth.
                nn.init.normal_(parameter, std=0.02 / math.sqrt(2 * config.layers if "c_proj" in name else 1))

    def features(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """With a cache, which starts as `{}`, the tokens continue those that it has seen, and are added to it."""
        start = cache[self.h[0].attn][0].size(2) if cache else 0
        end = start + tokens.size(1)
        if end > self.config.context:
            raise ValueError(f"{end} tokens do not fit in a context of {self.config.context}")
        x = self.drop(self.wte(tokens) + self.wpe.weight[start:end])
        for block in self.h:
            x = block(x, cache)
        return self.ln_f(x)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        return F.linear(self.features(tokens, cache), self.wte.weight)

    def loss(self, windows: Tensor) -> Tensor:
        """The mean cross-entropy of each token but the first, given those before it."""
        return F.cross_entropy(self(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())

    @dg.no_grad()
    def generate(self, prompt: list[int], count: int, temperature: float = 1.0, top_k: int = 40) -> Iterator[int]:
        """Yield `count` more tokens, each drawn from the `top_k` likeliest; at temperature 0, the likeliest."""
        self.eval()
        context, table = self.config.context, self.wte.weight
        tokens, unseen = list(prompt), prompt[-context:]
        cache: Cache = {}
        used = 0
        for _ in range(count):
            if used + len(unseen) > context:
                # Positions are absolute, so a full cache cannot slide: start again from the newer half.
                cache, used, unseen = {}, 0, tokens[-max(context // 2, 1) :]
            used += len(unseen)
            logits = F.linear(self.features(dg.tensor([unseen], device=table.device), cache)[0, -1], table)
            if temperature < 1e-6:
                token = logits.argmax()
            else:
                best, candidates = logits.topk(min(top_k, len(logits)))
                token = candidates[dg.multinomial(((best - best[0]) / temperature).softmax(0), 1)]
            unseen = [int(token)]
            tokens += unseen
            yield unseen[0]
