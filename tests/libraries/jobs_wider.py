"""Small jobs in vision, audio, text, reinforcement learning, optimisation, geometry and tensor algebra.

Each `job_*` returns numbers that depend on no engine's random generator, so two engines can be compared at rtol 1e-3.
The libraries' versions are in `requirements-wider.txt`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

# Beside a CPU-only PyTorch, importing PyPI's torchvision fails where it registers its compiled operators.
sys.modules.setdefault("torchvision._meta_registrations", ModuleType("torchvision._meta_registrations"))


def _normal(seed: int, *shape: int, dtype: str = "float32") -> Any:
    import torch

    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape).astype(dtype))


def _picture(width: int = 96, height: int = 72) -> Any:
    from PIL import Image

    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)).resize((width, height))


def _seeded(model: Any) -> Any:
    """The model, with each parameter drawn by NumPy."""
    import torch

    with torch.no_grad():
        for seed, (name, each) in enumerate(sorted(model.named_parameters(), key=lambda item: item[0])):
            values = _normal(seed, *each.shape)
            each.copy_(values * each[0].numel() ** -0.5 if each.ndim > 1 else 0.1 * values + ("bias" not in name))
    return model


def _summary(*results: Any) -> list[float]:
    """Two numbers for each tensor, one of which depends on the order of its elements."""
    found = []
    for each in results:
        values = np.asarray(each.detach().resolve_conj().tolist() if hasattr(each, "detach") else each).ravel()
        values = np.abs(values) if np.iscomplexobj(values) else values.astype(float)
        found += [np.abs(values).mean(), np.abs(values) @ np.linspace(0, 2, len(values)) / len(values)]
    return found


def _train(parameters: Iterable[Any], loss: Callable[[], Any], steps: int, lr: float, optimizer: Any = None) -> list:
    """The first and last loss of a run, by default of SGD with momentum."""
    import torch

    optimizer, losses = optimizer or torch.optim.SGD(parameters, lr=lr, momentum=0.9), []
    for _ in range(steps):
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        losses.append(value.item())
    return [losses[0], losses[-1]]


def _regression() -> tuple[Any, Callable[[], Any]]:
    from torch import nn

    model, x = _seeded(nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 2))), _normal(90, 32, 6)
    return model, lambda: nn.functional.mse_loss(model(x), x[:, :2].sin())


def job_torchvision() -> list[float]:
    """Move an image with its mask and boxes through `transforms.v2`, and measure the boxes' overlaps."""
    import torch
    from torchvision import ops, tv_tensors
    from torchvision.transforms import v2

    image = v2.functional.to_image(_picture())
    boxes = tv_tensors.BoundingBoxes([[5.0, 8, 50, 40], [30, 20, 90, 70]], format="XYXY", canvas_size=(72, 96))
    steps = [v2.RandomHorizontalFlip(1), v2.Pad(3), v2.RandomRotation((20, 20), "bilinear"), v2.Resize(48, "bicubic")]
    steps += [v2.CenterCrop(40), v2.RandomEqualize(1), v2.ToDtype(torch.float32, True), v2.Normalize([0.5], [0.2])]
    for _ in range(20):
        found, mask, moved = v2.Compose(steps)(image, tv_tensors.Mask(image[0] // 64), boxes)
    return _summary(found, mask, moved, ops.complete_box_iou(moved, boxes), ops.masks_to_boxes(mask[None] == 3))


def job_image_processors() -> list[float]:
    """The pixels that ten of transformers' image processors make of a picture."""
    import transformers

    names = ["CLIP", "ViT", "Siglip", "ConvNext", "Detr", "DPT", "Segformer", "LlavaNext", "Qwen2VL", "Sam"]
    results = [getattr(transformers, f"{name}ImageProcessor")()(_picture(), return_tensors="pt") for name in names]
    return _summary(*(each["pixel_values"].flatten()[::97] for each in results))


def job_kornia() -> list[float]:
    """Filters, colour spaces, morphology and geometry, and an image registered by descent on a homography."""
    import kornia as K
    import torch

    image = torch.tensor(np.asarray(_picture(48, 36))).permute(2, 0, 1)[None] / 255
    grey, points = K.color.rgb_to_grayscale(image), _normal(0, 1, 12, 2, dtype="float64")
    homography = torch.tensor([[[1.0, 0.05, 1.5], [-0.03, 0.98, 0.7], [0, 0, 1]]])
    target, shift = K.geometry.warp_perspective(image, homography, (36, 48)), (_normal(1, 1, 2, 3) / 3).requires_grad_()

    def loss() -> Any:
        moved = K.geometry.warp_affine(image, torch.eye(2, 3) + shift * torch.tensor([0.02, 0.02, 1]), (36, 48))
        return K.losses.ssim_loss(moved, target, 5)

    fitted = K.geometry.find_homography_dlt(points, K.geometry.transform_points(homography.double(), points))
    filtered = [
        K.filters.gaussian_blur2d(image, 5, (1.5, 1.5)),
        K.filters.sobel(image),
        K.filters.median_blur(image, 3),
    ]
    filtered += [K.color.rgb_to_lab(image), K.color.rgb_to_hsv(image), K.morphology.dilation(grey, torch.ones(3, 3))]
    filtered += [K.enhance.equalize_clahe(grey, grid_size=(2, 2)), K.feature.harris_response(grey) * 1e4]
    return [*_summary(*filtered, K.filters.canny(grey)[0], fitted), *_train([shift], loss, 10, 0.05)]


def job_segmentation_models() -> list[float]:
    """Train a U-Net and a feature pyramid with Dice and focal losses."""
    import segmentation_models_pytorch as smp

    x, found = _normal(1, 2, 3, 64, 64), []
    dice, focal, labels = smp.losses.DiceLoss("multiclass"), smp.losses.FocalLoss("multiclass"), x.argmax(1)
    for model in (
        smp.Unet("resnet18", 3, None, decoder_channels=(32, 16, 8), classes=3),
        smp.FPN("tu-mobilenetv3_small_050", encoder_weights=None, decoder_dropout=0, classes=3),
    ):
        _seeded(model)
        found += _train(model.parameters(), lambda m=model: dice(y := m(x), labels) + focal(y, labels), 2, 1e-3)
    return found


def job_vit_pytorch() -> list[float]:
    """Train three kinds of vision transformer."""
    import torch
    from vit_pytorch import SimpleViT, ViT
    from vit_pytorch.cait import CaiT

    size = {"image_size": 32, "patch_size": 8, "num_classes": 4, "dim": 32, "depth": 2, "heads": 2, "mlp_dim": 64}
    x, entropy, found = _normal(2, 4, 3, 32, 32), torch.nn.functional.cross_entropy, []
    for model in map(_seeded, (ViT(**size), SimpleViT(**size), CaiT(**size, cls_depth=1))):
        found += _train(model.parameters(), lambda m=model: entropy(m(x), torch.arange(4)), 10, 0.003)
    return found


def job_julius() -> list[float]:
    """Resample, filter and split a sound, and take the gradient through all of it."""
    import julius

    x = _normal(3, 2, 4000).requires_grad_()
    results = [julius.resample_frac(x, 16, 11), julius.lowpass_filter(x, 0.1), julius.split_bands(x, 8000, 4)]
    results += [julius.bandpass_filter(x, 0.05, 0.2), julius.fft_conv1d(x[None], _normal(4, 3, 2, 200))]
    sum(each.square().mean() for each in results).backward()
    return _summary(*results, x.grad * 1000)


def job_nnaudio() -> list[float]:
    """Spectrograms of four kinds, and a sound restored from one."""
    from nnAudio import features

    x, quiet = _normal(5, 2, 8192), {"verbose": False}
    stft = features.STFT(256, iSTFT=True, **quiet)
    layers = [features.MelSpectrogram(n_fft=256, n_mels=16, **quiet), features.MFCC(n_fft=256, n_mels=24, **quiet)]
    layers += [features.CQT(fmin=440, n_bins=24, **quiet)]
    return _summary(stft(x), stft.inverse(stft(x), length=8192), *(layer(x) for layer in layers))


def job_auraloss() -> list[float]:
    """Fit a filter to a sound by losses on spectra at several resolutions and on the wave."""
    import auraloss
    import torch

    x, layer = _normal(6, 2, 1, 2048), _seeded(torch.nn.Conv1d(1, 1, 9, padding=4))
    spectral = auraloss.freq.MultiResolutionSTFTLoss([256, 128], [64, 32], [200, 128])
    losses = [spectral, auraloss.time.SISDRLoss(), auraloss.time.ESRLoss(), auraloss.time.LogCoshLoss()]
    return _train(layer.parameters(), lambda: sum(each(layer(x), x + x.roll(1, -1)) for each in losses), 10, 1e-3)


def job_x_transformers() -> list[float]:
    """Train a decoder with rotary positions and gated layers, and generate greedily with its cache."""
    import torch
    from x_transformers import AutoregressiveWrapper, Decoder, TransformerWrapper

    layers = Decoder(dim=32, depth=2, heads=2, rotary_pos_emb=True, ff_glu=True, use_rmsnorm=True, attn_flash=True)
    model = _seeded(AutoregressiveWrapper(TransformerWrapper(num_tokens=20, max_seq_len=32, attn_layers=layers)))
    text = torch.tensor(np.random.default_rng(7).integers(1, 20, (4, 16)))
    losses = _train(model.double().parameters(), lambda: model(text), 20, 0.005)
    return [*losses, *model.generate(text[:1, :4], 8, temperature=0.0)[0].tolist()]


def job_pytorch_crf() -> list[float]:
    """Train a conditional random field on sequences of unequal lengths, and decode."""
    import torch
    from torchcrf import CRF

    crf, emissions = _seeded(CRF(5, batch_first=True)), _normal(8, 4, 20, 5)
    tags, mask = emissions.roll(1, 1).argmax(2), torch.arange(20) < torch.tensor([[20], [15], [9], [3]])
    return [*_train(crf.parameters(), lambda: -crf(emissions, tags, mask), 30, 0.01), *crf.decode(emissions, mask)[2]]


def job_tianshou() -> list[float]:
    """Deep Q-learning on a buffer of fixed transitions."""
    import gymnasium
    import torch
    from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Batch, ReplayBuffer
    from tianshou.utils.net.common import Net
    from tianshou.utils.torch_utils import policy_within_training_step

    env, buffer = gymnasium.make("CartPole-v1"), ReplayBuffer(64)
    obs = env.reset(seed=0)[0]
    for act in np.random.default_rng(9).integers(0, 2, 64):
        after, rew, ended, cut, _ = env.step(act)
        buffer.add(Batch(obs=obs, act=act, rew=rew, terminated=ended, truncated=cut, obs_next=after))
        obs = env.reset()[0] if ended else after
    net = _seeded(Net(state_shape=4, action_shape=2, hidden_sizes=[32, 32]))
    policy = DiscreteQLearningPolicy(model=net, action_space=env.action_space)
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), n_step_return_horizon=2, target_update_freq=10)
    with policy_within_training_step(policy):
        losses = [dqn.update(buffer, 0).loss for _ in range(40)]
    return [losses[0], losses[-1], *_summary(net(torch.tensor(buffer.obs))[0])]


