"""Complex arithmetic and products, Fourier transforms, and a quantum circuit."""

import operator

from workloads import normal, training_step, workload


def complex_normal(dg, device, *shape, seed=0):
    return dg.complex(normal(dg, device, *shape, seed=seed), normal(dg, device, *shape, seed=seed + 100))


def on_complex(group, name, choose, *shapes):
    calls = 200 if group == "complex_tiny" else 1

    def build(dg, device):
        fn = choose(dg)
        inputs = [complex_normal(dg, device, *shape, seed=i) for i, shape in enumerate(shapes)]

        def step():
            for _ in range(calls):
                result = fn(*inputs)
            return result

        return step

    build.__name__ = name
    workload(group, ops=calls)(build)


for size, group, vector, matrix in (
    ("tiny", "complex_tiny", (8,), (4, 4)),
    ("large", "complex", (1 << 20,), (512, 512)),
):
    on_complex(group, f"complex_add_{size}", lambda dg: operator.add, vector, vector)
    on_complex(group, f"complex_mul_{size}", lambda dg: operator.mul, vector, vector)
    on_complex(group, f"complex_div_{size}", lambda dg: operator.truediv, vector, vector)
    on_complex(group, f"complex_abs_{size}", lambda dg: dg.abs, vector)
    on_complex(group, f"complex_exp_{size}", lambda dg: dg.exp, vector)
    on_complex(group, f"complex_matmul_{size}", lambda dg: operator.matmul, matrix, matrix)

on_complex("fft", "fft_batch", lambda dg: dg.fft.fft, (256, 1024))
on_complex("fft", "fft2_batch", lambda dg: dg.fft.fft2, (64, 64, 64))


@workload("fft")
def rfft_batch(dg, device):
    x = normal(dg, device, 256, 2048)
    return lambda: dg.fft.rfft(x)


@workload("complex_tiny")
def circuit_8_qubits(dg, device):
    """Three layers of a rotation on each qubit and a chain of controlled-Z gates, trained to flip the first qubit."""
    qubits = 8
    angles = normal(dg, device, 3, qubits, 2, grad=True)
    start = dg.zeros(2**qubits, dtype=dg.complex64, device=device)
    start[0] = 1
    bits = dg.arange(2**qubits, device=device).unsqueeze(1) >> dg.arange(qubits, device=device) & 1
    signs = (1 - 2 * ((bits[:, 1:] * bits[:, :-1]).sum(1) % 2)).to(dg.complex64)

    def loss():
        state = start
        for layer in angles:
            for qubit, (theta, phi) in enumerate(layer):
                cos, sin, phase = theta.cos(), theta.sin(), (1j * phi).exp()
                gate = dg.stack([cos * phase.conj(), -sin * phase.conj(), sin * phase, cos * phase]).view(2, 2)
                state = (gate @ state.view(2**qubit, 2, -1)).view(-1)
            state = state * signs
        return state.view(2, -1)[0].abs().square().sum()

    return training_step(dg.optim.Adam([angles], lr=0.01), loss)
