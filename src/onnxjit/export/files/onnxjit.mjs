// Runs a model that onnxjit has exported for wasm32, in Node or in a browser.
// A tensor is {shape, data}. Its data is a typed array, which holds the bits of any other type.

const ARRAYS = {
  1: Float32Array, 3: Int8Array, 4: Uint16Array, 5: Int16Array, 6: Int32Array, 7: BigInt64Array,
  10: Uint16Array, 11: Float64Array, 12: Uint32Array, 13: BigUint64Array, 16: Uint16Array,
};
const MOST_AXES = 12, DATA = 16 + 8 * MOST_AXES, TENSOR = DATA + 8, MESSAGE = 512;

export const arrayFor = (type) => ARRAYS[type] ?? Uint8Array;
export const elementsIn = (shape) => shape.reduce((count, length) => count * length, 1);

/** `code` and `weights` are the bytes of the two files. */
export async function load(code, weights) {
  const { exports } = (await WebAssembly.instantiate(code)).instance;
  exports._initialize?.();
  return new Model(exports, new Uint8Array(weights));
}

class Model {
  #exports; #prefix; #model;

  constructor(exports, weights) {
    this.#exports = exports;
    this.#prefix = Object.keys(exports).find((name) => name.endsWith("_destroy")).slice(0, -7);
    this.#borrowing((allocate) => {
      const holder = allocate(4), tensor = allocate(TENSOR), copy = allocate(weights.length);
      this.#bytes(copy, weights.length).set(weights);
      this.#checked(allocate, "create_from_memory", copy, weights.length, 1, holder);
      this.#model = this.#view.getUint32(holder, true);
      /** Lists of {name, type, shape}, with -1 for each length that is open. */
      [this.inputs, this.outputs] = ["input", "output"].map((side) => {
        const ports = [];
        for (let name; (name = this.#call(side, ports.length, tensor)); )
          ports.push({ name: this.#text(name), ...this.#description(tensor) });
        return ports;
      });
    });
  }

  /** From tensors by name to tensors by name. An error that it throws has the C API's `status`. */
  run(feeds) {
    return this.#borrowing((allocate) => {
      const inputs = allocate(TENSOR * this.inputs.length);
      const outputs = allocate(TENSOR * this.outputs.length);
      this.inputs.forEach((port, n) => this.#write(inputs + n * TENSOR, port, feeds[port.name], allocate));
      this.#checked(allocate, "run", this.#model, inputs, outputs);
      const results = this.outputs.map(({ name }, n) => [name, this.#read(outputs + n * TENSOR)]);
      this.#call("release", outputs);
      return Object.fromEntries(results);
    });
  }

  #write(tensor, { name, type }, feed, allocate) {
    if (!(feed?.data instanceof arrayFor(type)))
      throw new TypeError(`input '${name}' needs data in a ${arrayFor(type).name}`);
    const { shape, data } = feed;
    if (shape.length > MOST_AXES || elementsIn(shape) !== data.length)
      throw new RangeError(`input '${name}' has ${data.length} elements, but the shape [${shape}]`);
    const copy = allocate(data.byteLength);
    this.#bytes(copy, data.byteLength).set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
    [type, shape.length, ...shape].forEach((x, n) => this.#view.setBigInt64(tensor + 8 * n, BigInt(x), true));
    this.#view.setUint32(tensor + DATA, copy, true);
  }

  #read(tensor) {
    const { type, shape } = this.#description(tensor), start = this.#view.getUint32(tensor + DATA, true);
    return { shape, data: new (arrayFor(type))(this.#exports.memory.buffer, start, elementsIn(shape)).slice() };
  }

  #description(tensor) {
    const word = (n) => Number(this.#view.getBigInt64(tensor + 8 * n, true));
    return { type: word(0), shape: Array.from({ length: word(1) }, (_, axis) => word(2 + axis)) };
  }

  #borrowing(work) {
    const blocks = [];
    try {
      return work((size) => {
        const block = size < 2 ** 32 && this.#exports.malloc(size) >>> 0;
        if (!block) throw new RangeError("there is not enough memory");
        blocks.push(block);
        return block;
      });
    } finally {
      blocks.forEach((block) => this.#exports.free(block));
    }
  }

  #checked(allocate, name, ...parameters) {
    const error = allocate(MESSAGE), status = this.#call(name, ...parameters, error);
    if (status) throw Object.assign(new Error(this.#text(error)), { status });
  }

  #call(name, ...parameters) {
    return this.#exports[this.#prefix + name](...parameters);
  }

  #text(start) {
    const bytes = this.#bytes(start);
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  // Views are made afresh, because growing the memory empties the old ones.
  #bytes(start, length) {
    return new Uint8Array(this.#exports.memory.buffer, start, length);
  }

  get #view() {
    return new DataView(this.#exports.memory.buffer);
  }
}
