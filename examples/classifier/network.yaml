graphc: 1
doc: The network that train.yaml and predict.yaml share.
imports: {nn: "std:nn"}
graphs:
  initial:
    outputs:
      net: record(hidden=nn.dense_init(1, 64, 128), last=nn.dense_init(2, 128, 10))
  classify:
    doc: A pixel has from 0 to 16 of ink.
    inputs: [pixels, net]
    outputs:
      logits: nn.dense(relu(nn.dense(pixels / 16, net.hidden)), net.last)
