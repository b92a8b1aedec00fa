"""The architectures of distilgpt2 and ResNet-18 at full size. The weights come from NumPy, so nothing is downloaded."""

from workloads import classifier_step, fixed_weights, labels, normal, training_step, workload

VOCABULARY = 50257
PROMPT, NEW_TOKENS = 32, 8


def distilgpt2(dg, device, width=768, heads=12, depth=6):
    nn = dg.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
            )

        def forward(self, x, past):
            q, k, v = self.qkv(self.norm(x)).view(*x.shape[:2], 3, heads, -1).permute(2, 0, 3, 1, 4)
            if past:
                k, v = dg.cat([past[0], k], 2), dg.cat([past[1], v], 2)
            y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=not past)
            x = x + self.mix(y.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(x), (k, v)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.positions = nn.Embedding(VOCABULARY, width), nn.Embedding(1024, width)
            self.blocks, self.norm = nn.ModuleList(Block() for _ in range(depth)), nn.LayerNorm(width)

        def forward(self, tokens, cache=None):
            """The logits, and each block's keys and values. With a `cache` of those, `tokens` is one position long."""
            start = cache[0][0].shape[2] if cache else 0
            x = self.tokens(tokens) + self.positions(dg.arange(start, start + tokens.shape[1], device=device))
            present = []
            for block, past in zip(self.blocks, cache or [None] * depth, strict=True):
                x, keys_and_values = block(x, past)
                present.append(keys_and_values)
            return nn.functional.linear(self.norm(x), self.tokens.weight), present

    return fixed_weights(dg, device, Model())


def resnet18(dg):
    nn = dg.nn

    def conv(cin, cout, size, stride):
        return nn.Sequential(nn.Conv2d(cin, cout, size, stride, size // 2, bias=False), nn.BatchNorm2d(cout))

    class Block(nn.Module):
        def __init__(self, cin, cout):
            super().__init__()
            stride = cout // cin
            self.body = nn.Sequential(conv(cin, cout, 3, stride), nn.ReLU(inplace=True), conv(cout, cout, 3, 1))
            self.skip = conv(cin, cout, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return self.body(x).add_(self.skip(x)).relu_()

    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    return nn.Sequential(
        conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1), *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000),
    )  # fmt: skip


@workload("pretrained", ops=NEW_TOKENS)
def distilgpt2_token(dg, device):
    model, prompt = distilgpt2(dg, device).eval(), labels(dg, device, VOCABULARY, 1, PROMPT)
    with dg.no_grad():
        after_prompt = model(prompt)

    @dg.no_grad()
    def step():
        logits, cache = after_prompt
        for _ in range(NEW_TOKENS):
            logits, cache = model(logits[:, -1:].argmax(-1), cache)
        return logits

    return step


@workload("pretrained")
def distilgpt2_finetune(dg, device):
    model, text = distilgpt2(dg, device), labels(dg, device, VOCABULARY, 2, 33)
    x, y = text[:, :-1], text[:, 1:].reshape(-1)
    optimizer = dg.optim.AdamW(model.parameters(), lr=1e-5)
    return training_step(optimizer, lambda: dg.nn.functional.cross_entropy(model(x)[0].view(-1, VOCABULARY), y))


@workload("pretrained")
def resnet18_inference(dg, device):
    model, image = fixed_weights(dg, device, resnet18(dg)).eval(), normal(dg, device, 1, 3, 224, 224)
    return dg.no_grad()(lambda: model(image))


@workload("pretrained")
def resnet18_training(dg, device):
    return classifier_step(dg, device, resnet18(dg), lambda p: dg.optim.SGD(p, lr=1e-4, momentum=0.9), 4, 3, 224, 224)
