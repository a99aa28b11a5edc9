graphc: 1
doc: The likeliest states of a hidden Markov model. Measures max and argmax in a scan, and the way back.
params: {states: 128, symbols: 32, length: 2000}
inputs:
  moves: f32[states, states]
  emissions: f32[states, symbols]
  seen: i32[length]
nodes:
  forward:
    loop:
      scan: {symbol: seen}
      carry:
        score: zeros([states])
      nodes:
        paths: score[:, None] + moves
      next:
        score: max(paths, axis=0) + emissions.T[symbol]
      stack:
        best: argmax(paths, axis=0)
  back:
    loop:
      scan:
        best: forward.best[::-1]
      carry:
        state: argmax(forward.score)
      next:
        state: best[state]
      stack: {path: state}
outputs:
  out: back.path[::-1]
