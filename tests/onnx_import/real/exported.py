"""Small networks with random weights, as PyTorch exports them."""

import warnings
from functools import partial

import torch
from torch import nn

_WIDTH, _HEADS, _LAYERS, _VOCABULARY = 32, 4, 2, 50


class _Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(_VOCABULARY, _WIDTH)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, _LAYERS, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * _WIDTH, 5)

    def forward(self, tokens):
        states, (_, cells) = self.lstm(self.embed(tokens))
        return self.head(states).log_softmax(-1), cells


class _Suppress(torch.autograd.Function):
    @staticmethod
    def forward(context, boxes, scores):
        """Only traced, for its rank."""
        return torch.zeros(2, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph, boxes, scores):
        limits = (graph.op("Constant", value_t=torch.tensor([x])) for x in (20, 0.3))
        return graph.op("NonMaxSuppression", boxes, scores, *limits)


class _Detector(nn.Module):
    """Predicts a box in each cell, and keeps the confident ones that no better one covers."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 16, 3, 2, 1), nn.SiLU(), nn.Conv2d(16, 16, 3, 2, 1), nn.SiLU()
        )
        self.head = nn.Conv2d(16, 4 + 3, 1)

    def forward(self, image):
        cells = 20 * self.head(self.body(image))[0]
        rows, columns = (torch.arange(length) for length in cells.shape[1:])
        centres = torch.stack(torch.meshgrid(rows, columns, indexing="ij"), -1).view(-1, 2) * 4.0
        reach, scores = cells.flatten(1).T.sigmoid().split([4, 3], 1)
        boxes = torch.cat([centres - 12 * reach[:, :2], centres + 12 * reach[:, 2:]], 1)
        is_confident = scores.max(1).values > 0.8
        boxes, scores = boxes[is_confident], scores[is_confident]
        _, labels, kept = _Suppress.apply(boxes[None], scores.T[None]).unbind(1)
        best, order = scores[kept, labels].sort(descending=True)
        return boxes[kept][order][:30], best[:30], labels[order][:30]


class _Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 64), nn.GELU(), nn.Linear(64, _WIDTH)
        )

    def forward(self, x, cache, is_visible):
        heads = (
            self.qkv(self.norm(x)).view(x.size(0), x.size(1), 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
        )
        cache = torch.cat([cache, heads[1:]], 3)
        seen = nn.functional.scaled_dot_product_attention(heads[0], cache[0], cache[1], is_visible)
        x = x + seen.transpose(1, 2).flatten(2)
        return x + self.mlp(x), cache


class _Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.place = nn.Embedding(_VOCABULARY, _WIDTH), nn.Embedding(64, _WIDTH)
        self.blocks = nn.ModuleList(_Block() for _ in range(_LAYERS))
        self.head = nn.Linear(_WIDTH, _VOCABULARY)

    def forward(self, tokens, cache):
        places = torch.arange(cache.size(4) + tokens.size(1))
        new = places[cache.size(4) :]
        x, caches = self.embed(tokens) + self.place(new), []
        for layer, block in enumerate(self.blocks):
            x, grown = block(x, cache[layer], places <= new.unsqueeze(1))
            caches.append(grown)
        return self.head(x), torch.stack(caches)


class _Generator(nn.Module):
    """Decodes greedily, with a cache that grows, until a token comes twice running."""

    def __init__(self):
        super().__init__()
        self.decoder = torch.jit.trace(_Decoder(), tuple(_step(2, 3, 2).values()))

    def forward(self, tokens, cache):
        fresh, is_new = tokens, True
        while is_new and tokens.size(1) < 20:
            logits, cache = self.decoder(fresh, cache)
            fresh = logits[:, -1:].argmax(-1)
            is_new = bool((fresh != tokens[:, -1:]).any())
            tokens = torch.cat([tokens, fresh], 1)
        return tokens, cache


def _tokens(*shape):
    return {"tokens": torch.randint(_VOCABULARY, shape)}


def _image(*shape):
    return {"image": torch.randn(1, 3, *shape)}


def _step(batch, length, past):
    cache = torch.randn(_LAYERS, 2, batch, _HEADS, past, _WIDTH // _HEADS)
    return _tokens(batch, length) | {"cache": cache}


_AXES = {
    "tokens": {0: "batch", 1: "length"},
    "image": {2: "height", 3: "width"},
    "cache": {2: "batch", 4: "past"},
}


def _exported(build, feed, sizes, folder, dynamo=False):
    torch.manual_seed(0)
    path, feeds = folder / "model.onnx", [feed(*own) for own in sizes]
    axes = {name: _AXES[name] for name in feeds[0]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            build().eval(),
            tuple(feeds[0].values()),
            path,
            input_names=[*axes],
            dynamo=dynamo,
            verbose=False,
            **{"dynamic_shapes" if dynamo else "dynamic_axes": axes},
        )
    return path, [{name: x.numpy() for name, x in own.items()} for own in feeds]


_decoder = partial(_exported, _Decoder, _step, [(2, 3, 5), (3, 7, 0)])
MODELS = {
    "torch-lstm": partial(_exported, _Tagger, _tokens, [(1, 5), (3, 12)]),
    "torch-detector": partial(_exported, _Detector, _image, [(32, 48), (75, 50)]),
    "torch-decoder": _decoder,
    "torch-decoder-dynamo": partial(_decoder, dynamo=True),
    "torch-generator": partial(
        _exported, lambda: torch.jit.script(_Generator()), _step, [(1, 3, 0), (2, 6, 4)]
    ),
}