def job_pytorch_optimizer() -> list[float]:
    """Twenty steps with each of twelve optimizers."""
    import pytorch_optimizer

    names = "AdaBelief AdamP Adan Lamb Lion MADGRAD Ranger Prodigy AdaFactor SM3 NovoGrad Shampoo".split()  # noqa: SIM905
    found = []
    for name in names:
        model, loss = _regression()
        found += _train((), loss, 20, 0, getattr(pytorch_optimizer, name)(model.parameters(), lr=0.01))[1:]
    return found


def job_schedulefree() -> list[float]:
    """Train without a schedule, and evaluate at the averaged weights."""
    import schedulefree

    found = []
    for kind in (schedulefree.AdamWScheduleFree, schedulefree.SGDScheduleFree, schedulefree.RAdamScheduleFree):
        model, loss = _regression()
        optimizer = kind(model.parameters(), lr=0.02)
        optimizer.train()
        found += _train((), loss, 50, 0, optimizer)
        optimizer.eval()
        found.append(loss().item())
    return found


def job_ema_pytorch() -> list[float]:
    """Keep a moving average of a model in training."""
    from ema_pytorch import EMA

    model, loss = _regression()
    average = EMA(model, beta=0.9, update_after_step=2, update_every=1)
    for _ in range(40):
        _train(model.parameters(), loss, 1, 0.05)
        average.update()
    return _summary(average(_normal(10, 3, 6)), model(_normal(10, 3, 6)))


