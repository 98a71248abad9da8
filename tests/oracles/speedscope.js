// Runs speedscope's own importer on a file, and prints each frame's profile, name, self and total.
// Usage: node speedscope.js RELEASE_FOLDER FILE. It depends on the bundle of version 1.25.0.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [release, file] = process.argv.slice(2);
const bundle = fs.readdirSync(release).find((name) => /^speedscope-.*\.js$/.test(name));
const source = fs.readFileSync(path.join(release, bundle), "utf8");
const importer = /Promise\.resolve\(\)\.then\(\(\)=>\((\w+\(\),\w+)\)\);\w+\.then/.exec(source)[1];

const page = { TextDecoder, TextEncoder, Uint8Array, ArrayBuffer, setTimeout, URL };
page.console = { log() {}, warn: console.warn };
page.window = page.self = page;
try {
  vm.runInNewContext(source.replace("(()=>{", `(()=>{globalThis.load=()=>(${importer});`), page);
} catch {
  // The page's own start-up throws without a DOM. The importer is ready by then.
}

const bytes = new Uint8Array(fs.readFileSync(file)).buffer;
page.load().importProfilesFromArrayBuffer(path.basename(file), bytes).then((group) => {
  for (const profile of group.profiles) {
    profile.forEachFrame((frame) => {
      const row = [profile.getName(), frame.name, frame.getSelfWeight(), frame.getTotalWeight()];
      console.log(JSON.stringify(row));
    });
  }
});
