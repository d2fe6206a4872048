// What runner.c does, for WebAssembly.
import { readFileSync, writeFileSync } from "node:fs";
import { arrayFor, load } from "./onnxjit.mjs";

const model = await load(readFileSync("../model.wasm"), readFileSync("../model.weights"));
const request = readFileSync("request");
let position = 8;
const take = (size) => new Uint8Array(request.subarray(position, (position += size))).buffer;
const word = () => Number(new BigInt64Array(take(8))[0]);
const words = (...numbers) => new Uint8Array(BigInt64Array.from(numbers, BigInt).buffer);

const feeds = model.inputs.map(({ name }) => {
  const type = word(), shape = Array.from({ length: word() }, word);
  return [name, { shape, data: new (arrayFor(type))(take(word())) }];
});
let response = [words(0)];
try {
  const results = model.run(Object.fromEntries(feeds));
  for (const { name, type } of model.outputs) {
    const { shape, data } = results[name];
    response.push(words(type, shape.length, ...shape), new Uint8Array(data.buffer));
  }
} catch (error) {
  if (!error.status) throw error;
  response = [words(error.status), Buffer.from(error.message)];
}
writeFileSync("response", Buffer.concat(response));
