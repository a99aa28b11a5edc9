# One run is one step of training, on a batch of rows that `--each` feeds. See docs/data.md.
# The data is by E. Alpaydin and C. Kaynak: "Optical Recognition of Handwritten Digits" (1998).
graphc: 1
doc: Learns to tell 8 x 8 images of handwritten digits apart, with Adam.
imports: {model: network.yaml, optim: "std:optim"}
params:
  lr: 0.005
sizes: [batch]
inputs:
  pixels: f32[batch, 64]
  digit: i64[batch]
variables:
  net: model.initial()
  adam: optim.adam_init(net)
nodes:
  logits: model.classify(pixels, net)
  loss: cross_entropy(logits, digit)
  new: optim.adam(net, grad(loss, net), adam, lr)
updates:
  net: new.weights
  adam: new.state
outputs:
  - loss
  - accuracy: mean(cast(argmax(logits, axis=1) == digit, f32))
# The expected values come from the same steps in PyTorch, on a pattern in place of the images.
tests:
  - name: three steps on one batch
    runs: 3
    inputs:
      pixels: cast(reshape(arange(5 * 64) ** 2 % 67 % 17, [5, 64]), f32)
      digit: arange(5)
    expect: {loss: 1.863041, accuracy: 0.8}
    rtol: 1e-4
