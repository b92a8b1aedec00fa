"""Limited-memory BFGS."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from .._core import Tensor, cat, real_view, widened
from .._pytree import tree_map
from ..autograd.grad_mode import no_grad
from .line_search import Point, strong_wolfe
from .optimizer import Closure, Optimizer, Params, State, evaluate, widened_state
from .options import ADJUSTERS, Options, Scheduled, arguments, at_step, check_options

MIN_CURVATURE = 1e-10  # a move with less would make the estimate of the Hessian indefinite


def _largest(vector: Tensor) -> float:
    return float(vector.abs().amax()) if vector.numel() else 0.0


class _Objective:
    """A closure's loss, as a function of all parameters laid end to end, the complex ones as pairs of parts."""

    def __init__(self, params: list[Tensor], closure: Closure) -> None:
        self.params = params
        self.closure = closure
        self.evaluations = 0

    def __call__(self) -> tuple[Any, Tensor]:
        """The closure's result and the gradient, where the parameters now are."""
        self.evaluations += 1
        loss = evaluate(self.closure)
        if loss is None:
            raise TypeError("LBFGS.step: the closure must return the loss, but returned None")
        grads = [real_view(p.new_zeros(p.shape) if p.grad is None else p.grad).reshape(-1) for p in self.params]
        return loss, widened(cat(grads))

    def move(self, direction: Tensor, t: float) -> None:
        params = [real_view(param) for param in self.params]
        for param, part in zip(params, direction.split([p.numel() for p in params]), strict=True):
            param.add_(part.reshape(param.shape), alpha=t)

    def search(self, start: Point, direction: Tensor, t: float, retries: int) -> Point:
        """Find how far to go along a direction. The parameters end where they began."""
        origin = [param.clone() for param in self.params]

        def probe(t: float) -> Point:
            self.move(direction, t)
            try:
                loss, grad = self()
                return Point(t, float(loss), float(grad.dot(direction)), grad)
            finally:
                for param, values in zip(self.params, origin, strict=True):
                    param.copy_(values)

        return strong_wolfe(probe, start, t, _largest(direction), retries)


def _remember(state: State, grad: Tensor, history_size: int) -> None:
    """Add the last move, and the change in the gradient that it caused, to the history."""
    move, change = state["d"] * state["t"], grad - state["prev_flat_grad"]
    curvature = float(change.dot(move))
    if curvature > MIN_CURVATURE:
        for key, newest in (("old_stps", move), ("old_dirs", change), ("ro", 1 / curvature)):
            state[key] = [*state[key], newest][-history_size:]
        state["H_diag"] = curvature / float(change.dot(change))


def _direction(state: State, grad: Tensor) -> Tensor:
    """Minus the gradient, times the inverse Hessian that the history implies: the two-loop recursion."""
    history = list(zip(state["old_stps"], state["old_dirs"], state["ro"], strict=True))
    direction, weights = -grad, []
    for move, change, rho in reversed(history):
        weights.append(move.dot(direction) * rho)
        direction -= change * weights[-1]
    direction *= state["H_diag"]
    for move, change, rho in history:
        direction += move * (weights.pop() - change.dot(direction) * rho)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth, deterministic losses. It takes one group, and `step` needs a closure.

    A step makes up to `max_iter` moves and about `max_eval` (by default `1.25 * max_iter`) calls of the closure. It
    stops early once no element of the gradient is above `tolerance_grad`, or a move changes the loss or the parameters
    by less than `tolerance_change`. Moves have length `lr`, unless `line_search_fn` is "strong_wolfe".
    """

    def __init__(
        self,
        params: Params,
        lr: Scheduled = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if max_eval is None:
            max_eval = max_iter * 5 // 4
        super().__init__(params, arguments(locals()))

    def add_param_group(self, param_group: Options) -> None:
        if self.param_groups:
            raise ValueError("LBFGS: all parameters must be in one group, since they move as one vector")
        super().add_param_group(param_group)

    def _check_group(self, group: Options) -> None:
        check_options("LBFGS", {"lr": group["lr"]})
        if not group["params"]:
            raise ValueError("LBFGS: got an empty parameter list")
        for name in ADJUSTERS:
            if group.get(name) is not None:
                raise ValueError(f"LBFGS: takes no {name}, since the gradient must be that of the closure's loss")
        if group["history_size"] < 1:
            raise ValueError(f"LBFGS: history_size must be at least 1, got {group['history_size']}")
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', got {group['line_search_fn']!r}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.state.update(widened_state(dict(self.state)))

    def _is_ours(self, state_dict: Mapping[str, Any]) -> bool:
        return any("step" in state for state in state_dict["state"].values())

    def _fitted(self, op: str, state_dict: Mapping[str, Any]) -> tuple[list[Options], defaultdict[Any, Any]]:
        """The history's vectors run through all parameters, so they are cut up and joined in the present order."""
        groups, state = super()._fitted(op, state_dict)
        ((saved, positions),) = self._matches(op, state_dict)
        order = list(dict.fromkeys(saved["params"]))
        if positions != order:
            params = dict(zip(positions, groups[0]["params"], strict=True))

            def reordered(value: Any) -> Any:
                if not isinstance(value, Tensor) or value.ndim != 1:
                    return value
                sizes = [real_view(params[each]).numel() for each in order]
                parts = dict(zip(order, value.split(sizes), strict=True))
                return cat([parts[each] for each in positions])

            state[params[positions[0]]] = tree_map(reordered, state.pop(params[order[0]], {}))
        return groups, state

    def step(self, closure: Closure | None = None) -> Any:
        """Minimize the loss that `closure` returns after it computes the gradients. Returns its first result."""
        if closure is None:
            raise TypeError(
                "LBFGS.step: needs a closure that clears the gradients, calls backward and returns the loss"
            )
        (group,) = self.param_groups
        state = self.state[group["params"][0]]
        start = {"step": 0, "func_evals": 0, "n_iter": 0, "old_stps": [], "old_dirs": [], "ro": [], "H_diag": 1.0}
        state.update(start | state)
        options = at_step("LBFGS", group, state["step"])
        objective = _Objective(group["params"], closure)
        with no_grad():
            first_loss, grad = objective()
            if not _largest(grad) <= options["tolerance_grad"]:
                self._descend(options, state, objective, float(first_loss), grad)
        state["step"] += 1
        state["func_evals"] += objective.evaluations
        return first_loss

    @staticmethod
    def _descend(options: Options, state: State, objective: _Objective, loss: float, grad: Tensor) -> None:
        tolerance = options["tolerance_change"]
        for moves_left in reversed(range(options["max_iter"])):
            t = float(options["lr"])
            if state["n_iter"] == 0:
                # Nothing is known about the scale yet, so the first move is a short one.
                t /= max(1.0, float(grad.abs().sum()))
            else:
                _remember(state, grad, options["history_size"])
            direction = _direction(state, grad)
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=t, prev_flat_grad=grad, prev_loss=loss)
            slope = float(grad.dot(direction))
            if slope > -tolerance:
                return
            if options["line_search_fn"] is not None:
                retries = options["max_eval"] - objective.evaluations
                t, loss, _, grad = objective.search(Point(0.0, loss, slope, grad), direction, t, retries)
                state["t"] = t
            objective.move(direction, t)
            if not moves_left:
                return
            if options["line_search_fn"] is None:
                result, grad = objective()
                loss = float(result)
            stalled = _largest(direction) * t <= tolerance or abs(loss - state["prev_loss"]) < tolerance
            if stalled or objective.evaluations >= options["max_eval"] or _largest(grad) <= options["tolerance_grad"]:
                return
