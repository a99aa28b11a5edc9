# ResNet-18 with timm's ImageNet weights (47 MB, fetched once; needs the `hub` extra).
#   graphc run examples/resnet18.yaml -i images=photos.npy
graphc: 1
doc: The five likeliest of ImageNet's 1,000 classes, for each image of a batch.
sizes: [batch, height, width]             # one build takes any images
inputs:
  images:
    type: f32[batch, 3, height, width]
    doc: RGB, from 0 to 1.
constants:
  w: {file: "hf://timm/resnet18.a1_in1k/model.safetensors"}     # the whole file, as a record
  channel_mean: [0.485, 0.456, 0.406]
  channel_std: [0.229, 0.224, 0.225]
graphs:
  conv_norm:                              # inputs without types: built for each use
    params: {stride: 1}
    inputs: [x, layer, norm]
    nodes:
      raw: conv(x, layer.weight, stride=stride, padding=shape(layer.weight)[-1] // 2)
    outputs:
      y: batch_norm(raw, norm.running_mean, norm.running_var, norm.weight, norm.bias)
  block:
    params: {stride: 1}
    inputs: [x, p]
    nodes:
      hidden: relu(conv_norm(x, p.conv1, p.bn1, stride=stride))
      shortcut:
        if: stride == 1                   # static: only the branch that is taken is built
        then: x
        else: conv_norm(x, p.downsample[0], p.downsample[1], stride=stride)
    outputs:
      y: relu(conv_norm(hidden, p.conv2, p.bn2) + shortcut)
nodes:
  scaled: (images - channel_mean[:, None, None]) / channel_std[:, None, None]
  stem: max_pool(relu(conv_norm(scaled, w.conv1, w.bn1, stride=2)), 3, stride=2, padding=1)
  stages:
    loop:
      unroll: true                        # lets it scan records, and the carry change its shape
      scan:
        blocks: [w.layer1, w.layer2, w.layer3, w.layer4]
        stride: [1, 2, 2, 2]
      carry: {x: stem}
      next:
        x: block(block(x, blocks[0], stride=stride), blocks[1])
  best: topk(mean(stages.x, axis=[2, 3]) @ w.fc.weight.T + w.fc.bias, 5)
outputs:
  - classes: best.indices
  - logits: best.values
# The expected values come from timm 1.0.32's resnet18.a1_in1k on PyTorch 2.13, for the same
# patterns made in numpy.
tests:
  - name: coloured rings
    inputs:
      images: >
        0.5 + 0.5 * sin(
          sqrt(arange(-112.0, 112)[:, None] ** 2 + arange(-112.0, 112) ** 2) / 3
          + arange(3.0)[None, :, None, None])
    expect:
      classes: [[506, 522, 659, 509, 646]]
      logits: [[0.7955, -2.4026, -4.0986, -4.7377, -5.1924]]
    atol: 1e-3
  - name: stripes and checks, in a batch of another size
    inputs:
      images: >
        0.5 + 0.5
        * sin(arange(128.0) / reshape([2.0, 5.0], [2, 1, 1, 1]) + arange(3.0)[:, None, None])
        * cos(arange(96.0)[:, None] * reshape([0.0, 0.25], [2, 1, 1, 1]))
    expect:
      classes: [[581, 753, 779, 520, 811], [906, 419, 662, 828, 686]]
      logits: [[9.0109, 8.2671, 6.0454, 3.2671, 2.986], [12.6443, 2.6231, 0.3761, 0.0889, -0.076]]
    atol: 1e-3
