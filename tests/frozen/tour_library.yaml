graphc: 1
graphs:
  scale:
    params: {by: null}
    inputs: [v]
    outputs:
      y: v * by
