# SmolLM2-135M-Instruct (269 MB of weights, fetched once; needs the `hub` extra). chat.py gives it text.
#   graphc build examples/smollm2.yaml --set bits=4 -o build/smollm2-4.gcir     # quantises it to 81 MB
graphc: 1
doc: Reads some more tokens of a conversation, and gives the one that follows them.
params:
  bits: 16                                # of each weight: 16 as published, 8 or 4
  context: 2048
  layers: 30
  heads: 9
  kv_heads: 3
sizes:
  n: {max: context, doc: "The tokens of one run: a whole prompt, or the last that it gave."}
imports: {nn: "std:nn"}
inputs:
  tokens: i64[n]
  start: {type: i64, default: 0, doc: How many tokens of the cache come before these.}
  temperature: {type: f32, default: 0, doc: With 0 it gives the likeliest token.}
  seed: {type: i64, default: 0}
constants:
  w: {file: "hf://HuggingFaceTB/SmolLM2-135M-Instruct/model.safetensors", key: model}
  table: quantize(w.embed_tokens.weight, bits=minimum(bits, 8), block=32)
variables:                                # a run writes only its own rows
  keys: {type: "f32[layers, context, kv_heads * 64]", value: 0}
  values: {type: "f32[layers, context, kv_heads * 64]", value: 0}
assert:
  - bits == 16 or bits == 8 or bits == 4
  - start >= 0 and start + n <= context
graphs:
  matrix:
    doc: A layer's weights as floats. Products read them as they are stored.
    params: {i: null, module: null, name: null}
    constants:
      stored: w.layers[i][module][name].weight
      small: quantize(stored, bits=minimum(bits, 8), block=32)
    outputs:
      y: cast(stored, f32) if bits == 16 else dequantize(small.q, cast(small.scale, f32), small.zero, bits=bits, block=32)
  embedding:
    inputs: [ids]
    outputs:
      y: >
        cast(w.embed_tokens.weight[ids], f32) if bits == 16
        else dequantize(table.q[ids], cast(table.scale[ids], f32), table.zero[ids], bits=bits, block=32)
  norm:
    inputs: [x, p]
    outputs:
      y: x * rsqrt(mean(x * x, axis=-1, keepdims=true) + 1e-5) * cast(p.weight, f32)
  rotary:
    params: {count: null}
    inputs: [x]
    outputs:
      y: nn.rotary(x, start, heads=count, base=100000.0)
nodes:
  at: start + arange(n)
  past: arange(context) <= at[:, None]
  blocks:
    loop:
      times: layers
      unroll: true                        # makes `i` static, so that it can pick a layer
      index: i
      carry: {x: embedding(tokens), ks: keys, vs: values}
      nodes:
        h: norm(x, w.layers[i].input_layernorm)
        q: rotary(h @ matrix(i=i, module="self_attn", name="q_proj").T, count=heads)
        k: rotary(h @ matrix(i=i, module="self_attn", name="k_proj").T, count=kv_heads)
        new_ks: ks.at[i, at].set(k)
        new_vs: vs.at[i, at].set(h @ matrix(i=i, module="self_attn", name="v_proj").T)
        mixed: nn.attention(q, new_ks[i], new_vs[i], past, heads=heads, kv_heads=kv_heads)
        y: x + mixed @ matrix(i=i, module="self_attn", name="o_proj").T
        g: norm(y, w.layers[i].post_attention_layernorm)
        gate: silu(g @ matrix(i=i, module="mlp", name="gate_proj").T)
        up: g @ matrix(i=i, module="mlp", name="up_proj").T
      next:
        x: y + (gate * up) @ matrix(i=i, module="mlp", name="down_proj").T
        ks: new_ks
        vs: new_vs
  words: cast(w.embed_tokens.weight, f32) if bits == 16 else dequantize(table.q, cast(table.scale, f32), table.zero, bits=bits, block=32)
  logits: words @ norm(blocks.x[-1], w.norm)
  token:
    if: temperature == 0
    then: argmax(logits)
    else: argmax(logits / temperature - log(-log(random_uniform([seed, start], shape(logits)))))
updates: {keys: blocks.ks, values: blocks.vs}
outputs: [token]
# The expected token comes from llama.cpp, on the same weights.
tests:
  - name: '"What is the capital of France?" "The capital of France is" goes on with " Paris"'
    inputs:
      tokens: [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198, 504, 3575, 282, 4649, 314]
    expect: {token: 7042}
