// Fits a curve to more and more points of a sine, and then makes a mistake.
import { readFile } from "node:fs/promises";
import { load } from "./regression.mjs";

const regress = await load(await readFile(process.argv[2]));
const at = Float64Array.of(1, 4, 8);

for (const length of [4, 10, 300]) {
  const x = Float64Array.from({ length }, (_, i) => (6 * i) / (length - 1));
  const { mean, deviation } = regress({ x, y: x.map(Math.sin), at, scale: 1.5, noise: 0.1 });
  console.log(`from ${length} points between 0 and 6:`);
  at.forEach((where, i) =>
    console.log(`  sin(${where}) = ${mean[i].toFixed(4)} +- ${deviation[i].toFixed(4)}`),
  );
}

try {
  regress({ x: at, y: at, at, scale: 0, noise: 0.1 });
} catch (error) {
  console.log(`with a scale of 0: ${error.message}`);
}
