// A kernspec worker for Node.js 18 or later, with no dependencies. The protocol is in docs/workers.md.
//
//     KERNSPEC_EXTERNAL="node examples/worker.js" kernspec test --backend external
"use strict";
const fs = require("node:fs");

/** @typedef {number | bigint} Scalar Floats are numbers; integers and booleans are bigints. */
/** @typedef {{shape: number[], data: Scalar[]}} Value The elements are in row-major order. */
/** @typedef {{op: string, args: any[], shape: number[], dtype: string}} Step */
/** @typedef {{dtype: string, shape: number[], strides: number[], buffer: number, start: number}} Tensor */

const SOCKET = 0;

/** @type {(x: Scalar) => bigint} Casting an out-of-range float may give any result, but must not throw. */
const truncate = (x) => (typeof x === "bigint" ? x : Number.isFinite(x) ? BigInt(Math.trunc(x)) : 0n);

// `access` names DataView's getter and setter.
const DTYPES = {
  f32: { bytes: 4, access: "Float32", cast: (x) => Math.fround(Number(x)) },
  f64: { bytes: 8, access: "Float64", cast: Number },
  i8: { bytes: 1, access: "Int8", cast: (x) => BigInt.asIntN(8, truncate(x)) },
  i16: { bytes: 2, access: "Int16", cast: (x) => BigInt.asIntN(16, truncate(x)) },
  i32: { bytes: 4, access: "Int32", cast: (x) => BigInt.asIntN(32, truncate(x)) },
  i64: { bytes: 8, access: "BigInt64", cast: (x) => BigInt.asIntN(64, truncate(x)) },
  u32: { bytes: 4, access: "Uint32", cast: (x) => BigInt.asUintN(32, truncate(x)) },
  u8: { bytes: 1, access: "Uint8", cast: (x) => BigInt.asUintN(8, truncate(x)) },
  u16: { bytes: 2, access: "Uint16", cast: (x) => BigInt.asUintN(16, truncate(x)) },
  bool: { bytes: 1, access: "Uint8", cast: (x) => (Number(x) === 0 ? 0n : 1n) },
};

/** @type {(shape: number[]) => number} */
const count = (shape) => shape.reduce((product, length) => product * length, 1);

/** @type {(shape: number[]) => number[]} */
const stridesOf = (shape) => shape.map((_, axis) => count(shape.slice(axis + 1)));

/** @type {(shape: number[], strides: number[], first?: number) => number[]} The index of each element of a view. */
function offsets(shape, strides, first = 0) {
  const places = new Array(count(shape)).fill(first);
  stridesOf(shape).forEach((inner, axis) => {
    for (let i = 0; i < places.length; i++) places[i] += (Math.floor(i / inner) % shape[axis]) * strides[axis];
  });
  return places;
}

/** @type {(x: Value, shape: number[], strides: number[], first?: number) => Scalar[]} */
const gather = (x, shape, strides, first) => offsets(shape, strides, first).map((place) => x.data[place]);

/** @type {(x: Value, shape: number[]) => Scalar[]} */
function broadcast(x, shape) {
  if (x.data.length === count(shape)) return x.data;
  const padded = [...new Array(shape.length - x.shape.length).fill(1), ...x.shape];
  return gather(x, shape, stridesOf(padded).map((stride, axis) => (padded[axis] === 1 ? 0 : stride)));
}

/** @type {(x: Value, axis?: number) => Scalar[][]} One row for each index of the axes before `axis`. */
function rows(x, axis = x.shape.length - 1) {
  const length = count(x.shape.slice(axis));
  return Array.from({ length: count(x.shape.slice(0, axis)) }, (_, i) => x.data.slice(i * length, (i + 1) * length));
}

/** @type {(x: number) => number} All terms of this series have the same sign, so nothing cancels. */
function erf(x) {
  if (Math.abs(x) > 6) return Math.sign(x);
  let series = 1;
  for (let n = 120; n > 0; n--) series = 1 + (series * 2 * (x * x)) / (2 * n + 1);
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * series * x;
}

/** @type {(a: Scalar, b: Scalar) => Scalar} Integer division by zero may give any result, but must not throw. */
const fmod = (a, b) => (b === 0n ? 0n : a % b);

/** @type {(a: Scalar, b: Scalar) => Scalar} */
const mod = (a, b) => ((b < 0 ? fmod(a, b) > 0 : fmod(a, b) < 0) ? fmod(a, b) + b : fmod(a, b));

