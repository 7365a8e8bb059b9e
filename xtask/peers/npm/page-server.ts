// Serves the example page on a free port, as its own `npm start` does on a fixed one.

import { context } from "esbuild";

const folder = `${import.meta.dirname}/page`;
const bundler = await context({
  entryPoints: [`${folder}/page.ts`],
  bundle: true,
  format: "esm",
  outdir: folder,
  write: false,
});
const { port } = await bundler.serve({ servedir: folder, host: "127.0.0.1", port: 0 });
console.log(`listening on ${port}`);
