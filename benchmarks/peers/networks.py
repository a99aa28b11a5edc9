"""ResNet-18 and two steps of training, in PyTorch and JAX."""

import jax
import jax.numpy as jnp
import torch
from torch import nn
from torch.nn import functional

RATE = 1e-3


class _Block(nn.Module):
    def __init__(self, given: int, made: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(given, made, 3, made // given, 1, bias=False)
        self.conv2 = nn.Conv2d(made, made, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(made), nn.BatchNorm2d(made)
        shrinking = nn.Conv2d(given, made, 1, 2, bias=False), nn.BatchNorm2d(made)
        self.downsample = nn.Sequential(*shrinking * (made > given))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """As `examples/resnet18.yaml`, with the names of timm's weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(max(64, width // 2), width), _Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        x = functional.max_pool2d(self.bn1(self.conv1((images - mean) / std)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3))).topk(5).values


def cnn_in_torch(w, x, labels):
    x = x.contiguous(memory_format=torch.channels_last)
    for name in "ab":
        x = functional.conv2d(x, w[f"{name}.weight"], None, padding=1)
        x = functional.batch_norm(x, None, None, w[f"{name}.gain"], w[f"{name}.bias"], True)
        x = functional.max_pool2d(x.relu(), 2)
    return functional.cross_entropy(x.flatten(1) @ w["out.weight"].T, labels)


def cnn_in_jax(w, x, labels):
    x = x.transpose(0, 2, 3, 1)
    for name in "ab":
        layout = "NHWC", "OIHW", "NHWC"
        x = jax.lax.conv_general_dilated(x, w[f"{name}.weight"], (1, 1), "SAME", None, None, layout)
        x = jax.nn.standardize(x, (0, 1, 2)) * w[f"{name}.gain"] + w[f"{name}.bias"]
        count, side, _, channels = x.shape
        x = jax.nn.relu(x).reshape(count, side // 2, 2, side // 2, 2, channels).max((2, 4))
    return _entropy(x.transpose(0, 3, 1, 2).reshape(len(x), -1) @ w["out.weight"].T, labels)


def transformer_in_torch(w, x, labels):
    x = w["table"][x]
    for name in "ab":
        h = functional.layer_norm(x, x.shape[-1:], w[f"{name}.gain"])
        q, k, v = (h @ w[f"{name}.qkv"].T).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2) @ w[f"{name}.mix"].T
        h = functional.layer_norm(x, x.shape[-1:])
        x = x + functional.gelu(h @ w[f"{name}.up"].T) @ w[f"{name}.down"].T
    return functional.cross_entropy((x @ w["table"].T).flatten(0, 1), labels.flatten())


def transformer_in_jax(w, x, labels):
    x = w["table"][x]
    for name in "ab":
        h = jax.nn.standardize(x) * w[f"{name}.gain"]
        q, k, v = jnp.moveaxis((h @ w[f"{name}.qkv"].T).reshape(*x.shape[:2], 3, 4, -1), 2, 0)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.reshape(x.shape) @ w[f"{name}.mix"].T
        x = x + jax.nn.gelu(jax.nn.standardize(x) @ w[f"{name}.up"].T, False) @ w[f"{name}.down"].T
    return _entropy(x @ w["table"].T, labels)


def _entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def torch_step(loss, weights, feeds):
    """Gives a function that makes a step of Adam, and gives the loss before it."""
    w = {name: torch.tensor(x, requires_grad=True) for name, x in weights.items()}
    given = {name: torch.tensor(x) for name, x in feeds.items()}
    optimiser = torch.optim.Adam(w.values(), RATE, fused=True)

    def step() -> float:
        optimiser.zero_grad()
        (value := loss(w, **given)).backward()
        optimiser.step()
        return value.item()

    return step


def jax_step(loss, weights, feeds):
    def update(state, given):
        w, m, v, count = state
        value, g = jax.value_and_grad(loss)(w, **given)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        first, second = 1 - 0.9 ** (count + 1), 1 - 0.999 ** (count + 1)
        w = jax.tree.map(
            lambda w, m, v: w - RATE * m / first / (jnp.sqrt(v / second) + 1e-8), w, m, v
        )
        return (w, m, v, count + 1), value

    compiled, given = jax.jit(update, donate_argnums=0), jax.device_put(feeds)
    m, v = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state = jax.tree.map(jnp.array, weights), m, v, jnp.float32(0)

    def step() -> float:
        nonlocal state
        state, value = compiled(state, given)
        return float(value)

    return step
