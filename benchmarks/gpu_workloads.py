"""Training steps of the sizes that people run on a GPU, under autocast to bfloat16. They are too large for a CPU."""

from workloads import fixed_weights, labels, normal, training_step, workload


def under_autocast(dg, device, loss):
    def run():
        with dg.autocast(device, dg.bfloat16):
            return loss()

    return run


@workload("gpu", check=False)
def gpt2(dg, device):
    """GPT-2 with 124 million parameters, on 12 sequences of 1,024 tokens."""
    nn, width, heads, batch, length, vocabulary = dg.nn, 768, 12, 12, 1024, 50257
    F = nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
            )

        def forward(self, x):
            parts = self.qkv(self.norm(x)).split(width, 2)
            q, k, v = (part.view(batch, length, heads, -1).transpose(1, 2) for part in parts)
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.mix(y.transpose(1, 2).reshape(batch, length, width))
            return x + self.mlp(x)

    with dg.device(device):
        tokens, places = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        body = nn.Sequential(*(Block() for _ in range(12)), nn.LayerNorm(width))
    for table in (tokens, places):
        nn.init.normal_(table.weight, std=0.02)
    x, y = labels(dg, device, vocabulary, batch, length), labels(dg, device, vocabulary, batch * length, seed=4)

    def loss():
        return F.cross_entropy(F.linear(body(tokens(x) + places.weight), tokens.weight).view(-1, vocabulary), y)

    optimizer = dg.optim.AdamW(nn.ModuleList([tokens, places, body]).parameters(), lr=1e-4)
    return training_step(optimizer, under_autocast(dg, device, loss))


@workload("gpu", check=False)
def resnet18(dg, device):
    """ResNet-18 on 256 images of 224 by 224."""
    nn = dg.nn

    def conv(cin, cout, size, stride):
        return nn.Sequential(nn.Conv2d(cin, cout, size, stride, size // 2, bias=False), nn.BatchNorm2d(cout))

    class Block(nn.Module):
        def __init__(self, cin, cout):
            super().__init__()
            stride = cout // cin
            self.body = nn.Sequential(conv(cin, cout, 3, stride), nn.ReLU(True), conv(cout, cout, 3, 1))
            self.skip = conv(cin, cout, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return (self.body(x) + self.skip(x)).relu_()

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    model = nn.Sequential(
        conv(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1), *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000),
    )  # fmt: skip
    model = fixed_weights(dg, device, model)
    x, y = normal(dg, device, 1, 3, 224, 224).repeat(256, 1, 1, 1), labels(dg, device, 1000, 256)
    optimizer = dg.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    return training_step(optimizer, under_autocast(dg, device, lambda: nn.functional.cross_entropy(model(x), y)))
