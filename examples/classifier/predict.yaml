# Takes its weights from the state that train.yaml has saved, with `--load-state`.
graphc: 1
doc: Says which digit each image shows, and how sure that is.
imports: {model: network.yaml}
sizes: [batch]
inputs:
  pixels: f32[batch, 64]
variables:
  net: model.initial()
nodes:
  chances: softmax(model.classify(pixels, net), axis=1)
outputs:
  - digit: argmax(chances, axis=1)
  - confidence: max(chances, axis=1)
# The expected values come from PyTorch, on a pattern in place of the images.
tests:
  - name: the initial weights
    inputs:
      pixels: cast(reshape(arange(5 * 64) ** 2 % 67 % 17, [5, 64]), f32)
    expect:
      digit: [4, 8, 8, 8, 8]
      confidence: [0.1146, 0.1162, 0.1261, 0.115, 0.1096]
    atol: 1e-4