def job_botorch() -> list[float]:
    """Fit a Gaussian process, and maximise the expected improvement from given starts."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.generation import gen_candidates_scipy
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    x = torch.tensor(np.random.default_rng(11).random((16, 2)))
    y = (5 * x[:, :1]).sin() - (x[:, 1:] - 0.4).square() + 0.05 * _normal(11, 16, 1)
    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    improvement = LogExpectedImprovement(model, y.max())
    _, values = gen_candidates_scipy(x[y.argmax()].view(1, 1, 2), improvement, 0.0, 1.0)
    posterior = model.posterior(x[:3] / 2)
    return _summary(posterior.mean, posterior.variance, values)


def job_torchdiffeq() -> list[float]:
    """Train a neural ODE through an adaptive solver, directly and by the adjoint method."""
    import torch
    from torch import nn
    from torchdiffeq import odeint, odeint_adjoint

    class Field(nn.Sequential):
        def forward(self, t: Any, y: Any) -> Any:
            return super().forward(y) * t.cos()

    start, times, found = _normal(12, 8, 2, dtype="float64"), torch.linspace(0, 1, 4, dtype=torch.float64), []
    for solve in (odeint, odeint_adjoint):
        field = _seeded(Field(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))).double()
        found += _train(field.parameters(), lambda f=field, s=solve: s(f, start, times).square().mean(), 4, 0.05)
    return found


def job_pot() -> list[float]:
    """Optimal transport, exact, by Sinkhorn's method and in one dimension, with gradients for the points."""
    import ot
    import torch

    x, y = _normal(13, 30, 2, dtype="float64").requires_grad_(), _normal(14, 30, 2, dtype="float64") + 1
    mass, costs = torch.full((30,), 1 / 30, dtype=torch.float64), ot.dist(x, y)
    results = [ot.emd2(mass, mass, costs), ot.wasserstein_1d(x, y, p=2).sum()]
    results += [ot.sinkhorn2(mass, mass, costs, 0.5, method) for method in ("sinkhorn", "sinkhorn_log")]
    sum(results).backward()
    return _summary(*results, x.grad)


