// Installs the locked packages in a scratch folder, and keeps only the page's assets and the licences.
//
// To change a version: edit package.json, run `npm install` here to update the lock file, and copy the new hashes
// into package.json from the failure of `make test ARGS=tests/browser/test_graphiql.py`.

import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const VENDOR = join(HERE, "../static/graphiql/vendor");
// With no network, npm's own retries would hold up `make run` for minutes.
const IMPATIENT = ["--prefer-offline", "--fetch-retries=0", "--fetch-timeout=30000"];
const NOTICE = `The licences of GraphiQL, React and their npm dependencies, which GraphiQL's build holds, follow.
That build also holds graphql-ws (MIT, Copyright (c) 2020 Denis Badurina), and the fonts Roboto (Apache-2.0)
and Fira Code (OFL-1.1).
`;

const readJson = (name) => JSON.parse(readFileSync(join(HERE, name), "utf8"));

function copyAssets(scratch) {
  const { dependencies, pageAssets } = readJson("package.json");
  for (const path of Object.keys(pageAssets)) {
    const [name, ...rest] = path.split("/");
    cpSync(join(scratch, "node_modules", path), join(VENDOR, `${name}@${dependencies[name]}`, ...rest));
  }
}

function licences(scratch) {
  const folders = Object.keys(readJson("package-lock.json").packages).filter(Boolean);
  return folders.flatMap((folder) =>
    readdirSync(join(scratch, folder))
      .filter((file) => /^licen[cs]e/i.test(file))
      .map((file) => {
        const name = folder.split("node_modules/").at(-1);
        return `===== ${name} =====\n\n${readFileSync(join(scratch, folder, file), "utf8")}`;
      }),
  );
}

const scratch = mkdtempSync(join(tmpdir(), "muster-graphiql-"));
try {
  console.error("Installing GraphiQL with npm.");
  for (const name of ["package.json", "package-lock.json"]) cpSync(join(HERE, name), join(scratch, name));
  const options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", ...IMPATIENT];
  const npm = spawnSync("npm", ["ci", ...options], { cwd: scratch, stdio: ["ignore", "ignore", "inherit"] });
  if (npm.status === 0) {
    rmSync(VENDOR, { recursive: true, force: true });
    copyAssets(scratch);
    // Written last, since make takes this file to mean that all is installed.
    writeFileSync(join(VENDOR, "LICENSES.txt"), [NOTICE, ...licences(scratch)].join("\n"));
  } else {
    process.exitCode = 1;
  }
} finally {
  rmSync(scratch, { recursive: true });
}
