"""A back end whose pointers cannot be read. Run as a program, since touching one of them ends the process.

Every block's address has a bit set that no processor maps. It is cleared only in the views that the kernel table
declares, so a view that the table leaves out, or any access beside the table, is a segmentation fault.
"""

import json
import os
import sys
import warnings

import numpy as np
from ops.samples import host, outcome
from ops.table import ROWS

import dyngraph as dg
from dyngraph._core import Interposer, address_of

SEAL = 1 << 60


class Sealed(Interposer):
    def __init__(self):
        self.kernels, self.reads = set(), 0

    def allocated(self, address, size):
        return address | SEAL

    def released(self, address, size):
        return address & ~SEAL

    def handle(self, call):
        self.kernels.add(call.name)
        self.reads += call.name == "read"
        call.addresses = [address & ~SEAL for address in call.addresses]
        return call.forward()


def bits(values):
    return [host(value).tobytes() if isinstance(value, dg.Tensor) else value for value in values]


def training():
    """With `mathematics`, the kernels that no row has."""
    dg.manual_seed(0)
    layers = dg.nn.ModuleList([dg.nn.LSTM(4, 4), dg.nn.GRU(4, 4), dg.nn.TransformerEncoderLayer(4, 2, 8)])
    optimizer, weight = dg.optim.Adam(layers.parameters()), dg.randn(4, 4, requires_grad=True)
    x = dg.randn(3, 2, 4)
    for layer in layers[:2]:
        x = layer(x)[0]
    x = dg.utils.checkpoint.checkpoint(layers[2], x, use_reentrant=False).flatten(0, 1)
    dg.nn.functional.cross_entropy(x @ weight @ weight, dg.arange(6) % 4).backward()
    rows = dg.randn(2, 4)
    (rows @ weight @ weight).sum().backward()
    optimizer.step()
    return [*layers.parameters(), weight.grad, dg.linalg.inv(weight), dg.normal(x.detach(), x.detach().abs())]


def mathematics():
    dg.manual_seed(0)
    edges, x = dg.tensor([[0, 1, 2], [1, 2, 0]]), dg.randn(3, 8, requires_grad=True)
    weights = dg.randn(3, requires_grad=True)
    spectrum = dg.fft.rfft(dg.sparse_coo_tensor(edges, weights, (3, 3)) @ x)
    A = dg.randn(3, 3)
    factors = [*dg.linalg.lu(A), *dg.linalg.qr(A), A.det(), (A @ A.T).cholesky(), A.cholesky_solve(A)]
    factors.append(dg.linalg.ldl_solve(*dg.linalg.ldl_factor(A), A))
    return [*factors, spectrum, *dg.autograd.grad(dg.fft.ifft(spectrum, 11).abs().sum(), [x, weights])]


def sampling():
    dg.manual_seed(0)
    rates = dg.rand(2, 3) * 20
    return [dg.poisson(rates), rates.multinomial(4, True), dg.tril_indices(3, 3)]


def exits():
    x = dg.arange(6.0).reshape(2, 3).T
    moved = x.clone().share_memory_()
    found = [x[1, 1].item(), x.tolist(), repr(x), np.from_dlpack(x).tolist(), moved.tolist()]
    # A shuffle reads the draw that seeds its stream.
    return [*found, dg.tensor([x, x]).tolist(), dg.randperm(9, generator=dg.Generator()).tolist()]


def run_row(row, dtype):
    dg.manual_seed(0)
    return outcome(dg, row, row.tensors(dg, row.arrays(dtype), "cpu", dtype))


def main():
    warnings.simplefilter("ignore")
    cases = [(row.name, lambda row=row: run_row(row, row.dtype)) for row in ROWS]
    cases += [("training", training), ("mathematics", mathematics), ("sampling", sampling), ("exits", exits)]
    expected = [bits(run()) for _, run in cases]
    report = {"differing": [], "reading": []}
    # It is never left, since sealed tensors may outlive the block.
    backend = Sealed().__enter__()
    assert address_of(dg.ones(1)) & SEAL
    for (name, run), wanted in zip(cases, expected, strict=True):
        print(name, file=sys.stderr, flush=True)
        backend.reads = 0
        found = run()
        report["reading"] += [name] * (backend.reads > 0)
        report["differing"] += [name] * (bits(found) != wanted)
    print(json.dumps(report | {"kernels": sorted(backend.kernels)}), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