/** @type {(a: Scalar, b: Scalar) => Scalar} */
function pow(a, b) {
  // Where C gives 1, as for pow(1, inf), JavaScript gives NaN.
  if (typeof a === "number") return a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b;
  return b <= 0n ? 1n : (b & 1n ? a : 1n) * pow(BigInt.asIntN(64, a * a), b >> 1n);
}

/** @type {(a: Scalar, b: Scalar) => number} The sort comparator: NaN goes last. */
const ascending = (a, b) => (a < b ? -1 : a > b ? 1 : Number.isNaN(a) - Number.isNaN(b));

/** @type {(row: Scalar[], beats: (a: Scalar, b: Scalar) => boolean) => number} Finds the first NaN or extreme. */
function winner(row, beats) {
  const nan = row.findIndex(Number.isNaN);
  return nan >= 0 ? nan : row.reduce((best, x, i) => (beats(x, row[best]) ? i : best), 0);
}

const FROM_MATH = "floor ceil trunc sqrt exp expm1 log log2 log1p sin cos tan tanh atan2".split(" ");

const ELEMENTWISE = {
  ...Object.fromEntries(FROM_MATH.map((name) => [name, Math[name]])),
  erf, fmod, mod, pow,
  cast: (x) => x,
  detach: (x) => x,
  neg: (x) => -x,
  abs: (x) => (typeof x === "number" ? Math.abs(x) : x < 0 ? -x : x),
  square: (x) => x * x,
  sign: (x) => Math.sign(Number(x)),
  round: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
  rsqrt: (x) => 1 / Math.sqrt(x),
  exp2: (x) => 2 ** x,
  sigmoid: (x) => Math.exp(Math.min(x, 0)) / (1 + Math.exp(-Math.abs(x))),
  logsigmoid: (x) => Math.min(x, 0) - Math.log1p(Math.exp(-Math.abs(x))),
  invert: (x) => ~x,
  popcount: (x) => BigInt.asUintN(64, x).toString(2).replaceAll("0", "").length,
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  minimum: (a, b) => (a < b || Number.isNaN(a) ? a : b),
  maximum: (a, b) => (a > b || Number.isNaN(a) ? a : b),
  floor_div: (a, b) => (b === 0n ? 0n : (a - mod(a, b)) / b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shift_left: (a, b) => (b < 0n || b > 63n ? 0n : a << b),
  shift_right: (a, b) => (b < 0n ? 0n : a >> b),
  less: (a, b) => a < b,
  less_equal: (a, b) => a <= b,
  equal: (a, b) => a === b,
  not_equal: (a, b) => a !== b,
  where: (condition, a, b) => (condition ? a : b),
};

const ALONG_LAST_AXIS = {
  sum: (row) => row.reduce(ELEMENTWISE.add),
  prod: (row) => row.reduce(ELEMENTWISE.mul),
  max: (row) => row.reduce(ELEMENTWISE.maximum),
  min: (row) => row.reduce(ELEMENTWISE.minimum),
  argmax: (row) => winner(row, (a, b) => a > b),
  argmin: (row) => winner(row, (a, b) => a < b),
  cumsum: (row) => row.map((x, i) => (i === 0 ? x : (row[i] += row[i - 1]))),
  sort: (row) => row.sort(ascending),
  argsort: (row) => [...row.keys()].sort((i, j) => ascending(row[i], row[j])),
};

/** @type {Record<string, (step: Step, ...args: any[]) => Scalar[]>} */
const STRUCTURAL = {
  constant: ({ shape }, number) => new Array(count(shape)).fill(number),
  arange: ({ shape }) => [...new Array(count(shape)).keys()],
  reshape: (_, x) => x.data,
  broadcast_to: ({ shape }, x) => broadcast(x, shape),
  transpose: ({ shape }, x, axes) => gather(x, shape, axes.map((axis) => stridesOf(x.shape)[axis])),
  slice({ shape }, x, starts) {
    const strides = stridesOf(x.shape);
    return gather(x, shape, strides, starts.reduce((first, start, axis) => first + start * strides[axis], 0));
  },
  concatenate(_, parts, axis) {
    const rowsOfParts = parts.map((part) => rows(part, axis));
    return rowsOfParts[0].flatMap((_, i) => rowsOfParts.flatMap((rowsOfPart) => rowsOfPart[i]));
  },
  take: (_, x, indices) => indices.data.map((index) => x.data[Number(index)]),
  scatter_add(_, x, indices, terms) {
    const totals = [...x.data];
    indices.data.forEach((index, i) => (totals[Number(index)] += terms.data[i]));
    return totals;
  },
  bmm({ shape, dtype }, a, b) {
    const [[, m, n], depth] = [shape, a.shape[2]];
    return new Array(count(shape)).fill(DTYPES[dtype].cast(0)).map((total, i) => {
      const [row, column] = [Math.floor(i / n) * depth, Math.floor(i / (m * n)) * depth * n + (i % n)];
      for (let k = 0; k < depth; k++) total += a.data[row + k] * b.data[column + k * n];
      return total;
    });
  },
};

/** @type {(step: Step, args: any[]) => Scalar[]} The elements of a step, before they are cast to its dtype. */
function compute(step, args) {
  if (step.op in STRUCTURAL) return STRUCTURAL[step.op](step, ...args);
  if (step.op in ALONG_LAST_AXIS) return rows(args[0]).flatMap(ALONG_LAST_AXIS[step.op]);
  const [operation, [a, b, c]] = [ELEMENTWISE[step.op], args.map((x) => broadcast(x, step.shape))];
  return a.map((x, i) => operation(x, b?.[i], c?.[i]));
}

/** @type {(tensor: Tensor, buffers: DataView[]) => Scalar[]} */
function load({ dtype, shape, strides, buffer, start }, buffers) {
  const { bytes, access } = DTYPES[dtype];
  const get = DataView.prototype[`get${access}`].bind(buffers[buffer]);
  return offsets(shape, strides).map((place) => get(start + place * bytes, true));
}

/** @type {(tensor: Tensor, buffers: DataView[], value: Value) => void} */
function store({ dtype, shape, strides, buffer, start }, buffers, { data }) {
  const { bytes, access } = DTYPES[dtype];
  const set = DataView.prototype[`set${access}`].bind(buffers[buffer]);
  const convert = access.startsWith("Big") ? BigInt : Number;
  offsets(shape, strides).forEach((place, i) => set(start + place * bytes, convert(data[i]), true));
}

/** @type {(request: {steps: Step[], results: number[], tensors: Tensor[]}, buffers: DataView[]) => void} */
function evaluate({ steps, results, tensors }, buffers) {
  const values = [];
  const resolve = (arg) => {
    if (Array.isArray(arg)) return arg.map(resolve);
    if (arg?.step !== undefined) return values[arg.step];
    if (arg?.real !== undefined) return Number(arg.real.replace("inf", "Infinity"));
    return arg?.bigint !== undefined ? BigInt(arg.bigint) : arg;
  };
  for (const step of steps) {
    const data = step.op === "load" ? load(tensors[step.args[0]], buffers) : compute(step, resolve(step.args));
    values.push({ shape: step.shape, data: data.map(DTYPES[step.dtype].cast) });
  }
  tensors.filter((tensor) => tensor.is_output).forEach((tensor, i) => store(tensor, buffers, values[results[i]]));
}

/** @type {(length: number) => Buffer} Exits when the engine closes the socket. */
function readBytes(length) {
  const bytes = Buffer.alloc(length);
  for (let done = 0; done < length; ) done += fs.readSync(SOCKET, bytes, done, length - done) || process.exit(0);
  return bytes;
}

/** @type {() => any} Reads a JSON line one byte at a time, so that the buffers after it stay unread. */
function readMessage() {
  const line = [];
  for (let byte; (byte = readBytes(1)[0]) !== 0x0a; ) line.push(byte);
  // JSON.parse would round an integer beyond 2**53, so long integers are quoted first.
  const quoteLong = (token) => (token.startsWith('"') ? token : `{"bigint": "${token}"}`);
  return JSON.parse(Buffer.from(line).toString().replace(/"(?:[^"\\]|\\.)*"|-?\d{16,}/g, quoteLong));
}

/** @type {(message: object, buffers?: Buffer[]) => void} */
function answer(message, buffers = []) {
  for (const bytes of [Buffer.from(`${JSON.stringify(message)}\n`), ...buffers]) {
    for (let done = 0; done < bytes.length; ) done += fs.writeSync(SOCKET, bytes, done);
  }
}

const dtypes = Object.keys(DTYPES);
const operations = ["load", ...Object.keys({ ...ELEMENTWISE, ...ALONG_LAST_AXIS, ...STRUCTURAL })];
const device = { name: "", driver: `Node.js ${process.version}`, class: "hardware", count: 1, dtypes, limits: {} };
const framework = { name: "JavaScript", version: process.versions.node, fusion: false, operations, narrow: [] };

for (;;) {
  const request = readMessage();
  const buffers = request.evaluate?.sizes.map(readBytes) ?? [];
  try {
    if (request.open) {
      answer({ opened: { device, framework } });
    } else {
      evaluate(request.evaluate, buffers.map((bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length)));
      answer({ launched: {} }, buffers);
    }
  } catch (error) {
    answer({ fault: { kind: "crash", message: error.stack } });
  }
}
