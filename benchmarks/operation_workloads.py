"""Workloads that show whether speed is general: awkward shapes, layouts and operations that `workloads.py` lacks."""

import numpy as np
from workloads import WORKLOADS, forward_backward, labels, normal, workload


def operation(group, name, fn, *shapes, backward=False, dtype="float32"):
    """Register `fn(engine, *inputs)` on normal inputs of these shapes, with every input's gradient if `backward`."""

    def build(dg, device):
        inputs = [normal(dg, device, *shape, seed=i).to(getattr(dg, dtype)) for i, shape in enumerate(shapes)]
        if backward:
            return forward_backward(dg, device, lambda *x: fn(dg, *x), *(x.requires_grad_() for x in inputs))
        return lambda: fn(dg, *inputs)

    build.__name__ = name
    workload(group)(build)


# Products: sizes that fit no tile, transposed operands, batches, and shapes bound by memory.


def product(name, left, right, fn=lambda dg, a, b: a @ b, **options):
    operation("products", name, fn, left, right, **options)


def linear(dg, x, weight):
    return dg.nn.functional.linear(x, weight)


def einsum(equation):
    return lambda dg, *operands: dg.einsum(equation, *operands)


product("matmul_odd", (333, 777), (777, 555))
product("matmul_prime", (127, 251), (251, 61))
product("matmul_left_transposed", (768, 512), (768, 640), lambda dg, a, b: a.t() @ b)
product("matmul_right_transposed", (512, 768), (640, 768), lambda dg, a, b: a @ b.t())
product("matmul_batched", (48, 128, 64), (48, 64, 128), backward=True)
product("matmul_batched_tiny", (2048, 8, 8), (2048, 8, 8))
product("matmul_tall", (16384, 32), (32, 16), backward=True)
product("matmul_deep", (24, 16384), (16384, 24))
product("matmul_float64", (384, 384), (384, 384), dtype="float64")
product("matrix_vector", (2048, 2048), (2048,))
product("vector_matrix", (2048,), (2048, 2048))
product("linear_few_rows", (8, 768), (3072, 768), linear, backward=True)
product("einsum_scores", (4, 128, 8, 64), (4, 128, 8, 64), einsum("bqhd,bkhd->bhqk"), backward=True)
operation("products", "einsum_bilinear", einsum("bi,oij,bj->bo"), (128, 96), (32, 96, 80), (128, 80), backward=True)


# Convolutions: each with the gradients of its input and its filters.


def convolution(name, function, image, filters, **options):
    def convolve(dg, x, weight):
        return getattr(dg.nn.functional, function)(x, weight, **options)

    operation("convolutions", name, convolve, image, filters, backward=True)


@workload("convolutions")
def conv3x3_winograd(dg, device):
    """`conv3x3`, with the method that dyngraph uses on request."""
    step, switch = WORKLOADS["conv3x3"]["build"](dg, device), getattr(dg, "set_winograd_enabled", lambda mode: None)

    def with_winograd():
        switch(True)
        try:
            return step()
        finally:
            switch(False)

    return with_winograd