def job_geoopt() -> list[float]:
    """Riemannian Adam on a sphere, the Poincare ball, and orthonormal and positive definite matrices."""
    import geoopt
    import torch

    found, draw = [], _normal(15, 4, 4, dtype="float64")
    for manifold, start in [
        (geoopt.Sphere(), draw),
        (geoopt.PoincareBall(), draw / 9),
        (geoopt.Stiefel(), draw[:, :2]),
        (geoopt.SymmetricPositiveDefinite(), draw @ draw.T + torch.eye(4)),
    ]:
        point = geoopt.ManifoldParameter(manifold.projx(start.clone()), manifold=manifold)
        optimizer = geoopt.optim.RiemannianAdam([point], lr=0.03)
        found += _train((), lambda p=point: (p - 0.2).square().sum(), 30, 0, optimizer)
    return found


def job_pypose() -> list[float]:
    """Compose rigid motions, and invert a pose by Levenberg and Marquardt's method."""
    import pypose as pp
    import torch

    class Inverse(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.pose = pp.Parameter(pp.se3(_normal(16, 2, 6, dtype="float64") / 3))

        def forward(self, other: Any) -> Any:
            return (self.pose.Exp() @ other).Log().tensor()

    poses, model = pp.se3(_normal(17, 2, 6, dtype="float64") / 2).Exp(), Inverse()
    optimizer = pp.optim.LM(model, strategy=pp.optim.strategy.Constant(damping=0.5))
    losses = [float(optimizer.step(poses)) for _ in range(4)]
    product = poses[0] * poses[1].Inv()
    return [*losses, *_summary(product.matrix(), product.Act(_normal(18, 5, 3, dtype="float64")), poses.euler())]


def job_roma() -> list[float]:
    """Convert and interpolate rotations, register points, and descend through a Procrustes projection."""
    import roma
    import torch

    vectors, points = _normal(19, 6, 3), _normal(20, 10, 3)
    matrices, free = roma.rotvec_to_rotmat(vectors), _normal(21, 6, 3, 3).requires_grad_()
    quaternions = roma.rotmat_to_unitquat(matrices)
    between = roma.unitquat_slerp(quaternions[:3], quaternions[3:], torch.linspace(0, 1, 4))
    turn, shift = roma.rigid_points_registration(points, points @ matrices[0].T + 1)
    losses = _train([free], lambda: (roma.special_procrustes(free) - matrices).square().sum(), 20, 0.02)
    return [*losses, *_summary(between, turn, shift, roma.rotmat_to_euler("xyz", matrices))]


def job_e3nn() -> list[float]:
    """Spherical harmonics with their gradient, and the matrix that turns them."""
    from e3nn import o3

    points = _normal(22, 16, 3).requires_grad_()
    harmonics = o3.spherical_harmonics([0, 1, 2, 3], points, True)
    harmonics.sum().backward()
    return _summary(harmonics, points.grad, o3.Irreps("1o + 2e").D_from_angles(*_normal(24, 3)))


def job_tensorly() -> list[float]:
    """The errors of CP, Tucker and tensor-train decompositions."""
    import tensorly as tl
    from tensorly import decomposition

    with tl.backend_context("pytorch"):
        x = _normal(25, 8, 9, 10, dtype="float64")
        restored = [
            tl.cp_to_tensor(decomposition.parafac(x, 4, n_iter_max=30, tol=0)),
            tl.tucker_to_tensor(decomposition.tucker(x, [3, 4, 5], n_iter_max=10, tol=0)),
            tl.tt_to_tensor(decomposition.tensor_train(x, [1, 4, 4, 1])),
        ]
        return [float(tl.norm(each - x)) for each in restored]


def job_opt_einsum() -> list[float]:
    """Descend through a planned contraction of five tensors."""
    import opt_einsum

    core, factors = _normal(26, 6, 6, 6, 6), [(_normal(27 + i, 6, 6) / 3).requires_grad_() for i in range(4)]
    plan = opt_einsum.contract_expression("pi,qj,ijkl,rk,sl->pqrs", (6, 6), (6, 6), core.shape, (6, 6), (6, 6))
    return _train(factors, lambda: (plan(*factors[:2], core, *factors[2:]) - core).square().mean(), 50, 0.05)


def job_captum() -> list[float]:
    """Attribute a small network's output by seven methods, most of which hook its layers."""
    from captum import attr
    from torch import nn

    layers = [
        nn.Conv2d(2, 4, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(36, 8),
        nn.ReLU(),
        nn.Linear(8, 3),
    ]
    model, x = _seeded(nn.Sequential(*layers)).eval(), _normal(31, 2, 2, 8, 8).requires_grad_()
    methods = [attr.IntegratedGradients(model), attr.DeepLift(model), attr.GuidedBackprop(model)]
    methods += [attr.FeatureAblation(model), attr.LayerGradCam(model, model[0]), attr.LayerConductance(model, model[4])]
    results = [method.attribute(x, target=1) for method in methods]
    return _summary(*results, attr.Occlusion(model).attribute(x, (1, 3, 3), 1, target=1))


def job_metric_learning() -> list[float]:
    """Train embeddings with a miner and five losses."""
    import torch
    from pytorch_metric_learning import losses, miners

    x, labels, miner = _normal(32, 24, 8).requires_grad_(), torch.arange(24) % 4, miners.MultiSimilarityMiner()
    kinds = [losses.TripletMarginLoss(), losses.NTXentLoss(), losses.SupConLoss(), losses.CircleLoss()]
    kinds += [_seeded(losses.ArcFaceLoss(4, 8))]
    return _train([x], lambda: sum(each(x, labels, miner(x, labels)) for each in kinds), 8, 0.02)


def job_nflows() -> list[float]:
    """Fit a flow of autoregressive splines and LU layers, and invert it."""
    from nflows import distributions, flows, transforms

    spline = transforms.MaskedPiecewiseRationalQuadraticAutoregressiveTransform(3, 16, tails="linear", tail_bound=4)
    steps = [transforms.LULinear(3), spline, transforms.ReversePermutation(3)]
    transform = transforms.CompositeTransform([*steps, transforms.MaskedAffineAutoregressiveTransform(3, 16)])
    flow, x = _seeded(flows.Flow(transform, distributions.StandardNormal([3]))), _normal(33, 64, 3)
    return [
        *_train(flow.parameters(), lambda: -flow.log_prob(x).mean(), 15, 1e-4),
        *_summary(*transform.inverse(x / 4)),
    ]


def job_torchinfo() -> list[float]:
    """Count the parameters, operations and bytes of a model."""
    from torch import nn
    from torchinfo import summary

    model = nn.Sequential(nn.Conv1d(3, 8, 3), nn.BatchNorm1d(8), nn.TransformerEncoderLayer(14, 2, 16), nn.LSTM(14, 5))
    found = summary(model, (2, 3, 16), verbose=0)
    return [found.total_params, found.total_param_bytes, found.total_input // 128, len(str(found).splitlines())]
