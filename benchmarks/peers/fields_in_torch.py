"""The programs from other fields, in PyTorch. They work in place where that saves memory."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmarks.peers.fields import VELOCITIES, WEIGHTS


def pagerank(source: Tensor, target: Tensor, *, pages: int, steps: int) -> Tensor:
    degree, target = torch.bincount(source, minlength=pages).clamp_(min=1).float(), target.long()
    rank = torch.ones(pages)
    for _ in range(steps):
        passed = (rank / degree).index_select(0, source)
        rank = torch.zeros(pages).scatter_add_(0, target, passed).mul_(0.85).add_(0.15)
    return rank


def equalise(image: Tensor) -> Tensor:
    below = torch.bincount(image.ravel(), minlength=256).cumsum(0)
    table = (below * 255 // image.numel()).byte()
    return table.index_select(0, image.ravel().int()).view_as(image)


def viterbi(moves: Tensor, emissions: Tensor, seen: Tensor) -> Tensor:
    into, score, choices = moves.T.contiguous(), torch.zeros(len(moves)), []
    for likelihood in emissions.T[seen]:
        score, best = (into + score).max(1)
        score += likelihood
        choices.append(best)
    path = [int(score.argmax())]
    for best in torch.stack(choices).numpy()[:0:-1]:
        path.append(int(best[path[-1]]))
    return torch.tensor(path[::-1])


def smith_waterman(a: Tensor, b: Tensor) -> Tensor:
    m, n = len(a), len(b)
    letters = pad(b.flip(0), (m, m), value=-1)
    older, last, best = torch.zeros(3, m + 1, dtype=torch.int32)
    best = best[1:]
    for start in range(m + n - 1, 0, -1):
        matched = torch.add(older[:-1], a == letters[start : start + m], alpha=3).sub_(1)
        gapped = torch.maximum(last[:-1], last[1:]).sub_(2)
        cells = torch.maximum(matched, gapped, out=older[1:]).clamp_(min=0)
        torch.maximum(best, cells, out=best)
        older, last = last, older
    return best


def particle_in_cell(x0: Tensor, v0: Tensor, *, cells: int, steps: int) -> Tensor:
    x, v = x0.clone(), v0.clone()
    for _ in range(steps):
        left, share = x.long() % cells, x.frac()
        right = (left + 1) % cells
        density = x.new_zeros(cells).scatter_add_(0, left, 1 - share).scatter_add_(0, right, share)
        summed = (1 - density * cells / len(x)).cumsum(0)
        field = summed - summed.mean()
        v.sub_(torch.lerp(field.take(left), field.take(right), share), alpha=0.1)
        x.add_(v, alpha=0.1).remainder_(cells)
    return v


def lattice_boltzmann(f0: Tensor, *, steps: int) -> Tensor:
    c, w, f = torch.tensor(VELOCITIES).float(), torch.tensor(WEIGHTS)[:, None, None], f0
    for _ in range(steps):
        rho = f.sum(0)
        u = torch.tensordot(c.T, f, 1).div_(rho)
        cu = torch.tensordot(3 * c, u, 1)
        balance = torch.addcmul(cu, cu, cu, value=0.5).add_(1 - 1.5 * u.square().sum(0))
        planes = zip(torch.lerp(f, balance.mul_(rho).mul_(w), 1.2), VELOCITIES, strict=True)
        f = torch.stack([g.roll((y, x), (0, 1)) for g, (x, y) in planes])
    return f


def box_filter(image: Tensor, *, side: int) -> Tensor:
    sums = pad(image.permute(2, 0, 1), (1, 0, 1, 0)).int().contiguous().cumsum_(2).cumsum_(1)
    strips = sums[:, side:] - sums[:, :-side]
    return (strips[:, :, side:] - strips[:, :, :-side]) / side**2


def floyd_warshall(lengths: Tensor) -> Tensor:
    d, through = torch.minimum(lengths, lengths.T).contiguous(), torch.empty_like(lengths)
    for k in range(len(d)):
        torch.minimum(d, torch.add(d[:, k, None], d[k], out=through), out=d)
    return d


def binomial_tree(strike: Tensor, volatility: Tensor, *, steps: int) -> Tensor:
    """Each step drops the node that is no longer needed, which a loop of fixed shapes cannot."""
    up, growth = torch.exp(volatility / steps**0.5), math.exp(0.05 / steps)
    p = (growth - 1 / up) / (up - 1 / up)
    price = 100 * torch.exp(up.log() * (2 * torch.arange(steps + 1) - steps))
    value, rises, falls = (strike - price).clamp_(min=0), p / growth, (1 - p) / growth
    for _ in range(steps):
        price = price[:, :-1].mul_(up)
        held = (rises * value[:, 1:]).addcmul_(falls, value[:, :-1])
        value = torch.maximum(held, strike - price, out=held)
    return value[:, 0]


def particle_filter(noise: Tensor, seen: Tensor, offsets: Tensor) -> Tensor:
    count, estimates = noise.shape[1], []
    x, numbers = noise.new_zeros(count), torch.arange(count, dtype=noise.dtype)
    for kick, y, offset in zip(noise, seen, offsets, strict=True):
        moved = 0.5 * x + 25 * x / (1 + x * x) + 3 * kick
        weights = torch.softmax(-0.5 * (y - moved * moved / 20).square(), 0)
        chosen = torch.searchsorted(weights.cumsum(0), (numbers + offset) / count)
        x = moved.take(chosen.clamp_(max=count - 1))
        estimates.append(weights @ moved.abs())
    return torch.stack(estimates)