convolution("conv1x1", "conv2d", (16, 256, 14, 14), (128, 256, 1, 1))
convolution("conv3x3_odd", "conv2d", (7, 19, 37, 41), (23, 19, 3, 3), padding=1)
convolution("conv3x3_deep", "conv2d", (8, 256, 7, 7), (256, 256, 3, 3), padding=1)
convolution("conv3x3_strided", "conv2d", (8, 64, 56, 56), (128, 64, 3, 3), stride=2, padding=1)
convolution("conv3x3_dilated", "conv2d", (4, 48, 32, 32), (48, 48, 3, 3), padding=2, dilation=2)
convolution("conv5x5", "conv2d", (32, 16, 14, 14), (32, 16, 5, 5), padding=2)
convolution("conv7x7_stem", "conv2d", (2, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3)
convolution("conv_depthwise", "conv2d", (8, 144, 28, 28), (144, 1, 3, 3), padding=1, groups=144)
convolution("conv_depthwise7x7", "conv2d", (8, 96, 28, 28), (96, 1, 7, 7), padding=3, groups=96)
convolution("conv_grouped", "conv2d", (8, 128, 28, 28), (128, 4, 3, 3), padding=1, groups=32)
convolution("conv1d", "conv1d", (16, 64, 500), (128, 64, 5), padding=2)
convolution("conv_transposed", "conv_transpose2d", (16, 128, 16, 16), (128, 64, 4, 4), stride=2, padding=1)


# Memory: reductions, indexing and ordering, where the pattern of access decides the time.

operation("memory", "add_prime", lambda dg, a, b: a + b, (1009, 1013), (1009, 1))
operation("memory", "sum_middle", lambda dg, x: x.sum(1), (64, 257, 129))
operation("memory", "max_middle", lambda dg, x: x.max(1).values, (64, 257, 129), backward=True)
operation("memory", "variance_channels", lambda dg, x: x.var((0, 2, 3)), (32, 64, 28, 28), backward=True)
operation("memory", "softmax_middle", lambda dg, x: x.softmax(1), (8, 21, 64, 64), backward=True)
operation("memory", "cat", lambda dg, *x: dg.cat(x, 1), (2048, 300), (2048, 77), (2048, 512), backward=True)
operation("memory", "sort", lambda dg, x: x.sort().values, (128, 1000))
operation("memory", "topk", lambda dg, x: x.topk(50).values, (16, 50257))
operation("memory", "cumsum", lambda dg, x: x.cumsum(1), (1024, 1024), backward=True)
operation("memory", "index_mask", lambda dg, x: x[x > 0], (1024, 512), backward=True)


@workload("memory")
def index_rows(dg, device):
    x, rows = normal(dg, device, 10000, 128, grad=True), labels(dg, device, 10000, 8192)
    return forward_backward(dg, device, lambda x: x[rows], x)


@workload("memory")
def gather(dg, device):
    x, columns = normal(dg, device, 1024, 1024, grad=True), labels(dg, device, 1024, 1024, 256)
    return forward_backward(dg, device, lambda x: x.gather(1, columns), x)


@workload("memory")
def index_add(dg, device):
    messages, nodes = normal(dg, device, 40000, 64, grad=True), labels(dg, device, 5000, 40000)
    return forward_backward(dg, device, lambda m: m.new_zeros(5000, 64).index_add_(0, nodes, m), messages)


def graph_product(name, layout, learned=False):
    """One step of a graph convolution, with 100,000 edges among 10,000 nodes. `learned` edges get gradients too."""

    def build(dg, device):
        edges = dg.tensor(np.random.RandomState(4).randint(0, 10_000, (2, 100_000)), device=device)
        graph = dg.sparse_coo_tensor(edges, normal(dg, device, 100_000), (10_000, 10_000), check_invariants=True)
        graph = graph.coalesce().to_sparse(layout=getattr(dg, layout)).requires_grad_(learned)
        features, upstream = normal(dg, device, 10_000, 64, grad=True), normal(dg, device, 10_000, 64, seed=9)

        def step():
            output = dg.sparse.mm(graph, features)
            return output, dg.autograd.grad(output, (features, graph) if learned else features, upstream)[0]

        return step

    build.__name__ = name
    workload("sparse")(build)


graph_product("sparse_coo_product", "sparse_coo")
graph_product("sparse_csr_product", "sparse_csr")
graph_product("sparse_learned_product", "sparse_csr", learned=True)


@workload("memory")
def dataloader_epoch(dg, device):
    data = dg.utils.data
    dataset = data.TensorDataset(normal(dg, "cpu", 4096, 1, 28, 28), labels(dg, "cpu", 10, 4096))
    # A shuffle that both engines share.
    order = np.random.RandomState(3).permutation(len(dataset)).tolist()
    loader = data.DataLoader(dataset, batch_size=64, sampler=order)

    def step():
        for images, targets in loader:
            batch = images.to(device), targets.to(device)
        return batch

    return step
