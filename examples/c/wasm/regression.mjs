// regression.yaml as a JavaScript function. It uses nothing of node's, and the module imports nothing.

export async function load(bytes) {
  const c = (await WebAssembly.instantiate(bytes)).instance.exports;
  c._initialize();

  // A view is never kept, since `malloc` may grow the memory, which empties the old views.
  const view = (Type, address, length) => new Type(c.memory.buffer, address, length);

  function text(address) {
    const rest = view(Uint8Array, address);
    return new TextDecoder().decode(rest.subarray(0, rest.indexOf(0)));
  }

  return function regress({ x, y, at, scale, noise }) {
    if (x.length !== y.length) throw new RangeError("x and y differ in length");
    const blocks = [];

    function allocate(size) {
      const address = c.malloc(size) >>> 0;
      if (!address) throw new RangeError("out of memory");
      blocks.push(address);
      return address;
    }

    function doubles(values) {
      const address = allocate(8 * values.length);
      view(Float64Array, address, values.length).set(values);
      return address;
    }

    // As in regression.h: the sizes in 64 bits each, and then the pointers in 32.
    function struct(sizes, pointers) {
      const address = allocate(8 * sizes.length + 4 * pointers.length);
      view(BigInt64Array, address, sizes.length).set(sizes.map(BigInt));
      view(Uint32Array, address + 8 * sizes.length, pointers.length).set(pointers);
      return address;
    }

    try {
      const inputs = struct([x.length, at.length], [x, y, at, [scale], [noise]].map(doubles));
      const results = [allocate(8 * at.length), allocate(8 * at.length)];
      const size = c.regression_memory(inputs);
      const session = c.regression_open(allocate(size), size, 0);
      const status = c.regression_run(session, inputs, struct([], results));
      if (status) throw new Error(text(c.regression_error(status)));
      const [mean, deviation] = results.map((from) => view(Float64Array, from, at.length).slice());
      return { mean, deviation };
    } finally {
      blocks.forEach((address) => c.free(address));
    }
  };
}
