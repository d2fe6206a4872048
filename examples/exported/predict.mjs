// Runs an exported model that takes rows of floats. The arguments are its folder and one row.
//
//     onnxjit export model.onnx --target wasm32 --out build
//     node predict.mjs build 1 2 3
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [folder, ...row] = process.argv.slice(2);
const { load } = await import(pathToFileURL(`${folder}/onnxjit.mjs`));
const model = await load(readFileSync(`${folder}/model.wasm`), readFileSync(`${folder}/model.weights`));

const input = { shape: [1, row.length], data: Float32Array.from(row) };
const results = model.run({ [model.inputs[0].name]: input });
console.log(results[model.outputs[0].name].data.join("\n"));
