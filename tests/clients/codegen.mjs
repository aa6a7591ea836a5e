// Prints TypeScript types for the schema that the argument names, and for the operations of these tests.
import { readFileSync } from "node:fs";
import { codegen } from "@graphql-codegen/core";
import * as typescript from "@graphql-codegen/typescript";
import * as operations from "@graphql-codegen/typescript-operations";
import { parse } from "graphql";
import * as documents from "./documents.mjs";

const types = await codegen({
  filename: "muster.ts",
  schema: parse(readFileSync(process.argv[2], "utf8")),
  documents: Object.values(documents).map((text) => ({ document: parse(text) })),
  config: { strictScalars: true, scalars: { BigInt: "string", Cursor: "string", DateTime: "string", JSON: "unknown" } },
  plugins: [{ typescript: {} }, { operations: {} }],
  pluginMap: { typescript, operations },
});
console.log(types);
