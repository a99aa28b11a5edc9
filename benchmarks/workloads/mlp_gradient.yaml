graphc: 1
doc: The loss of a network with two hidden layers and, if `backward`, its gradient.
imports: {nn: "std:nn"}
params: {batch: 32, features: 64, width: 64, classes: 10, backward: true}
inputs:
  x: f32[batch, features]
  labels: i64[batch]
  net.first.weight: f32[width, features]
  net.first.bias: f32[width]
  net.second.weight: f32[width, width]
  net.second.bias: f32[width]
  net.last.weight: f32[classes, width]
  net.last.bias: f32[classes]
graphs:
  loss_of:
    inputs: [net, x, labels]
    nodes:
      hidden: relu(nn.dense(relu(nn.dense(x, net.first)), net.second))
    outputs:
      loss: cross_entropy(nn.dense(hidden, net.last), labels)
nodes:
  loss: loss_of(net, x, labels)
outputs:
  out: record(loss=loss, net=grad(loss, net)) if backward else loss
